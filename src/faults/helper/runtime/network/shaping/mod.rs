//! Delays, drops or slows a pod's outgoing packets, on a kernel without netem.
//!
//! ```text
//! app ─▶ loss ─▶ bandwidth ─▶ latency ─▶ the pod's interface
//!             └─▶ witness, after each: takes this helper's test packets, which so reach nobody
//! ```
//!
//! A packet that the kernel holds still counts against its socket, and TCP would send only two for each delay. So a
//! delayed packet is copied, dropped, and later sent from a raw socket, with a mark by which every stage lets it pass.

mod measurement;
mod schedule;

use std::{collections::VecDeque, convert::Infallible, net::SocketAddr};

use anyhow::{Context, Result};
use rustix::net::sockopt;
use socket2::{Domain, Protocol, Socket, Type};
use tokio::time::{Instant, sleep_until};

use self::schedule::Schedule;
use super::{
    Namespace, install_with_a_queue, keep_renewing, node_addresses,
    packet::Parsed,
    peers,
    queue::{Packet, Queue},
    renew, udp_towards,
};
use crate::faults::{
    helper::{
        EVIDENCE, Selection, Shape,
        runtime::{
            helper_pod::HelperPod,
            nftables::{Chain, Family, Field, Hook, Rule, TCP, UDP},
        },
    },
    rules::peers::DISCARD_PORT,
};

const SENT_AGAIN: u32 = 0xbf00_0001;
const IPPROTO_RAW: i32 = 255;
/// Before connection tracking, which has seen the packet once already.
const RAW_PRIORITY: i32 = -300;

/// Both the chain's priority and the queue's number. The witness has the next.
fn stage(shape: &Shape) -> u16 {
    match shape {
        Shape::Lose(_) => 300,
        Shape::Limit(_) => 310,
        Shape::Delay(_) => 320,
    }
}

pub async fn run(
    helper_pod: &HelperPod,
    namespace: &Namespace,
    shape: &Shape,
    selection: &Selection,
) -> Result<Infallible> {
    let nodes = node_addresses(&selection.own_addresses)?;
    let addressee = if selection.only_peers {
        peers(helper_pod)?.addresses
    } else {
        nodes.clone()
    };
    let addressee = addressee
        .into_iter()
        .next()
        .context("the pod has no address to send to")?;
    let port = selection.ports.first().copied().unwrap_or(DISCARD_PORT);
    let tester = namespace.enter(|| udp_towards(SocketAddr::new(addressee, port)))?;
    let mtu = if addressee.is_ipv4() {
        sockopt::ip_mtu(&tester)?
    } else {
        sockopt::ipv6_mtu(&tester)?
    };

    let (stage, test_port) = (stage(shape), tester.local_addr()?.port());
    let mut witness = Queue::open(namespace, stage + 1)?;
    let mut shaper = Shaper::new(namespace, shape, mtu as usize)?;
    let chains = |by_xtables| {
        let mut rules = spared(selection, &nodes);
        rules.extend(
            selected(selection)
                .into_iter()
                .map(|rule| rule.queue(stage, by_xtables)),
        );
        let of_the_test = Rule::always().protocol(UDP).port(Field::SOURCE_PORT, test_port);
        let untracked = Rule::always().marked(SENT_AGAIN).untracked();
        vec![
            Chain::filter(c"shape", Hook::Postrouting, stage.into(), rules),
            Chain::filter(
                c"witness",
                Hook::Postrouting,
                (stage + 1).into(),
                vec![of_the_test.queue(stage + 1, by_xtables)],
            ),
            Chain::filter(c"raw", Hook::Output, RAW_PRIORITY, vec![untracked]),
        ]
    };
    let sets = Family::BOTH.map(|ip| ip.addresses);
    let mut table = namespace.enter(|| install_with_a_queue(&helper_pod.name, &sets, chains))?;
    renew(helper_pod, &mut table)?;
    let measuring = async {
        loop {
            if let Some(words) = measurement::take(shape, &tester, &mut witness).await? {
                helper_pod.say(EVIDENCE, &words);
                // The socket stays open, so that the app is never given its port.
                return std::future::pending().await;
            }
        }
    };
    tokio::select! {
        failed = shaper.run() => failed,
        failed = measuring => failed,
        failed = keep_renewing(helper_pod, table) => failed,
    }
}

fn spared(selection: &Selection, nodes: &[std::net::IpAddr]) -> Vec<Rule> {
    let mut rules = vec![
        Rule::always().marked(SENT_AGAIN),
        Rule::always().leaving_by_loopback(),
        Rule::always().neighbour_discovery(),
    ];
    for node in nodes {
        let to_the_kubelet = Rule::always().address(|ip| ip.destination, *node).protocol(TCP);
        let replies = selection
            .spared_probe_ports
            .iter()
            .map(|port| to_the_kubelet.clone().port(Field::SOURCE_PORT, *port));
        rules.extend(replies);
    }
    rules.into_iter().map(Rule::accept).collect()
}

fn selected(selection: &Selection) -> Vec<Rule> {
    let to_a_peer = |ip: Family| Rule::in_force().family(ip).listed(&[ip.destination], ip.addresses);
    let by_address = if selection.only_peers {
        Family::BOTH.map(to_a_peer).into()
    } else {
        vec![Rule::in_force()]
    };
    if selection.ports.is_empty() {
        return by_address;
    }
    let mut rules = Vec::new();
    for (rule, port) in by_address
        .iter()
        .flat_map(|rule| selection.ports.iter().map(move |port| (rule, *port)))
    {
        for protocol in [TCP, UDP] {
            let ends = [Field::SOURCE_PORT, Field::DESTINATION_PORT];
            rules.extend(ends.map(|end| rule.clone().protocol(protocol).port(end, port)));
        }
    }
    rules
}

enum Waiting {
    InTheKernel(u32),
    Copied(Vec<u8>),
}

struct Shaper {
    queue: Queue,
    schedule: Schedule,
    waiting: VecDeque<(Instant, Waiting)>,
    /// For IPv4 and IPv6, where the kernel has them. Only a delay has any.
    raw_sockets: [Option<Socket>; 2],
    mtu: usize,
}

impl Shaper {
    fn new(namespace: &Namespace, shape: &Shape, mtu: usize) -> Result<Self> {
        let open = |domain| {
            let socket = Socket::new(domain, Type::RAW.nonblocking(), Some(Protocol::from(IPPROTO_RAW))).ok()?;
            sockopt::set_socket_send_buffer_size_force(&socket, 4 << 20).ok()?;
            socket.set_mark(SENT_AGAIN).ok().map(|()| socket)
        };
        Ok(Self {
            queue: Queue::open(namespace, stage(shape))?,
            schedule: Schedule::new(shape.clone(), fastrand::Rng::new(), Instant::now()),
            waiting: VecDeque::new(),
            raw_sockets: match shape {
                Shape::Delay(_) => namespace.enter(|| Ok([Domain::IPV4, Domain::IPV6].map(open)))?,
                _ => [None, None],
            },
            mtu,
        })
    }

    async fn run(&mut self) -> Result<Infallible> {
        loop {
            let now = Instant::now();
            while let Some((_, packet)) = self.waiting.pop_front_if(|(due, _)| *due <= now) {
                self.release(packet);
            }
            let next = self.waiting.front().map(|(due, _)| *due);
            tokio::select! {
                biased;
                packet = self.queue.next() => self.admit(packet?),
                () = sleep_until(next.unwrap_or(now)), if next.is_some() => {}
            }
        }
    }

    fn admit(&mut self, Packet { id, bytes }: Packet) {
        let Some(due) = self.schedule.departure(bytes.len(), Instant::now()) else {
            return self.queue.drop_packet(id);
        };
        // Connection tracking confirms a new connection only as its first packet leaves, and a raw socket cannot fragment.
        let may_be_copied = Parsed::new(&bytes).is_some_and(|it| it.is_data() && self.raw_socket(&it).is_some());
        if may_be_copied && bytes.len() <= self.mtu {
            self.queue.drop_packet(id);
            self.waiting.push_back((due, Waiting::Copied(bytes)));
        } else {
            self.waiting.push_back((due, Waiting::InTheKernel(id)));
        }
    }

    fn raw_socket(&self, packet: &Parsed<'_>) -> Option<&Socket> {
        self.raw_sockets[usize::from(packet.destination.is_ipv6())].as_ref()
    }

    fn release(&self, packet: Waiting) {
        match packet {
            Waiting::InTheKernel(id) => self.queue.accept(id),
            Waiting::Copied(bytes) => {
                if let Some(parsed) = Parsed::new(&bytes)
                    && let Some(socket) = self.raw_socket(&parsed)
                {
                    // One that cannot be sent is lost, as it would have been on the wire.
                    let _ = socket.send_to(&bytes, &SocketAddr::new(parsed.destination, 0).into());
                }
            }
        }
    }
}

impl Drop for Shaper {
    fn drop(&mut self) {
        for (_, packet) in std::mem::take(&mut self.waiting) {
            self.release(packet);
        }
    }
}

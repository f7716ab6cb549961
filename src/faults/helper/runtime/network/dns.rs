//! Answers a pod's DNS queries for some names. Every other query goes its own way, untouched.
//!
//! A query over UDP is dropped, and answered from the address that it went to. Queries over TCP pass through a proxy.

use std::{
    convert::Infallible,
    io::Read,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result};
use futures::{StreamExt, stream::FuturesUnordered};
use simple_dns::{CLASS, Name, Packet, PacketFlag, QTYPE, Question, RCODE, ResourceRecord, TYPE, rdata::RData};
use socket2::{Domain, Socket, Type};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, UdpSocket},
    time::{sleep, timeout},
};

use super::{Namespace, install_with_a_queue, keep_renewing, packet::Parsed, queue::Queue, renew, udp_towards};
use crate::faults::{
    crd::Dns,
    helper::{
        EVIDENCE,
        runtime::{
            cgroups::PodGroup,
            helper_pod::HelperPod,
            nftables::{Chain, Field, Hook, Rule, TCP, UDP},
        },
    },
};

const PORT: u16 = 53;
const QUEUE: u16 = 290;
/// On the proxy's own connections.
const PASSED_ON: u32 = 0xbf00_0002;
const MAX_CONNECTIONS: usize = 200;
const ANSWER_LIMIT: Duration = Duration::from_secs(1);
const IDLE_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug, Default, PartialEq)]
struct Resolver {
    server: Option<IpAddr>,
    search: Vec<String>,
}

enum Treatment {
    Pass,
    Ignore,
    Answer(Vec<u8>),
}

pub async fn run(
    helper_pod: &HelperPod,
    namespace: &Namespace,
    pod: &PodGroup,
    container: &str,
    dns: &Dns,
) -> Result<Infallible> {
    let resolver = loop {
        match pod.container(container) {
            Some(running) => break read_resolver(&running),
            None => sleep(ANSWER_LIMIT).await,
        }
    };
    let (queue, listener) = (Queue::open(namespace, QUEUE)?, namespace.listen()?);
    let proxy_port = listener.local_addr()?.port();
    let chains = |by_xtables| {
        let queries = |protocol| Rule::in_force().protocol(protocol).port(Field::DESTINATION_PORT, PORT);
        let over_tcp = vec![
            Rule::always().marked(PASSED_ON).accept(),
            queries(TCP).redirect(proxy_port),
        ];
        vec![
            // Before a service mesh's redirect changes the port.
            Chain::filter(c"udp", Hook::Output, -290, vec![queries(UDP).queue(QUEUE, by_xtables)]),
            Chain::nat(c"tcp", Hook::Output, over_tcp),
        ]
    };
    let mut table = namespace.enter(|| install_with_a_queue(&helper_pod.name, &[], chains))?;
    renew(helper_pod, &mut table)?;
    let treat = |query: &[u8]| treat(dns, &resolver.search, query);
    let measuring = async {
        let server = SocketAddr::new(resolver.server.unwrap_or([127, 0, 0, 1].into()), PORT);
        loop {
            if let Ok(Some(words)) = ask(namespace, server, dns).await {
                helper_pod.say(EVIDENCE, &words);
                return std::future::pending().await;
            }
            sleep(ANSWER_LIMIT).await;
        }
    };
    tokio::select! {
        failed = serve_udp(namespace, queue, &treat) => failed,
        failed = serve_tcp(namespace, &listener, &treat) => failed,
        failed = keep_renewing(helper_pod, table) => failed,
        never = measuring => never,
    }
}

/// A container without the file has no search domains, and asks its own loopback address.
fn read_resolver(container: &super::super::cgroups::Container) -> Resolver {
    let mut text = String::new();
    if let Ok(file) = container.open("/etc/resolv.conf") {
        let _ = file.take(64 << 10).read_to_string(&mut text);
    }
    parse_resolver(&text)
}

fn parse_resolver(text: &str) -> Resolver {
    let mut resolver = Resolver::default();
    for line in text.lines() {
        match &Vec::from_iter(line.split_whitespace())[..] {
            ["nameserver", address, ..] => resolver.server = resolver.server.or(address.parse().ok()),
            ["search", domains @ ..] => {
                resolver.search = domains
                    .iter()
                    .map(|it| it.trim_end_matches('.').to_ascii_lowercase())
                    .collect();
            }
            _ => {}
        }
    }
    resolver
}

fn treat(dns: &Dns, search: &[String], query: &[u8]) -> Treatment {
    let Ok(query) = Packet::parse(query) else {
        return Treatment::Pass;
    };
    let Some(question) = query
        .questions
        .first()
        .filter(|it| dns.covers(&it.qname.to_string(), search))
    else {
        return Treatment::Pass;
    };
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    reply.questions.push(question.clone());
    // No cache may keep the answer past the fault's end.
    let record = |data| ResourceRecord::new(question.qname.clone(), CLASS::IN, 0, data);
    match (dns.answer.as_str(), dns.answer.parse(), question.qtype) {
        ("timeout", ..) => return Treatment::Ignore,
        ("nxdomain", ..) => *reply.rcode_mut() = RCODE::NameError,
        ("servfail", ..) => *reply.rcode_mut() = RCODE::ServerFailure,
        (_, Ok(IpAddr::V4(address)), QTYPE::TYPE(TYPE::A)) => reply.answers.push(record(RData::A(address.into()))),
        (_, Ok(IpAddr::V6(address)), QTYPE::TYPE(TYPE::AAAA)) => {
            reply.answers.push(record(RData::AAAA(address.into())))
        }
        // The name has no record of another type, or the app would use its real address in the other family.
        _ => {}
    }
    reply.build_bytes_vec().map_or(Treatment::Ignore, Treatment::Answer)
}

async fn serve_udp(namespace: &Namespace, mut queue: Queue, treat: &impl Fn(&[u8]) -> Treatment) -> Result<Infallible> {
    loop {
        let packet = queue.next().await?;
        let Some((client, server, query)) = Parsed::new(&packet.bytes).and_then(|it| it.datagram()) else {
            queue.accept(packet.id);
            continue;
        };
        match treat(query) {
            Treatment::Pass => queue.accept(packet.id),
            Treatment::Ignore => queue.drop_packet(packet.id),
            Treatment::Answer(reply) => {
                queue.drop_packet(packet.id);
                // The query stays unanswered if a resolver in the pod itself has that address and port.
                let _ = namespace.enter(|| Ok(socket_at(server)?.send_to(&reply, &client.into())?));
            }
        }
    }
}

/// The address need not be the pod's own.
fn socket_at(address: SocketAddr) -> Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    match address {
        SocketAddr::V4(_) => socket.set_ip_transparent_v4(true)?,
        SocketAddr::V6(_) => socket.set_ip_transparent_v6(true)?,
    }
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

async fn serve_tcp(
    namespace: &Namespace,
    listener: &TcpListener,
    treat: &impl Fn(&[u8]) -> Treatment,
) -> Result<Infallible> {
    let mut connections = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                connections.extend(accepted.map(|(client, _)| relay(namespace, client, treat)));
            }
            Some(_) = connections.next() => {}
        }
    }
}

async fn relay(namespace: &Namespace, mut client: TcpStream, treat: &impl Fn(&[u8]) -> Treatment) -> Result<()> {
    let mut server = namespace.connect_onwards(&client, PASSED_ON).await?;
    loop {
        let query = read_message(&mut client).await?;
        match treat(&query) {
            Treatment::Ignore => {}
            Treatment::Answer(reply) => write_message(&mut client, &reply).await?,
            Treatment::Pass => {
                write_message(&mut server, &query).await?;
                write_message(&mut client, &read_message(&mut server).await?).await?;
            }
        }
    }
}

async fn read_message(stream: &mut TcpStream) -> Result<Vec<u8>> {
    let mut message = vec![0; timeout(IDLE_LIMIT, stream.read_u16()).await??.into()];
    timeout(IDLE_LIMIT, stream.read_exact(&mut message)).await??;
    Ok(message)
}

async fn write_message(stream: &mut TcpStream, message: &[u8]) -> Result<()> {
    Ok(stream
        .write_all(&[&u16::try_from(message.len())?.to_be_bytes(), message].concat())
        .await?)
}

/// Asks the pod's own server for one of the names. Gives the answer in words, if it is the fault's.
async fn ask(namespace: &Namespace, server: SocketAddr, dns: &Dns) -> Result<Option<String>> {
    let name = dns.names.first().context("there is no name")?.replace(['*', '?'], "x");
    let kind = if dns.answer.contains(':') { TYPE::AAAA } else { TYPE::A };
    let mut query = Packet::new_query(fastrand::u16(..));
    query.questions.push(Question::new(
        Name::new_unchecked(&name),
        kind.into(),
        CLASS::IN.into(),
        false,
    ));
    let (socket, query) = (
        UdpSocket::from_std(namespace.enter(|| udp_towards(server))?)?,
        query.build_bytes_vec()?,
    );
    socket.send(&query).await?;
    let mut reply = [0; 512];
    let received = timeout(ANSWER_LIMIT, socket.recv(&mut reply)).await.ok().transpose()?;
    Ok(match (treat(dns, &[], &query), received) {
        (Treatment::Ignore, None) => Some(format!("a query for {name} got no answer in {ANSWER_LIMIT:?}")),
        (Treatment::Answer(ours), Some(length)) if ours == reply[..length] => {
            Some(format!("a query for {name} was answered with {}", dns.answer))
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(answer: &str, name: &str, kind: TYPE) -> Option<(RCODE, Vec<RData<'static>>)> {
        let dns = Dns {
            names: vec!["db".to_owned()],
            answer: answer.to_owned(),
        };
        let mut query = Packet::new_query(7);
        query.questions.push(Question::new(
            Name::new_unchecked(name),
            kind.into(),
            CLASS::IN.into(),
            false,
        ));
        let search = parse_resolver("nameserver 10.96.0.10\nsearch Shop.svc. svc\noptions ndots:5").search;
        let Treatment::Answer(bytes) = treat(&dns, &search, &query.build_bytes_vec().unwrap()) else {
            return None;
        };
        let reply = Packet::parse(&bytes).unwrap();
        assert_eq!((reply.id(), reply.questions.len()), (7, 1));
        Some((
            reply.rcode(),
            reply.answers.into_iter().map(|it| it.rdata.into_owned()).collect(),
        ))
    }

    #[test]
    fn a_covered_name_gets_the_answer_and_no_address_of_the_other_family() {
        let address = RData::A(std::net::Ipv4Addr::new(10, 0, 0, 1).into());
        assert_eq!(
            reply("10.0.0.1", "db.shop.svc", TYPE::A),
            Some((RCODE::NoError, vec![address]))
        );
        assert_eq!(
            reply("10.0.0.1", "db.shop.svc", TYPE::AAAA),
            Some((RCODE::NoError, vec![]))
        );
        assert_eq!(reply("nxdomain", "db", TYPE::SRV), Some((RCODE::NameError, vec![])));
        assert_eq!(reply("servfail", "db", TYPE::A), Some((RCODE::ServerFailure, vec![])));
        assert_eq!(reply("nxdomain", "web.shop.svc", TYPE::A), None);
    }
}

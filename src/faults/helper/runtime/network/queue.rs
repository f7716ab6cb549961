//! NFQUEUE: the kernel holds a packet until this socket gives its verdict. Numbers are those of `nfnetlink_queue.h`.

use std::io;

use anyhow::{Context, Result};
use rustix::{
    io::Errno,
    net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, sockopt},
};
use tokio::net::UdpSocket;

use crate::faults::helper::runtime::nftables::attribute;

const PACKET: u16 = 3 << 8;
const VERDICT: u16 = (3 << 8) | 1;
const CONFIG: u16 = (3 << 8) | 2;
const ERROR: u16 = 2;
const REQUEST: u16 = 1;
const ACKNOWLEDGE: u16 = 4;
const HEADER_BYTES: usize = 20;
const MAX_PACKET_BYTES: u32 = 0xffff;
const MAX_HELD: u32 = 16_384;
/// A TCP sender's whole window may come at once.
const BUFFER_BYTES: usize = 8 << 20;

pub struct Packet {
    pub id: u32,
    /// From the IP header on, as it would go on the wire.
    pub bytes: Vec<u8>,
}

pub struct Queue {
    /// A netlink socket, which is read as any datagram socket is.
    socket: UdpSocket,
    number: u16,
    buffer: Vec<u8>,
}

fn message(kind: u16, flags: u16, queue: u16, attributes: &[u8]) -> Vec<u8> {
    let length = (HEADER_BYTES + attributes.len()) as u32;
    let header = [
        &length.to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 10],
        &queue.to_be_bytes(),
    ];
    [&header.concat(), attributes].concat()
}

impl Queue {
    pub fn open(namespace: &super::Namespace, number: u16) -> Result<Self> {
        let socket = namespace.enter(|| {
            let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
            Ok(net::socket_with(
                AddressFamily::NETLINK,
                SocketType::RAW,
                flags,
                Some(netlink::NETFILTER),
            )?)
        })?;
        sockopt::set_socket_recv_buffer_size_force(&socket, BUFFER_BYTES)?;
        let bind = attribute(1, &[1, 0, 0, 0]);
        let copy_whole_packets = attribute(2, &[&MAX_PACKET_BYTES.to_be_bytes()[..], &[2]].concat());
        let settings = [bind, copy_whole_packets, attribute(3, &MAX_HELD.to_be_bytes())].concat();
        net::send(
            &socket,
            &message(CONFIG, REQUEST | ACKNOWLEDGE, number, &settings),
            SendFlags::empty(),
        )?;
        let mut buffer = vec![0; MAX_PACKET_BYTES as usize + 4096];
        net::recv(&socket, &mut buffer[..], RecvFlags::empty())?;
        let code = i32::from_ne_bytes([buffer[16], buffer[17], buffer[18], buffer[19]]);
        if u16::from_ne_bytes([buffer[4], buffer[5]]) == ERROR && code != 0 {
            return Err(io::Error::from_raw_os_error(-code)).context("binding an NFQUEUE");
        }
        Ok(Self {
            socket: UdpSocket::from_std(socket.into())?,
            number,
            buffer,
        })
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Packet> {
        loop {
            match self.socket.recv(&mut self.buffer).await {
                Ok(length) => {
                    if let Some(packet) = parse(&self.buffer[..length]) {
                        return Ok(packet);
                    }
                }
                // The kernel has dropped what did not fit, as any full queue does.
                Err(error) if error.raw_os_error() == Some(Errno::NOBUFS.raw_os_error()) => {}
                Err(error) => return Err(error).context("reading an NFQUEUE"),
            }
        }
    }

    pub fn accept(&self, id: u32) {
        self.decide(id, 1);
    }

    pub fn drop_packet(&self, id: u32) {
        self.decide(id, 0);
    }

    /// The kernel has let go of the packet already if its interface went away.
    fn decide(&self, id: u32, verdict: u32) {
        let verdict = attribute(2, &[verdict.to_be_bytes(), id.to_be_bytes()].concat());
        let _ = net::send(
            &self.socket,
            &message(VERDICT, REQUEST, self.number, &verdict),
            SendFlags::empty(),
        );
    }
}

fn parse(message: &[u8]) -> Option<Packet> {
    let short = |bytes: &[u8], at: usize| Some(u16::from_ne_bytes(bytes.get(at..at + 2)?.try_into().ok()?));
    let mut rest = message
        .get(HEADER_BYTES..)
        .filter(|_| short(message, 4) == Some(PACKET))?;
    let (mut id, mut bytes) = (None, Vec::new());
    while let Some(length) = short(rest, 0).map(usize::from) {
        let value = rest.get(4..length)?;
        match short(rest, 2)? {
            1 => id = Some(u32::from_be_bytes(*value.first_chunk()?)),
            10 => bytes = value.to_vec(),
            _ => {}
        }
        rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Some(Packet { id: id?, bytes })
}

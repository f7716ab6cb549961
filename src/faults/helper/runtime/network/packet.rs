//! The few fields of an IP packet that the helper needs.

use std::net::{IpAddr, SocketAddr};

use crate::faults::helper::runtime::nftables::{TCP, UDP};

pub struct Parsed<'a> {
    pub source: IpAddr,
    pub destination: IpAddr,
    protocol: u8,
    /// What follows the IP header.
    transport: &'a [u8],
}

impl<'a> Parsed<'a> {
    /// An IPv6 extension header reads as a protocol that is neither TCP nor UDP.
    pub fn new(packet: &'a [u8]) -> Option<Self> {
        fn address<const N: usize>(packet: &[u8], at: usize) -> Option<IpAddr>
        where
            IpAddr: From<[u8; N]>,
        {
            Some(IpAddr::from(*packet.get(at..)?.first_chunk::<N>()?))
        }
        let first = packet.first()?;
        Some(match first >> 4 {
            4 => Self {
                source: address::<4>(packet, 12)?,
                destination: address::<4>(packet, 16)?,
                protocol: *packet.get(9)?,
                transport: packet.get(usize::from(first & 0xf) * 4..)?,
            },
            6 => Self {
                source: address::<16>(packet, 8)?,
                destination: address::<16>(packet, 24)?,
                protocol: *packet.get(6)?,
                transport: packet.get(40..)?,
            },
            _ => return None,
        })
    }

    /// UDP, or TCP within a connection that is open already.
    pub fn is_data(&self) -> bool {
        const SYN: u8 = 2;
        self.protocol == UDP || self.protocol == TCP && self.transport.get(13).is_some_and(|flags| flags & SYN == 0)
    }

    /// From where, to where, and what.
    pub fn datagram(&self) -> Option<(SocketAddr, SocketAddr, &'a [u8])> {
        let ([a, b, c, d, ..], payload) = self
            .transport
            .split_first_chunk::<8>()
            .filter(|_| self.protocol == UDP)?;
        let from = SocketAddr::new(self.source, u16::from_be_bytes([*a, *b]));
        Some((
            from,
            SocketAddr::new(self.destination, u16::from_be_bytes([*c, *d])),
            payload,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_datagram_of_either_family_is_read_and_no_cut_of_it_panics() {
        let udp = [0x30, 0x39, 0, 53, 0, 10, 0, 0, b'h', b'i'];
        let v4 = [
            &[0x45, 0, 0, 0, 0, 0, 0, 0, 64, UDP, 0, 0, 10, 0, 0, 1, 10, 0, 0, 2][..],
            &udp,
        ]
        .concat();
        let v6 = [
            &[0x60, 0, 0, 0, 0, 0, UDP, 64][..],
            &1_u128.to_be_bytes(),
            &2_u128.to_be_bytes(),
            &udp,
        ]
        .concat();
        for (packet, from, to) in [(v4, "10.0.0.1:12345", "10.0.0.2:53"), (v6, "[::1]:12345", "[::2]:53")] {
            let expected = (from.parse().unwrap(), to.parse().unwrap(), &b"hi"[..]);
            assert_eq!(Parsed::new(&packet).unwrap().datagram(), Some(expected));
            for length in 0..packet.len() - 2 {
                assert_eq!(Parsed::new(&packet[..length]).and_then(|cut| cut.datagram()), None);
            }
        }
    }
}

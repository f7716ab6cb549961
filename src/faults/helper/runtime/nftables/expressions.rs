//! A rule's expressions as netlink attributes. Their numbers are those of the kernel's `nf_tables.h`.
//!
//! netlink-bindings 0.3 lacks several of these expressions, and misnumbers a lookup's register.

use std::net::IpAddr;

use netlink_bindings::nftables::{MetaKeys, PayloadBase, VerdictCode};

use super::{IN_FORCE, Set, octets};

pub const TCP: u8 = 6;
pub const UDP: u8 = 17;
const ICMPV6: u8 = 58;
/// From this type on, ICMPv6 finds neighbours and routers. It is to IPv6 what ARP is to IPv4.
const FIRST_LINK_MESSAGE: u8 = 130;
const LOOPBACK: u16 = 772;
/// The first of the four-byte registers. A longer value runs on into the next ones.
const REGISTER: u32 = 8;
const NESTED: u16 = 0x8000;
const EQUAL: u32 = 0;
const AT_LEAST: u32 = 5;

/// A part of a packet's header.
#[derive(Clone, Copy)]
pub struct Field {
    header: PayloadBase,
    offset: u32,
    bytes: u32,
}

impl Field {
    pub const SOURCE_PORT: Self = Self::of_transport(0, 2);
    pub const DESTINATION_PORT: Self = Self::of_transport(2, 2);

    const fn of_transport(offset: u32, bytes: u32) -> Self {
        Self {
            header: PayloadBase::TransportHeader,
            offset,
            bytes,
        }
    }

    const fn of_network(offset: u32, bytes: u32) -> Self {
        Self {
            header: PayloadBase::NetworkHeader,
            offset,
            bytes,
        }
    }
}

/// IPv4 or IPv6.
#[derive(Clone, Copy)]
pub struct Family {
    pub(super) number: u8,
    pub source: Field,
    pub destination: Field,
    pub addresses: Set,
    /// Pairs of an address and a port.
    pub sockets: Set,
}

impl Family {
    const V4: Self = Self {
        number: 2,
        source: Field::of_network(12, 4),
        destination: Field::of_network(16, 4),
        addresses: Set {
            name: c"v4",
            key_type: 7,
            key_bytes: 4,
        },
        sockets: Set {
            name: c"sockets4",
            key_type: (7 << 6) | 13,
            key_bytes: 8,
        },
    };
    const V6: Self = Self {
        number: 10,
        source: Field::of_network(8, 16),
        destination: Field::of_network(24, 16),
        addresses: Set {
            name: c"v6",
            key_type: 8,
            key_bytes: 16,
        },
        sockets: Set {
            name: c"sockets6",
            key_type: (8 << 6) | 13,
            key_bytes: 20,
        },
    };
    pub const BOTH: [Self; 2] = [Self::V4, Self::V6];

    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

pub fn attribute(number: u16, value: &[u8]) -> Vec<u8> {
    let length = 4 + value.len() as u16;
    let mut bytes = [&length.to_ne_bytes()[..], &number.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn number(name: u16, value: u32) -> Vec<u8> {
    attribute(name, &value.to_be_bytes())
}

fn nested(name: u16, parts: &[Vec<u8>]) -> Vec<u8> {
    attribute(name | NESTED, &parts.concat())
}

fn text(name: u16, value: &str) -> Vec<u8> {
    attribute(name, &[value.as_bytes(), &[0]].concat())
}

/// Conditions, all of which must hold, and then what is done.
#[derive(Clone, Default)]
pub struct Rule(Vec<u8>);

impl Rule {
    pub fn always() -> Self {
        Self::default()
    }

    /// Holds only while the helper keeps renewing its table.
    pub fn in_force() -> Self {
        Self::always().load_meta(MetaKeys::Nfproto).look_up(IN_FORCE)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn then(mut self, name: &str, data: &[Vec<u8>]) -> Self {
        self.0.extend(nested(1, &[text(1, name), nested(2, data)]));
        self
    }

    fn load_meta(self, key: MetaKeys) -> Self {
        self.then("meta", &[number(1, REGISTER), number(2, key as u32)])
    }

    fn load(self, field: Field, register: u32) -> Self {
        let Field { header, offset, bytes } = field;
        self.then(
            "payload",
            &[
                number(1, register),
                number(2, header as u32),
                number(3, offset),
                number(4, bytes),
            ],
        )
    }

    fn compare(self, operator: u32, value: &[u8]) -> Self {
        self.then(
            "cmp",
            &[
                number(1, REGISTER),
                number(2, operator),
                nested(3, &[attribute(1, value)]),
            ],
        )
    }

    fn look_up(self, set: Set) -> Self {
        self.then(
            "lookup",
            &[attribute(1, set.name.to_bytes_with_nul()), number(2, REGISTER)],
        )
    }

    fn meta(self, key: MetaKeys, value: &[u8]) -> Self {
        self.load_meta(key).compare(EQUAL, value)
    }

    pub fn family(self, family: Family) -> Self {
        self.meta(MetaKeys::Nfproto, &[family.number])
    }

    pub fn protocol(self, protocol: u8) -> Self {
        self.meta(MetaKeys::L4Proto, &[protocol])
    }

    pub fn marked(self, mark: u32) -> Self {
        self.meta(MetaKeys::Mark, &mark.to_ne_bytes())
    }

    pub fn sent_by_group(self, group: u32) -> Self {
        self.meta(MetaKeys::Skgid, &group.to_ne_bytes())
    }

    pub fn leaving_by_loopback(self) -> Self {
        self.meta(MetaKeys::Oiftype, &LOOPBACK.to_ne_bytes())
    }

    pub fn arriving_by_loopback(self) -> Self {
        self.meta(MetaKeys::Iftype, &LOOPBACK.to_ne_bytes())
    }

    pub fn neighbour_discovery(self) -> Self {
        self.protocol(ICMPV6)
            .load(Field::of_transport(0, 1), REGISTER)
            .compare(AT_LEAST, &[FIRST_LINK_MESSAGE])
    }

    pub fn port(self, field: Field, port: u16) -> Self {
        self.load(field, REGISTER).compare(EQUAL, &port.to_be_bytes())
    }

    /// `field` picks the source or the destination.
    pub fn address(self, field: fn(Family) -> Field, address: IpAddr) -> Self {
        let family = Family::of(address);
        self.family(family)
            .load(field(family), REGISTER)
            .compare(EQUAL, &octets(&address))
    }

    pub fn listed(mut self, key: &[Field], set: Set) -> Self {
        let mut register = REGISTER;
        for field in key {
            self = self.load(*field, register);
            register += field.bytes.div_ceil(4);
        }
        self.look_up(set)
    }

    fn decide(self, verdict: VerdictCode) -> Self {
        self.then(
            "immediate",
            &[number(1, 0), nested(2, &[nested(2, &[number(1, verdict as u32)])])],
        )
    }

    pub fn accept(self) -> Self {
        self.decide(VerdictCode::Accept)
    }

    pub fn drop(self) -> Self {
        self.decide(VerdictCode::Drop)
    }

    pub fn reset(self) -> Self {
        self.then("reject", &[number(1, 1)])
    }

    pub fn untracked(self) -> Self {
        self.then("notrack", &[])
    }

    pub fn redirect(self, port: u16) -> Self {
        let loaded = self.then(
            "immediate",
            &[number(1, REGISTER), nested(2, &[attribute(1, &port.to_be_bytes())])],
        );
        loaded.then("redir", &[number(1, REGISTER)])
    }

    /// A packet passes if nobody reads the queue. Some kernels have only nftables' own way, and some only xtables'.
    pub fn queue(self, queue: u16, by_xtables: bool) -> Self {
        const BYPASS: u16 = 1;
        if !by_xtables {
            return self.then(
                "queue",
                &[attribute(1, &queue.to_be_bytes()), attribute(3, &BYPASS.to_be_bytes())],
            );
        }
        let info = [queue, 1, BYPASS, 0].map(u16::to_ne_bytes).concat();
        self.then("target", &[text(1, "NFQUEUE"), number(2, 3), attribute(3, &info)])
    }
}

//! The cuts, written over netlink because the image has no `nft`. In nft's words, a node's and a pod's:
//!
//! ```text
//! table inet breakfix {
//!     set api4 { type ipv4_addr . inet_service; flags timeout }    # and the same for IPv6
//!     set ports { type inet_service; flags timeout }
//!     chain output {
//!         meta skgid HELPER_GROUP accept
//!         ip daddr . tcp dport @api4 drop
//!         tcp sport @ports drop
//!     }
//! }
//!
//! table inet HELPER {
//!     set v4 { type ipv4_addr; flags timeout }                     # and the same for IPv6
//!     chain input { ip saddr @v4 drop }
//!     chain output { ip daddr @v4 drop }
//! }
//! ```
//!
//! The rules do nothing while the sets are empty, and the kernel empties them unless the helper keeps renewing them.

use std::{
    ffi::{CStr, CString},
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use anyhow::{Result, anyhow};
use netlink_bindings::{
    nftables::{
        Chained, CmpOps, MetaKeys, Nfgenmsg, PayloadBase, PushExprListAttrs, Registers, SetFlags, TableFlags,
        VerdictCode,
    },
    traits::Pusher,
    utils::push_header,
};
use netlink_socket2::NetlinkSocket;

use crate::faults::HELPER_GROUP;

/// The first of the four-byte registers. A longer value runs on into the next ones.
const REGISTER: u32 = 8;
const REGISTER_BYTES: u32 = 4;

// From the kernel's netfilter headers.
const NFPROTO_INET: u8 = 1;
const NFPROTO_IPV4: u8 = 2;
const NFPROTO_IPV6: u8 = 10;
const NFNL_SUBSYS_NFTABLES: u16 = 10;
const NFTA_LOOKUP_SREG: u16 = 2;
const NFTA_SET_ELEM_TIMEOUT: u16 = 4;
const IPPROTO_TCP: u8 = 6;
/// A chain's name and its hook.
const INPUT: (&CStr, u32) = (c"input", 1);
const OUTPUT: (&CStr, u32) = (c"output", 3);

/// A part of a packet's header.
#[derive(Clone, Copy)]
struct Field {
    header: PayloadBase,
    offset: u32,
    bytes: u32,
}

const SOURCE_PORT: Field = Field {
    header: PayloadBase::TransportHeader,
    offset: 0,
    bytes: 2,
};
const DESTINATION_PORT: Field = Field {
    header: PayloadBase::TransportHeader,
    offset: 2,
    bytes: 2,
};

struct Set {
    name: &'static CStr,
    /// nft's own number for the type. In a pair of types, each has six bits.
    key_type: u32,
    /// In a pair, each part fills whole registers.
    key_bytes: u32,
}

const PORTS: Set = Set {
    name: c"ports",
    key_type: 13,
    key_bytes: 2,
};

/// IPv4 or IPv6.
struct Family {
    number: u8,
    source: Field,
    destination: Field,
    addresses: Set,
    /// Pairs of an address and a port.
    api_servers: Set,
}

const V4: Family = Family {
    number: NFPROTO_IPV4,
    source: Field {
        header: PayloadBase::NetworkHeader,
        offset: 12,
        bytes: 4,
    },
    destination: Field {
        header: PayloadBase::NetworkHeader,
        offset: 16,
        bytes: 4,
    },
    addresses: Set {
        name: c"v4",
        key_type: 7,
        key_bytes: 4,
    },
    api_servers: Set {
        name: c"api4",
        key_type: (7 << 6) | 13,
        key_bytes: 8,
    },
};
const V6: Family = Family {
    number: NFPROTO_IPV6,
    source: Field {
        header: PayloadBase::NetworkHeader,
        offset: 8,
        bytes: 16,
    },
    destination: Field {
        header: PayloadBase::NetworkHeader,
        offset: 24,
        bytes: 16,
    },
    addresses: Set {
        name: c"v6",
        key_type: 8,
        key_bytes: 16,
    },
    api_servers: Set {
        name: c"api6",
        key_type: (8 << 6) | 13,
        key_bytes: 20,
    },
};

/// In the network namespace of the thread that made it.
pub struct Cut {
    socket: NetlinkSocket,
    table: CString,
}

fn inet() -> Nfgenmsg {
    Nfgenmsg {
        nfgen_family: NFPROTO_INET,
        ..Nfgenmsg::default()
    }
}

impl Cut {
    pub fn of_node() -> Result<Self> {
        Self::install("breakfix", |batch, table| {
            add_chain(batch, table, OUTPUT);
            let mut request = batch.request().set_create().set_append().op_newrule_do(&inet());
            let rule = request
                .encode()
                .push_table(table)
                .push_chain(OUTPUT.0)
                .nested_expressions();
            decide(
                meta_is(rule, MetaKeys::Skgid, &HELPER_GROUP.to_ne_bytes()),
                VerdictCode::Accept,
            );
            drop(request);

            let tcp = (MetaKeys::L4Proto, IPPROTO_TCP);
            add_set(batch, table, &PORTS);
            add_drop(batch, table, OUTPUT.0, &[tcp], &[SOURCE_PORT], &PORTS);
            for family in [V4, V6] {
                let (kind, key) = (
                    [(MetaKeys::Nfproto, family.number), tcp],
                    [family.destination, DESTINATION_PORT],
                );
                add_set(batch, table, &family.api_servers);
                add_drop(batch, table, OUTPUT.0, &kind, &key, &family.api_servers);
            }
        })
    }

    pub fn of_pod(table: &str) -> Result<Self> {
        Self::install(table, |batch, table| {
            add_chain(batch, table, INPUT);
            add_chain(batch, table, OUTPUT);
            for family in [V4, V6] {
                let kind = [(MetaKeys::Nfproto, family.number)];
                add_set(batch, table, &family.addresses);
                add_drop(batch, table, INPUT.0, &kind, &[family.source], &family.addresses);
                add_drop(batch, table, OUTPUT.0, &kind, &[family.destination], &family.addresses);
            }
        })
    }

    fn install(table: &str, fill: impl Fn(&mut Chained<'_>, &CStr)) -> Result<Self> {
        let mut cut = Self {
            socket: NetlinkSocket::new(),
            table: CString::new(table)?,
        };
        // A killed helper may have left its table behind. There is usually none to remove.
        let _ = cut.remove();
        let mut create = |flags: u32| {
            cut.commit(|batch, table| {
                batch
                    .request()
                    .set_create()
                    .op_newtable_do(&inet())
                    .encode()
                    .push_name(table)
                    .push_flags(flags);
                fill(batch, table);
            })
        };
        // From Linux 5.12 the kernel drops an owned table with its socket, so that even SIGKILL leaves nothing.
        create(TableFlags::Owner as u32).or_else(|_| create(0))?;
        Ok(cut)
    }

    pub fn renew_node(&mut self, api_servers: &[SocketAddr], kubelet_port: u16, life: Duration) -> Result<()> {
        let pair = |server: &SocketAddr| [&octets(&server.ip())[..], &server.port().to_be_bytes(), &[0, 0]].concat();
        let keys: Vec<Vec<u8>> = api_servers
            .iter()
            .map(pair)
            .chain([kubelet_port.to_be_bytes().to_vec()])
            .collect();
        self.renew(&[&V4.api_servers, &V6.api_servers, &PORTS], &keys, life)
    }

    pub fn renew_addresses(&mut self, addresses: &[IpAddr], life: Duration) -> Result<()> {
        self.renew(
            &[&V4.addresses, &V6.addresses],
            &Vec::from_iter(addresses.iter().map(octets)),
            life,
        )
    }

    /// Each key goes into the set whose keys have its length.
    ///
    /// Flushes and adds in one transaction: before Linux 6.12, adding an element again leaves its timeout as it was.
    fn renew(&mut self, sets: &[&Set], keys: &[Vec<u8>], life: Duration) -> Result<()> {
        let millis = (life.as_millis() as u64).to_be_bytes();
        self.commit(|batch, table| {
            for set in sets {
                batch
                    .request()
                    .op_delsetelem_do(&inet())
                    .encode()
                    .push_table(table)
                    .push_set(set.name);
                let mut own = keys.iter().filter(|key| key.len() == set.key_bytes as usize).peekable();
                if own.peek().is_none() {
                    continue;
                }
                let mut request = batch.request().set_create().op_newsetelem_do(&inet());
                let mut elements = request.encode().push_table(table).push_set(set.name).nested_elements();
                for key in own {
                    let element = attribute(elements.nested_elem(), NFTA_SET_ELEM_TIMEOUT, &millis);
                    elements = element.nested_key().push_value(key).end_nested().end_nested();
                }
            }
        })
    }

    fn remove(&mut self) -> Result<()> {
        self.commit(|batch, table| drop(batch.request().op_deltable_do(&inet()).encode().push_name(table)))
    }

    fn commit(&mut self, fill: impl FnOnce(&mut Chained<'_>, &CStr)) -> Result<()> {
        let mut subsystem = Nfgenmsg::new();
        subsystem.set_res_id(NFNL_SUBSYS_NFTABLES);
        let mut batch = Chained::new(self.socket.reserve_seq(64));
        batch.request().op_batch_begin_do(&subsystem);
        fill(&mut batch, &self.table);
        batch.request().op_batch_end_do(&subsystem);
        self.socket
            .request_chained(&batch.finalize())?
            .recv_all()
            .map_err(|error| anyhow!("{error}"))
    }
}

impl Drop for Cut {
    /// If this fails, the elements still expire.
    fn drop(&mut self) {
        let _ = self.remove();
    }
}

fn octets(address: &IpAddr) -> Vec<u8> {
    match address.to_canonical() {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}

fn add_set(batch: &mut Chained<'_>, table: &CStr, set: &Set) {
    (batch
        .request()
        .set_create()
        .op_newset_do(&inet())
        .encode()
        .push_table(table)
        .push_name(set.name))
    .push_id(set.key_type)
    .push_flags(SetFlags::Timeout as u32)
    .push_key_type(set.key_type)
    .push_key_len(set.key_bytes);
}

fn add_chain(batch: &mut Chained<'_>, table: &CStr, (name, hook): (&CStr, u32)) {
    (batch
        .request()
        .set_create()
        .op_newchain_do(&inet())
        .encode()
        .push_table(table)
        .push_name(name))
    .push_type(c"filter")
    .nested_hook()
    .push_num(hook)
    .push_priority(0);
}

/// Drops the packets of this `kind` whose `key` is in the set.
fn add_drop(batch: &mut Chained<'_>, table: &CStr, chain: &CStr, kind: &[(MetaKeys, u8)], key: &[Field], set: &Set) {
    let mut request = batch.request().set_create().set_append().op_newrule_do(&inet());
    let mut rule = request
        .encode()
        .push_table(table)
        .push_chain(chain)
        .nested_expressions();
    for (property, value) in kind {
        rule = meta_is(rule, *property, &[*value]);
    }
    decide(in_set(rule, key, set), VerdictCode::Drop);
}

/// For two attributes that netlink-bindings 0.3 gets wrong: it misnumbers a lookup's register, and writes an
/// element's timeout in the host's byte order.
fn attribute<P: Pusher>(mut parent: P, number: u16, value: &[u8]) -> P {
    push_header(parent.as_vec_mut(), number, value.len() as u16);
    parent.as_vec_mut().extend_from_slice(value);
    parent
}

type Rule<P> = PushExprListAttrs<P>;

fn meta_is<P: Pusher>(rule: Rule<P>, key: MetaKeys, value: &[u8]) -> Rule<P> {
    let loaded = rule
        .nested_elem()
        .nested_data_meta()
        .push_key(key as u32)
        .push_dreg(REGISTER)
        .end_nested()
        .end_nested();
    let comparison = loaded
        .nested_elem()
        .nested_data_cmp()
        .push_sreg(REGISTER)
        .push_op(CmpOps::Eq as u32);
    comparison
        .nested_data()
        .push_value(value)
        .end_nested()
        .end_nested()
        .end_nested()
}

fn in_set<P: Pusher>(mut rule: Rule<P>, key: &[Field], set: &Set) -> Rule<P> {
    let mut register = REGISTER;
    for field in key {
        let load = rule
            .nested_elem()
            .nested_data_payload()
            .push_dreg(register)
            .push_base(field.header as u32);
        rule = load
            .push_offset(field.offset)
            .push_len(field.bytes)
            .end_nested()
            .end_nested();
        register += field.bytes.div_ceil(REGISTER_BYTES);
    }
    let lookup = rule.nested_elem().nested_data_lookup().push_set(set.name);
    attribute(lookup, NFTA_LOOKUP_SREG, &REGISTER.to_be_bytes())
        .end_nested()
        .end_nested()
}

fn decide<P: Pusher>(rule: Rule<P>, verdict: VerdictCode) {
    let immediate = rule
        .nested_elem()
        .nested_data_immediate()
        .push_dreg(Registers::RegVerdict as u32);
    immediate.nested_data().nested_verdict().push_code(verdict as u32);
}

//! The cuts, written over netlink because the image has no `nft`. In nft's words, a node's and a pod's:
//!
//! ```text
//! table inet breakfix {                           table inet HELPER {
//!     set ports { flags timeout }                     set v4 { flags timeout }    # and the same for v6
//!     chain output {                                  chain input { ip saddr @v4 drop }
//!         meta skgid HELPER_GROUP accept              chain output { ip daddr @v4 drop }
//!         tcp dport @ports drop                   }
//!         tcp sport @ports drop
//!     }
//! }
//! ```
//!
//! The rules do nothing while the sets are empty, and the kernel empties them unless the helper keeps renewing them.

use std::{
    ffi::{CStr, CString},
    net::IpAddr,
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

const REGISTER: u32 = Registers::Reg1 as u32;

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

struct Set {
    name: &'static CStr,
    /// nft's own number for the type.
    key_type: u32,
    key_bytes: u32,
    /// Where in its header a packet has such a key.
    source_offset: u32,
    destination_offset: u32,
}

const PORTS: Set = Set { name: c"ports", key_type: 13, key_bytes: 2, source_offset: 0, destination_offset: 2 };
const V4: Set = Set { name: c"v4", key_type: 7, key_bytes: 4, source_offset: 12, destination_offset: 16 };
const V6: Set = Set { name: c"v6", key_type: 8, key_bytes: 16, source_offset: 8, destination_offset: 24 };

/// In the network namespace of the thread that made it.
pub struct Cut {
    socket: NetlinkSocket,
    table: CString,
}

fn inet() -> Nfgenmsg {
    Nfgenmsg { nfgen_family: NFPROTO_INET, ..Nfgenmsg::default() }
}

impl Cut {
    pub fn of_node() -> Result<Self> {
        Self::install("breakfix", |batch, table| {
            add_set(batch, table, &PORTS);
            add_chain(batch, table, OUTPUT);
            for port_offset in [None, Some(PORTS.destination_offset), Some(PORTS.source_offset)] {
                let mut request = batch.request().set_create().set_append().op_newrule_do(&inet());
                let rule = request.encode().push_table(table).push_chain(OUTPUT.0).nested_expressions();
                match port_offset {
                    None => decide(meta_is(rule, MetaKeys::Skgid, &HELPER_GROUP.to_ne_bytes()), VerdictCode::Accept),
                    Some(offset) => {
                        let tcp = meta_is(rule, MetaKeys::L4Proto, &[IPPROTO_TCP]);
                        decide(in_set(tcp, PayloadBase::TransportHeader, offset, &PORTS), VerdictCode::Drop);
                    }
                }
            }
        })
    }

    pub fn of_pod(table: &str) -> Result<Self> {
        Self::install(table, |batch, table| {
            add_chain(batch, table, INPUT);
            add_chain(batch, table, OUTPUT);
            for (family, set) in [(NFPROTO_IPV4, &V4), (NFPROTO_IPV6, &V6)] {
                add_set(batch, table, set);
                for ((chain, _), offset) in [(INPUT, set.source_offset), (OUTPUT, set.destination_offset)] {
                    let mut request = batch.request().set_create().set_append().op_newrule_do(&inet());
                    let rule = request.encode().push_table(table).push_chain(chain).nested_expressions();
                    let of_family = meta_is(rule, MetaKeys::Nfproto, &[family]);
                    decide(in_set(of_family, PayloadBase::NetworkHeader, offset, set), VerdictCode::Drop);
                }
            }
        })
    }

    fn install(table: &str, fill: impl Fn(&mut Chained<'_>, &CStr)) -> Result<Self> {
        let mut cut = Self { socket: NetlinkSocket::new(), table: CString::new(table)? };
        // A killed helper may have left its table behind. There is usually none to remove.
        let _ = cut.remove();
        let mut create = |flags: u32| {
            cut.commit(|batch, table| {
                batch.request().set_create().op_newtable_do(&inet()).encode().push_name(table).push_flags(flags);
                fill(batch, table);
            })
        };
        // From Linux 5.12 the kernel drops an owned table with its socket, so that even SIGKILL leaves nothing.
        create(TableFlags::Owner as u32).or_else(|_| create(0))?;
        Ok(cut)
    }

    pub fn renew_ports(&mut self, ports: &[u16], life: Duration) -> Result<()> {
        self.renew(&[&PORTS], &Vec::from_iter(ports.iter().map(|port| port.to_be_bytes().to_vec())), life)
    }

    pub fn renew_addresses(&mut self, addresses: &[IpAddr], life: Duration) -> Result<()> {
        let octets = |address: &IpAddr| match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        };
        self.renew(&[&V4, &V6], &Vec::from_iter(addresses.iter().map(octets)), life)
    }

    /// Flushes and adds in one transaction: before Linux 6.12, adding an element again leaves its timeout as it was.
    fn renew(&mut self, sets: &[&Set], keys: &[Vec<u8>], life: Duration) -> Result<()> {
        let millis = (life.as_millis() as u64).to_be_bytes();
        self.commit(|batch, table| {
            for set in sets {
                batch.request().op_delsetelem_do(&inet()).encode().push_table(table).push_set(set.name);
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
        self.socket.request_chained(&batch.finalize())?.recv_all().map_err(|error| anyhow!("{error}"))
    }
}

impl Drop for Cut {
    /// If this fails, the elements still expire.
    fn drop(&mut self) {
        let _ = self.remove();
    }
}

fn add_set(batch: &mut Chained<'_>, table: &CStr, set: &Set) {
    (batch.request().set_create().op_newset_do(&inet()).encode().push_table(table).push_name(set.name))
        .push_id(set.key_type)
        .push_flags(SetFlags::Timeout as u32)
        .push_key_type(set.key_type)
        .push_key_len(set.key_bytes);
}

fn add_chain(batch: &mut Chained<'_>, table: &CStr, (name, hook): (&CStr, u32)) {
    (batch.request().set_create().op_newchain_do(&inet()).encode().push_table(table).push_name(name))
        .push_type(c"filter")
        .nested_hook()
        .push_num(hook)
        .push_priority(0);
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
    let loaded =
        rule.nested_elem().nested_data_meta().push_key(key as u32).push_dreg(REGISTER).end_nested().end_nested();
    let comparison = loaded.nested_elem().nested_data_cmp().push_sreg(REGISTER).push_op(CmpOps::Eq as u32);
    comparison.nested_data().push_value(value).end_nested().end_nested().end_nested()
}

fn in_set<P: Pusher>(rule: Rule<P>, base: PayloadBase, offset: u32, set: &Set) -> Rule<P> {
    let load = rule.nested_elem().nested_data_payload().push_dreg(REGISTER).push_base(base as u32);
    let loaded = load.push_offset(offset).push_len(set.key_bytes).end_nested().end_nested();
    let lookup = loaded.nested_elem().nested_data_lookup().push_set(set.name);
    attribute(lookup, NFTA_LOOKUP_SREG, &REGISTER.to_be_bytes()).end_nested().end_nested()
}

fn decide<P: Pusher>(rule: Rule<P>, verdict: VerdictCode) {
    let immediate = rule.nested_elem().nested_data_immediate().push_dreg(Registers::RegVerdict as u32);
    immediate.nested_data().nested_verdict().push_code(verdict as u32);
}

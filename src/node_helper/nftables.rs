//! The cut, written over netlink because the image has no `nft`. In nft's words:
//!
//! ```text
//! table inet breakfix {
//!     set ports { type inet_service; flags timeout }
//!     chain output {
//!         type filter hook output priority 0
//!         meta skgid HELPER_GROUP accept
//!         tcp dport @ports drop
//!         tcp sport @ports drop
//!     }
//! }
//! ```
//!
//! The rules do nothing while the set is empty, and the kernel empties it unless the helper keeps renewing it.

use std::{ffi::CStr, time::Duration};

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

const TABLE: &CStr = c"breakfix";
const CHAIN: &CStr = c"output";
const SET: &CStr = c"ports";
const REGISTER: u32 = Registers::Reg1 as u32;

// From the kernel's netfilter headers, and nft's own number for the type `inet_service`.
const NFPROTO_INET: u8 = 1;
const NF_INET_LOCAL_OUT: u32 = 3;
const NFNL_SUBSYS_NFTABLES: u16 = 10;
const NFTA_LOOKUP_SREG: u16 = 2;
const NFTA_SET_ELEM_TIMEOUT: u16 = 4;
const IPPROTO_TCP: u8 = 6;
const TYPE_INET_SERVICE: u32 = 13;

const SOURCE_PORT_OFFSET: u32 = 0;
const DESTINATION_PORT_OFFSET: u32 = 2;

pub struct Cut(NetlinkSocket);

fn inet() -> Nfgenmsg {
    Nfgenmsg { nfgen_family: NFPROTO_INET, ..Nfgenmsg::default() }
}

impl Cut {
    pub fn install() -> Result<Self> {
        let mut cut = Self(NetlinkSocket::new());
        // A killed helper may have left its table behind. There is usually none to remove.
        let _ = cut.remove();
        // From Linux 5.12 the kernel drops an owned table with its socket, so that even SIGKILL leaves nothing.
        cut.create(TableFlags::Owner as u32).or_else(|_| cut.create(0))?;
        Ok(cut)
    }

    /// Flushes and adds in one transaction: before Linux 6.12, adding an element again leaves its timeout as it was.
    pub fn renew(&mut self, ports: &[u16], life: Duration) -> Result<()> {
        self.commit(|batch| {
            batch.request().op_delsetelem_do(&inet()).encode().push_table(TABLE).push_set(SET);
            for port in ports {
                let mut request = batch.request().set_create().op_newsetelem_do(&inet());
                let element = request.encode().push_table(TABLE).push_set(SET).nested_elements().nested_elem();
                let millis = life.as_millis() as u64;
                attribute(element, NFTA_SET_ELEM_TIMEOUT, &millis.to_be_bytes())
                    .nested_key()
                    .push_value(&port.to_be_bytes());
            }
        })
    }

    pub fn remove(&mut self) -> Result<()> {
        self.commit(|batch| drop(batch.request().op_deltable_do(&inet()).encode().push_name(TABLE)))
    }

    fn create(&mut self, table_flags: u32) -> Result<()> {
        self.commit(|batch| {
            batch.request().set_create().op_newtable_do(&inet()).encode().push_name(TABLE).push_flags(table_flags);
            (batch.request().set_create().op_newset_do(&inet()).encode().push_table(TABLE).push_name(SET))
                .push_id(1)
                .push_flags(SetFlags::Timeout as u32)
                .push_key_type(TYPE_INET_SERVICE)
                .push_key_len(2);
            (batch.request().set_create().op_newchain_do(&inet()).encode().push_table(TABLE).push_name(CHAIN))
                .push_type(c"filter")
                .nested_hook()
                .push_num(NF_INET_LOCAL_OUT)
                .push_priority(0);
            for port_offset in [None, Some(DESTINATION_PORT_OFFSET), Some(SOURCE_PORT_OFFSET)] {
                let mut request = batch.request().set_create().set_append().op_newrule_do(&inet());
                let rule = request.encode().push_table(TABLE).push_chain(CHAIN).nested_expressions();
                match port_offset {
                    None => decide(meta_is(rule, MetaKeys::Skgid, &HELPER_GROUP.to_ne_bytes()), VerdictCode::Accept),
                    Some(offset) => {
                        decide(
                            port_in_set(meta_is(rule, MetaKeys::L4Proto, &[IPPROTO_TCP]), offset),
                            VerdictCode::Drop,
                        );
                    }
                }
            }
        })
    }

    fn commit(&mut self, fill: impl FnOnce(&mut Chained<'_>)) -> Result<()> {
        let mut subsystem = Nfgenmsg::new();
        subsystem.set_res_id(NFNL_SUBSYS_NFTABLES);
        let mut batch = Chained::new(self.0.reserve_seq(64));
        batch.request().op_batch_begin_do(&subsystem);
        fill(&mut batch);
        batch.request().op_batch_end_do(&subsystem);
        self.0.request_chained(&batch.finalize())?.recv_all().map_err(|error| anyhow!("{error}"))
    }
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

fn port_in_set<P: Pusher>(rule: Rule<P>, offset: u32) -> Rule<P> {
    let load =
        rule.nested_elem().nested_data_payload().push_dreg(REGISTER).push_base(PayloadBase::TransportHeader as u32);
    let loaded = load.push_offset(offset).push_len(2).end_nested().end_nested();
    let lookup = loaded.nested_elem().nested_data_lookup().push_set(SET);
    attribute(lookup, NFTA_LOOKUP_SREG, &REGISTER.to_be_bytes()).end_nested().end_nested()
}

fn decide<P: Pusher>(rule: Rule<P>, verdict: VerdictCode) {
    let immediate = rule.nested_elem().nested_data_immediate().push_dreg(Registers::RegVerdict as u32);
    immediate.nested_data().nested_verdict().push_code(verdict as u32);
}

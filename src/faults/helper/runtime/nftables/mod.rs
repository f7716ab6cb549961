//! An nftables table, written over netlink because the image has no `nft`.
//!
//! Every rule that does harm depends on an element of a set. The kernel expires those unless the helper keeps renewing
//! them, so a helper that hangs lets go by itself.

mod expressions;

use std::{
    ffi::{CStr, CString},
    net::IpAddr,
    time::Duration,
};

use anyhow::{Result, anyhow};
use netlink_bindings::{
    nftables::{Chained, Nfgenmsg, SetFlags, TableFlags},
    traits::Pusher,
    utils::align,
};
use netlink_socket2::NetlinkSocket;

pub use self::expressions::{Family, Field, Rule, TCP, UDP, attribute};

// From the kernel's netfilter headers.
const NFPROTO_INET: u8 = 1;
const NFNL_SUBSYS_NFTABLES: u16 = 10;
const NFTA_SET_ELEM_TIMEOUT: u16 = 4;
const NFTA_RULE_EXPRESSIONS: u16 = 4 | 0x8000;

#[derive(Clone, Copy)]
pub enum Hook {
    Prerouting = 0,
    Input = 1,
    Output = 3,
    Postrouting = 4,
}

pub struct Chain {
    name: &'static CStr,
    kind: &'static CStr,
    hook: Hook,
    priority: i32,
    rules: Vec<Rule>,
}

impl Chain {
    pub fn filter(name: &'static CStr, hook: Hook, priority: i32, rules: Vec<Rule>) -> Self {
        Self {
            name,
            kind: c"filter",
            hook,
            priority,
            rules,
        }
    }

    /// After the usual priority. So a service mesh's own redirect comes first, and is never bypassed.
    pub fn nat(name: &'static CStr, hook: Hook, rules: Vec<Rule>) -> Self {
        Self {
            name,
            kind: c"nat",
            hook,
            priority: -90,
            rules,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Set {
    pub name: &'static CStr,
    /// nft's own number for the type. In a pair of types, each has six bits.
    pub key_type: u32,
    /// In a pair, each part fills whole registers.
    pub key_bytes: u32,
}

/// Holds both IP families for as long as the fault is to last.
const IN_FORCE: Set = Set {
    name: c"in_force",
    key_type: 2,
    key_bytes: 1,
};

/// In the network namespace of the thread that made it.
pub struct Table {
    socket: NetlinkSocket,
    name: CString,
    sets: Vec<Set>,
}

fn inet() -> Nfgenmsg {
    Nfgenmsg {
        nfgen_family: NFPROTO_INET,
        ..Nfgenmsg::default()
    }
}

impl Table {
    /// No two of the sets may have keys of the same length.
    pub fn install(name: &str, sets: &[Set], chains: &[Chain]) -> Result<Self> {
        let sets = [sets, &[IN_FORCE]].concat();
        let mut table = Self {
            socket: NetlinkSocket::new(),
            name: CString::new(name)?,
            sets: sets.clone(),
        };
        // A killed helper may have left its table behind. There is usually none to remove.
        let _ = table.remove();
        let mut create = |flags: u32| {
            table.commit(|batch, name| {
                batch
                    .request()
                    .set_create()
                    .op_newtable_do(&inet())
                    .encode()
                    .push_name(name)
                    .push_flags(flags);
                sets.iter().for_each(|set| add_set(batch, name, set));
                chains.iter().for_each(|chain| add_chain(batch, name, chain));
            })
        };
        // From Linux 5.12 the kernel drops an owned table with its socket, so that even SIGKILL leaves nothing.
        create(TableFlags::Owner as u32).or_else(|_| create(0))?;
        Ok(table)
    }

    /// Each key goes into the set whose keys have its length.
    ///
    /// Flushes and adds in one transaction: before Linux 6.12, adding an element again leaves its timeout as it was.
    pub fn renew(&mut self, keys: &[Vec<u8>], life: Duration) -> Result<()> {
        let millis = (life.as_millis() as u64).to_be_bytes();
        let (sets, families) = (self.sets.clone(), Family::BOTH.map(|family| vec![family.number]));
        self.commit(|batch, table| {
            for set in sets {
                batch
                    .request()
                    .op_delsetelem_do(&inet())
                    .encode()
                    .push_table(table)
                    .push_set(set.name);
                let mut own = keys
                    .iter()
                    .chain(&families)
                    .filter(|key| key.len() == set.key_bytes as usize)
                    .peekable();
                if own.peek().is_none() {
                    continue;
                }
                let mut request = batch.request().set_create().op_newsetelem_do(&inet());
                let mut elements = request.encode().push_table(table).push_set(set.name).nested_elements();
                for key in own {
                    // netlink-bindings 0.3 writes the timeout in the host's byte order.
                    let mut element = elements.nested_elem();
                    element.as_vec_mut().extend(attribute(NFTA_SET_ELEM_TIMEOUT, &millis));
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
        let mut batch = Chained::new(self.socket.reserve_seq(1024));
        batch.request().op_batch_begin_do(&subsystem);
        fill(&mut batch, &self.name);
        batch.request().op_batch_end_do(&subsystem);
        self.socket
            .request_chained(&batch.finalize())?
            .recv_all()
            .map_err(|error| anyhow!("{error}"))
    }
}

impl Drop for Table {
    /// If this fails, the elements still expire.
    fn drop(&mut self) {
        let _ = self.remove();
    }
}

pub fn octets(address: &IpAddr) -> Vec<u8> {
    match address.to_canonical() {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}

fn add_set(batch: &mut Chained<'_>, table: &CStr, set: &Set) {
    let mut request = batch.request().set_create().op_newset_do(&inet());
    let named = request
        .encode()
        .push_table(table)
        .push_name(set.name)
        .push_id(set.key_type);
    named
        .push_flags(SetFlags::Timeout as u32)
        .push_key_type(set.key_type)
        .push_key_len(set.key_bytes);
}

fn add_chain(batch: &mut Chained<'_>, table: &CStr, chain: &Chain) {
    let mut request = batch.request().set_create().op_newchain_do(&inet());
    let named = request
        .encode()
        .push_table(table)
        .push_name(chain.name)
        .push_type(chain.kind);
    named
        .nested_hook()
        .push_num(chain.hook as u32)
        .push_priority(chain.priority);
    drop(request);
    for rule in &chain.rules {
        let mut request = batch.request().set_create().set_append().op_newrule_do(&inet());
        let mut attributes = request.encode().push_table(table).push_chain(chain.name);
        align(attributes.as_vec_mut());
        attributes
            .as_vec_mut()
            .extend(attribute(NFTA_RULE_EXPRESSIONS, rule.bytes()));
    }
}

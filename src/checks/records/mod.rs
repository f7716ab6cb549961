//! Asks a workload's own pods for records. No Service lies between, so none can lead the question elsewhere.

mod protocols;

use std::{net::SocketAddr, time::Duration};

use futures::{StreamExt, future::join_all, stream};
pub use protocols::Sessions;
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    ledger::Ledger,
    service_request::address,
    types::{Effect, PodRequest},
};
use crate::{
    cluster::caches::{Caches, SHORT_GAP},
    objects::health::{Workload, pod},
};

const ASKED_AT_ONCE: usize = 8;
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(200);
/// How long an effect may still take once the grader asks for it.
const EFFECT_DELAY: Duration = Duration::from_millis(3500);

#[derive(Clone, Copy)]
pub struct Store<'a> {
    pub caches: &'a Caches,
    pub namespace: &'a str,
    pub source: Source<'a>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Records(&'a PodRequest, &'a Sessions),
    Effects(&'a Effect),
}

/// What the store's pods say of a record.
#[derive(Debug, PartialEq, Eq)]
pub enum Stored {
    Yes,
    /// One pod has several copies.
    Twice,
    /// Every pod that the store wants has answered, and none has it.
    No,
    Unknown(String),
}

/// What they say of a ledger.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Audit {
    pub total: usize,
    pub found: usize,
    /// Of those that were found.
    pub repeated: usize,
    pub missing: usize,
    /// Why the rest could not be asked for, if the store stopped answering.
    pub obstacle: Option<String>,
}

impl<'a> Store<'a> {
    pub fn workload(self) -> &'a str {
        match self.source {
            Source::Records(read, _) => &read.workload,
            Source::Effects(effect) => &effect.workload,
        }
    }

    /// A record that is being moved between the store's pods can slip between one round's questions.
    pub async fn find(self, nonce: &str) -> Stored {
        match self.ask_each_pod(nonce).await {
            Stored::No => self.ask_each_pod(nonce).await,
            answer => answer,
        }
    }

    /// In random order, so that what is read before the limit is a fair sample of a long ledger.
    pub async fn audit(self, ledger: &Ledger, limit: Duration) -> Audit {
        let mut numbers = Vec::from_iter(ledger.numbers());
        fastrand::shuffle(&mut numbers);
        numbers.sort_by_key(|number| Some(*number) != ledger.seen_missing);
        let mut audit = Audit {
            total: numbers.len(),
            ..Audit::default()
        };
        let began = Instant::now();
        let may_be_late = || matches!(self.source, Source::Effects(_)) && began.elapsed() < EFFECT_DELAY;
        let ask = |number| async move {
            let nonce = ledger.nonce(number);
            loop {
                match self.find(&nonce).await {
                    Stored::No if may_be_late() => sleep(ASK_AGAIN_AFTER).await,
                    // One lost request must not decide the grade.
                    Stored::Unknown(_) => return self.find(&nonce).await,
                    answer => return answer,
                }
            }
        };
        let mut answers = stream::iter(numbers).map(ask).buffer_unordered(ASKED_AT_ONCE);
        while let Ok(Some(answer)) = timeout_at(began + limit, answers.next()).await {
            match answer {
                Stored::Yes => audit.found += 1,
                Stored::Twice => (audit.found, audit.repeated) = (audit.found + 1, audit.repeated + 1),
                Stored::No => audit.missing += 1,
                Stored::Unknown(why) => {
                    return Audit {
                        obstacle: Some(why),
                        ..audit
                    };
                }
            }
        }
        if audit.total > 0 && audit.found + audit.missing == 0 {
            audit.obstacle = Some(format!("{} did not answer in time", self.workload()));
        }
        audit
    }

    async fn ask_each_pod(self, nonce: &str) -> Stored {
        let pods = self.pods();
        let ask = |address| async move {
            match self.source {
                Source::Records(read, sessions) => protocols::copies(sessions, address, read, nonce).await,
                Source::Effects(effect) => protocols::effects(address, effect, nonce).await,
            }
        };
        let replies = join_all(pods.iter().map(|(_, address)| ask(*address))).await;
        let mut silence = None;
        for ((name, _), reply) in pods.iter().zip(replies) {
            match reply {
                Ok(0) => {}
                Ok(1) => return Stored::Yes,
                Ok(_) => return Stored::Twice,
                Err(cause) => silence = Some(format!("pod {name}: {cause}")),
            }
        }
        silence
            .or_else(|| self.absent_pods(pods.len()))
            .map_or(Stored::No, Stored::Unknown)
    }

    fn pods(self) -> Vec<(String, SocketAddr)> {
        let port = match self.source {
            Source::Records(read, _) => read.port,
            Source::Effects(effect) => effect.port,
        };
        (self.caches.pods.list(self.namespace).iter())
            .filter(|seen| pod::workload(seen).is_some_and(|(_, name)| name == self.workload()) && pod::is_active(seen))
            .filter_map(|seen| {
                let ip = seen.status.as_ref()?.pod_ip.as_deref();
                Some((seen.metadata.name.clone()?, address(ip, port)?))
            })
            .collect()
    }

    /// A pod that is not running may have the record on its volume.
    fn absent_pods(self, answered: usize) -> Option<String> {
        let name = self.workload();
        if answered == 0 {
            return Some(format!("{name} has no pods"));
        }
        let snapshot = match self.caches.workloads(self.namespace, SHORT_GAP) {
            Ok(snapshot) => snapshot,
            Err(stale) => return Some(stale.to_string()),
        };
        let wanted = Workload::named(&snapshot, name)?.counts().wanted;
        (answered < wanted as usize).then(|| format!("only {answered} of the {wanted} pods of {name} are running"))
    }
}

//! Asks a store's own pods for records. No Service lies between, so none can lead the question elsewhere.

use std::time::Duration;

use futures::{StreamExt, future::join_all, stream};
use http::{Request, StatusCode};
use tokio::time::{Instant, timeout_at};

use super::{
    ledger::Ledger,
    traffic::{REQUEST_LIMIT, url},
    types::PodRequest,
};
use crate::{
    cluster::caches::{Caches, SHORT_GAP},
    objects::health::{Workload, pod},
    util::web,
};

const ASKED_AT_ONCE: usize = 8;

#[derive(Clone, Copy)]
pub struct Store<'a> {
    pub caches: &'a Caches,
    pub namespace: &'a str,
    pub read: &'a PodRequest,
}

/// What the store's pods say of a record.
#[derive(Debug, PartialEq, Eq)]
pub enum Stored {
    Yes,
    /// Every pod that the store wants has answered, and none has it.
    No,
    Unknown(String),
}

/// What they say of a ledger.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Audit {
    pub total: usize,
    pub found: usize,
    pub missing: usize,
    /// Why the rest could not be asked for, if the store stopped answering.
    pub obstacle: Option<String>,
}

/// The key is only half of the nonce, so that a store that echoes what it is asked for does not pass.
pub fn key(nonce: &str) -> &str {
    nonce.get(..16).unwrap_or(nonce)
}

impl Store<'_> {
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
        let ask = |number| async move {
            let nonce = ledger.nonce(number);
            match self.find(&nonce).await {
                // One lost request must not decide the grade.
                Stored::Unknown(_) => self.find(&nonce).await,
                answer => answer,
            }
        };
        let mut answers = stream::iter(numbers).map(ask).buffer_unordered(ASKED_AT_ONCE);
        let deadline = Instant::now() + limit;
        while let Ok(Some(answer)) = timeout_at(deadline, answers.next()).await {
            match answer {
                Stored::Yes => audit.found += 1,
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
            audit.obstacle = Some(format!("{} did not answer in time", self.read.workload));
        }
        audit
    }

    async fn ask_each_pod(self, nonce: &str) -> Stored {
        let PodRequest { workload, port, path } = self.read;
        let (names, urls): (Vec<String>, Vec<String>) = (self.caches.pods.list(self.namespace).iter())
            .filter(|seen| pod::workload(seen).is_some_and(|(_, name)| name == workload) && pod::is_active(seen))
            .filter_map(|seen| {
                let ip = seen.status.as_ref()?.pod_ip.as_deref();
                Some((
                    seen.metadata.name.clone()?,
                    url(ip, *port, &format!("{path}/{}", key(nonce)))?,
                ))
            })
            .unzip();
        let replies = join_all(urls.iter().map(|url| web::page(Request::get(url), "", REQUEST_LIMIT))).await;
        let mut silence = None;
        for (name, reply) in names.iter().zip(replies) {
            match reply {
                Ok((StatusCode::OK, body)) if body == nonce => return Stored::Yes,
                Ok((StatusCode::OK | StatusCode::NOT_FOUND, _)) => {}
                Ok((status, _)) => silence = Some(format!("pod {name} answered {status}")),
                Err(cause) => silence = Some(format!("pod {name}: {cause}")),
            }
        }
        silence
            .or_else(|| self.absent_pods(urls.len()))
            .map_or(Stored::No, Stored::Unknown)
    }

    /// A pod that is not running may have the record on its volume.
    fn absent_pods(self, answered: usize) -> Option<String> {
        let name = &self.read.workload;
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

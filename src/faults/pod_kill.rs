//! Deletes pods with next to no time to stop, and then each replacement. The server does it, so it ends with it.

use std::time::Duration;

use kube::ResourceExt;

use super::{Applied, Attempt, Effect, Injector, Prepared, Site, Undone, pods};
use crate::{
    clock::Time,
    crd::fault::{Fault, OBSERVED},
    safety::harm,
};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);
/// Zero would free a StatefulSet pod's name while its process still runs.
const GRACE_SECONDS: u32 = 1;

pub struct PodKill;

impl Injector for PodKill {
    fn prepare<'a>(&self, site: Site<'a>, others: &'a [Fault]) -> Attempt<'a, Prepared> {
        Box::pin(async move { pods::prepare(site, others, |_| Ok(())) })
    }

    fn apply<'a>(&self, site: Site<'a>) -> Attempt<'a, Applied> {
        Box::pin(async move {
            if pods::is_moot(site).await? {
                return Ok(Applied::Moot);
            }
            let running = pods::running(site)?;
            for victim in &running {
                pods::delete(site, victim, GRACE_SECONDS).await?;
            }
            Ok(if running.is_empty() { Applied::Waiting("no victim is running".to_owned()) } else { Applied::Done })
        })
    }

    fn confirm<'a>(&self, site: Site<'a>) -> Attempt<'a, Effect> {
        Box::pin(async move {
            let snapshot = site.snapshot()?;
            let killed = site.fault.victims().iter().find(|victim| victim.pod(snapshot).is_none());
            let effect =
                killed.map_or(Effect::NotYet, |victim| Effect::Biting(format!("pod {} was killed", victim.name)));
            // A named pod's going is first of all this fault's harm, and only then the end of its target.
            if pods::is_moot(site).await? {
                let is_own_doing = site.fault.victims().iter().any(|victim| victim.uid == site.record().target_uid);
                return Ok(if is_own_doing && !site.fault.holds(OBSERVED) { effect } else { Effect::Moot });
            }
            let (interval, first) =
                (site.fault.spec.interval.map_or(DEFAULT_INTERVAL, |span| span.0), site.baseline().pods);
            for victim in pods::running(site)? {
                let is_replacement = victim.uid().is_some_and(|uid| !first.contains(&uid));
                if is_replacement && harm::age(victim, Time::now()) >= interval {
                    pods::delete(site, victim, GRACE_SECONDS).await?;
                }
            }
            Ok(effect)
        })
    }

    fn undo<'a>(&self, site: Site<'a>) -> Attempt<'a, Undone> {
        Box::pin(site.nothing_to_restore())
    }
}

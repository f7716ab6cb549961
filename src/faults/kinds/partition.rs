//! Cuts the victims off from their peers. A helper beside each drops the packets inside its network namespace.
//!
//! There a Service's address has not been translated yet, so the addresses of the peers' Services are dropped too.

use std::net::{IpAddr, SocketAddr};

use async_trait::async_trait;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;

use crate::{
    faults::{
        Applied, Effect, Error, FaultContext, Injector, Prepared, Trace, Undone,
        crd::{Fault, Target, Victim},
        descriptor::{AuthorRight, FaultKind, Kills, Parameter, Targets, WithoutServer},
        helper::{self, PEERS, Peers, Task},
        pods,
        rules::victims,
    },
    objects::{health::pod, labels, snapshot::Snapshot},
    util::error::Refusal,
};

/// They must fit one netlink message.
const MAX_ADDRESSES: usize = 1000;
const MAX_PROBES: usize = 3;
/// For a peer that declares none. A refusal shows a path as well as an answer does.
const DISCARD_PORT: u16 = 9;

pub static KIND: FaultKind = FaultKind {
    targets: Targets::Pods,
    author_right: AuthorRight::DeletePods,
    needs_helper: true,
    parameters: &[Parameter::Peer],
    kills: Kills::Nothing,
    effect: "Drops all packets to and from the `peer` pods and their Services' addresses",
    observed_when: "A peer that answered before no longer answers",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &Partition,
};

struct Partition;

#[async_trait]
impl Injector for Partition {
    async fn prepare(&self, ctx: FaultContext<'_>, others: &[Fault]) -> Result<Prepared, Error> {
        let prepared = pods::prepare(ctx, others, |victim| task(victim).map(drop))?;
        let peer = peer(ctx)?;
        victims::pods_of(peer, ctx.snapshot()?)?;
        if peers(peer, &prepared.victims, ctx.snapshot()?)?.addresses.is_empty() {
            let why = format!("no pod among {peer} has an address of its own and is not itself a victim");
            return Err(Error::Refused(why));
        }
        Ok(prepared)
    }

    async fn apply(&self, ctx: FaultContext<'_>) -> Result<Applied, Error> {
        Ok(if pods::is_target_gone(ctx).await? {
            Applied::TargetGone
        } else {
            helper::progress(&keep_cut(ctx).await?)
        })
    }

    async fn confirm(&self, ctx: FaultContext<'_>) -> Result<Effect, Error> {
        if pods::is_target_gone(ctx).await? {
            return Ok(Effect::TargetGone);
        }
        let seen = keep_cut(ctx)
            .await?
            .iter()
            .find_map(|(victim, helper)| harm(&victim.name_any(), helper));
        Ok(seen.map_or(Effect::NotYet, Effect::Observed))
    }

    async fn inspect(&self, ctx: FaultContext<'_>) -> Result<Trace, Error> {
        let missing = "no peer that answered before the cut stopped answering";
        helper::inspect(ctx, |victim, helper| harm(&victim.name, helper), missing).await
    }

    async fn undo(&self, ctx: FaultContext<'_>) -> Result<Undone, Error> {
        helper::delete_helpers(ctx).await
    }
}

fn harm(victim: &str, helper: &Pod) -> Option<String> {
    helper::evidence(helper).map(|measured| format!("from pod {victim}, {measured}"))
}

fn peer(ctx: FaultContext<'_>) -> Result<&Target, Error> {
    ctx.fault
        .spec
        .peer
        .as_ref()
        .ok_or(Error::Refused("a fault of type partition needs spec.peer".to_owned()))
}

fn shares_the_nodes_network(found: &Pod) -> bool {
    found.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true))
}

fn task(victim: &Pod) -> Result<Task, Refusal> {
    if shares_the_nodes_network(victim) {
        return Err(Refusal(format!(
            "pod {} is on its node's network, and cutting it would cut the node",
            victim.name_any()
        )));
    }
    Ok(Task::Partition)
}

/// Also tells each helper when the peers' addresses change.
async fn keep_cut(ctx: FaultContext<'_>) -> Result<Vec<(&Pod, Pod)>, Error> {
    let current: Vec<Victim> = ctx.fault.current_victims().cloned().collect();
    let wanted = json!(peers(peer(ctx)?, &current, ctx.snapshot()?)?).to_string();
    let pairs = helper::ensure_helpers(ctx, task, &[(PEERS, &wanted)]).await?;
    for (_, helper) in pairs
        .iter()
        .filter(|(_, helper)| labels::annotation(&helper.metadata, PEERS) != Some(&wanted))
    {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {PEERS: wanted}}}));
        let told = helper::api(ctx)?
            .patch(&helper.name_any(), &PatchParams::default(), &patch)
            .await;
        told.map_err(|error| Error::Transient(crate::cluster::explain(&error)))?;
    }
    Ok(pairs)
}

fn addresses(found: &Pod) -> impl Iterator<Item = IpAddr> {
    found
        .status
        .iter()
        .flat_map(|status| status.pod_ips.iter().flatten())
        .filter_map(|found| found.ip.parse().ok())
}

/// A pod that both sides select is on the victims' side. A node's address is spared, since probes come from there.
fn peers(peer: &Target, hit: &[Victim], snapshot: &Snapshot) -> Result<Peers, Refusal> {
    let mut others = victims::pods_of(peer, snapshot).unwrap_or_default();
    others.retain(|found| {
        !shares_the_nodes_network(found) && hit.iter().all(|victim| found.uid().as_ref() != Some(&victim.uid))
    });
    let services = snapshot
        .services
        .iter()
        .filter_map(|service| service.spec.as_ref())
        .filter(|spec| {
            let selector = LabelSelector {
                match_labels: spec.selector.clone(),
                match_expressions: None,
            };
            spec.selector.is_some() && others.iter().any(|found| labels::selects(&selector, &found.metadata))
        });
    let virtual_addresses = services
        .flat_map(|spec| spec.cluster_ips.iter().flatten())
        .filter_map(|ip| ip.parse().ok());
    let all: Vec<IpAddr> = others
        .iter()
        .flat_map(|found| addresses(found))
        .chain(virtual_addresses)
        .collect();
    if all.len() > MAX_ADDRESSES {
        return Err(Refusal(format!(
            "the peers have {} addresses, and a partition takes at most {MAX_ADDRESSES}",
            all.len()
        )));
    }
    let probe = |found: &&Pod| {
        let mut ports = found
            .spec
            .iter()
            .flat_map(pod::long_running)
            .flat_map(|own| own.ports.iter().flatten());
        let port = ports
            .find_map(|port| port.container_port.try_into().ok())
            .unwrap_or(DISCARD_PORT);
        Some(SocketAddr::new(
            addresses(found).next().filter(|_| pod::phase(found) == "Running")?,
            port,
        ))
    };
    Ok(Peers {
        addresses: all,
        probes: others.iter().filter_map(probe).take(MAX_PROBES).collect(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{objects::snapshot::Cached, testing::object};

    #[test]
    fn the_peers_are_the_other_sides_pods_and_services_but_never_a_node() {
        let pod = |name: &str, ip: &str, host: bool| {
            Cached::share(object(
                json!({"metadata": {"name": name, "uid": name, "labels": {"app": "db"}},
                "spec": {"containers": [], "hostNetwork": host}, "status": {"phase": "Running", "podIPs": [{"ip": ip}]}}),
            ))
        };
        let service = |selector: Value, ip: &str| {
            Cached::share(object(
                json!({"metadata": {}, "spec": {"selector": selector, "clusterIPs": [ip]}}),
            ))
        };
        let snapshot = Snapshot {
            pods: vec![
                pod("db-0", "10.0.0.1", false),
                pod("db-1", "fd00::2", false),
                pod("db-2", "172.18.0.2", true),
            ],
            services: vec![
                service(json!({"app": "db"}), "10.96.0.5"),
                service(json!({"app": "db"}), "None"),
                service(json!({"app": "web"}), "10.96.0.6"),
                service(Value::Null, "10.96.0.1"),
            ],
            ..Snapshot::default()
        };
        let hit = [object(json!({"name": "db-0", "uid": "db-0", "owner": ""}))];
        let found = peers(&object(json!({"kind": "Pod", "selector": "app=db"})), &hit, &snapshot).unwrap();
        assert_eq!(
            json!(found),
            json!({"addresses": ["fd00::2", "10.96.0.5"], "probes": ["[fd00::2]:9"]})
        );
    }
}

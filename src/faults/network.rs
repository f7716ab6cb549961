//! The injector of the kinds in which a helper beside each victim acts inside the victim's network namespace.

use async_trait::async_trait;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::util::intstr::IntOrString};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;

use crate::{
    faults::{
        Applied, Effect, Error, FaultContext, Injector, Prepared, Trace, Undone,
        crd::{Fault, FaultSpec, Victim},
        helper::{self, PEERS, Selection, Task},
        pods,
        rules::{peers, victims},
    },
    objects::{health::pod, labels},
    util::error::Refusal,
};

pub struct NetworkFault {
    pub task: fn(&FaultSpec, &Pod) -> Result<Task, Refusal>,
    /// For the record of a fault that ended without harm.
    pub no_harm: &'static str,
}

impl NetworkFault {
    fn task(&self, spec: &FaultSpec, victim: &Pod) -> Result<Task, Refusal> {
        if peers::shares_the_nodes_network(victim) {
            return Err(Refusal(format!(
                "pod {} is on its node's network, and the fault would hit the whole node",
                victim.name_any()
            )));
        }
        (self.task)(spec, victim)
    }

    /// Also tells each helper when the peers' addresses change.
    async fn keep_in_force<'a>(&self, ctx: FaultContext<'a>) -> Result<Vec<(&'a Pod, Pod)>, Error> {
        let task = |victim: &Pod| self.task(&ctx.fault.spec, victim);
        let Some(peer) = &ctx.fault.spec.peer else {
            return helper::ensure_helpers(ctx, task, &[]).await;
        };
        let current: Vec<Victim> = ctx.fault.current_victims().cloned().collect();
        let wanted = json!(peers::of(peer, &current, ctx.snapshot()?)?).to_string();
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
}

#[async_trait]
impl Injector for NetworkFault {
    async fn prepare(&self, ctx: FaultContext<'_>, others: &[Fault]) -> Result<Prepared, Error> {
        let prepared = pods::prepare(ctx, others, |victim| self.task(&ctx.fault.spec, victim).map(drop))?;
        if let Some(peer) = &ctx.fault.spec.peer {
            victims::pods_of(peer, ctx.snapshot()?)?;
            if peers::of(peer, &prepared.victims, ctx.snapshot()?)?
                .addresses
                .is_empty()
            {
                let why = format!("no pod among {peer} has an address of its own and is not itself a victim");
                return Err(Error::Refused(why));
            }
        }
        Ok(prepared)
    }

    async fn apply(&self, ctx: FaultContext<'_>) -> Result<Applied, Error> {
        if pods::is_target_gone(ctx).await? {
            return Ok(Applied::TargetGone);
        }
        Ok(helper::progress(&self.keep_in_force(ctx).await?))
    }

    async fn confirm(&self, ctx: FaultContext<'_>) -> Result<Effect, Error> {
        if pods::is_target_gone(ctx).await? {
            return Ok(Effect::TargetGone);
        }
        let pairs = self.keep_in_force(ctx).await?;
        let seen = pairs
            .iter()
            .find_map(|(victim, helper)| harm(&victim.name_any(), helper));
        Ok(seen.map_or(Effect::NotYet, Effect::Observed))
    }

    async fn inspect(&self, ctx: FaultContext<'_>) -> Result<Trace, Error> {
        helper::inspect(ctx, |victim, helper| harm(&victim.name, helper), self.no_harm).await
    }

    async fn undo(&self, ctx: FaultContext<'_>) -> Result<Undone, Error> {
        helper::delete_helpers(ctx).await
    }
}

fn harm(victim: &str, helper: &Pod) -> Option<String> {
    helper::evidence(helper).map(|measured| format!("from pod {victim}, {measured}"))
}

pub fn selection(spec: &FaultSpec, victim: &Pod) -> Selection {
    Selection {
        only_peers: spec.peer.is_some(),
        ports: spec.ports.clone(),
        spared_probe_ports: if spec.include_probes {
            Vec::new()
        } else {
            probe_ports(victim)
        },
        own_addresses: peers::addresses(victim).collect(),
    }
}

/// The ports at which the kubelet probes any of the pod's containers.
fn probe_ports(victim: &Pod) -> Vec<u16> {
    let mut ports = Vec::new();
    for container in victim.spec.iter().flat_map(pod::long_running) {
        let number = |port: &IntOrString| match port {
            IntOrString::Int(number) => Some(*number),
            IntOrString::String(name) => {
                let mut declared = container.ports.iter().flatten();
                Some(declared.find(|port| port.name.as_ref() == Some(name))?.container_port)
            }
        };
        let probes = [
            &container.startup_probe,
            &container.readiness_probe,
            &container.liveness_probe,
        ];
        for probe in probes.into_iter().flatten() {
            let numbers = [
                probe.http_get.as_ref().and_then(|get| number(&get.port)),
                probe.tcp_socket.as_ref().and_then(|socket| number(&socket.port)),
                probe.grpc.as_ref().map(|grpc| grpc.port),
            ];
            ports.extend(
                numbers
                    .into_iter()
                    .flatten()
                    .filter_map(|port| u16::try_from(port).ok()),
            );
        }
    }
    ports.sort_unstable();
    ports.dedup();
    ports
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_probe_is_spared_also_by_a_ports_name_and_in_a_sidecar() {
        let pod: Pod = serde_json::from_value(json!({"spec": {
            "initContainers": [{"name": "proxy", "restartPolicy": "Always", "startupProbe": {"grpc": {"port": 15021}}}],
            "containers": [{"name": "main", "ports": [{"name": "web", "containerPort": 8080}],
                "readinessProbe": {"httpGet": {"port": "web"}}, "livenessProbe": {"tcpSocket": {"port": 81}},
                "startupProbe": {"exec": {"command": ["true"]}}}]}}))
        .unwrap();
        assert_eq!(probe_ports(&pod), [81, 8080, 15021]);
    }
}

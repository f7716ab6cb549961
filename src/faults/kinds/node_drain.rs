//! Cordons a node, evicts its pods, and gives it back.
//!
//! The cordon carries the Fault's UID, so that nobody else's is lifted. A helper on the node lifts it at the deadline if
//! the server does not, and the kubelet starts that helper again if it is killed.

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    cluster::{self, node_ops::NodeOps},
    faults::{
        Applied, Effect, Error, FaultContext, Injector, Prepared, Trace, Undone,
        crd::{Baseline, Fault, INJECTED, Undo},
        descriptor::{AuthorRight, Family, FaultKind, Kills, Targets, WithoutServer},
        helper, nodes,
        rules::{harm, recovery::Recovery},
        trace::Harm,
    },
    objects::{
        drain,
        health::{node, pod},
        labels,
        snapshot::Shared,
    },
};

const DRAINED_BY: &str = "breakfix.dev/drained-by";
/// As with `pod-kill`, a pod's scratch data goes with it.
const OPTIONS: drain::Options = drain::Options {
    removes_node: false,
    force: false,
    delete_local_data: true,
    stop_at_daemon_sets: false,
    grace_limit: None,
};

pub static KIND: FaultKind = FaultKind {
    family: Family::Object,
    targets: Targets::Node,
    author_right: AuthorRight::DrainNode,
    needs_helper: true,
    parameters: &[],
    kills: Kills::Nothing,
    effect: "Cordons a node and evicts its pods, as far as their disruption budgets allow",
    observed_when: "The node is cordoned, and a pod has left it",
    if_the_server_dies: WithoutServer::EndsOnTime,
    injector: &NodeDrain,
};

struct NodeDrain;

#[async_trait]
impl Injector for NodeDrain {
    async fn prepare(&self, ctx: FaultContext<'_>, others: &[Fault]) -> Result<Prepared, Error> {
        if !ctx.cluster.settings.node_drain {
            return Err(Error::Refused(
                "node-drain is unsupported without the chart value helper.nodeDrain".to_owned(),
            ));
        }
        let target = nodes::guarded(ctx, others).await?;
        check_not_cordoned(&target)?;
        let present = pods_on_the_node(ctx);
        let plan = drain::plan(&Vec::from_iter(present.iter().map(|seen| &seen.object)), &OPTIONS);
        let plan =
            plan.map_err(|why| Error::Refused(format!("pod {}", why.0.replace(" (set force to lose it)", ""))))?;
        Ok(Prepared {
            undo: Undo {
                target_uid: target.uid().unwrap_or_default(),
                changes: Vec::new(),
            },
            victims: Vec::new(),
            baseline: Some(Baseline {
                pods: harm::uids(plan.evict),
                ..Baseline::default()
            }),
        })
    }

    async fn apply(&self, ctx: FaultContext<'_>) -> Result<Applied, Error> {
        let Some(target) = read_target(ctx).await? else {
            return Ok(Applied::TargetGone);
        };
        let helper = match helper::list(ctx).await?.pop() {
            Some(helper) => helper,
            None => helper::create(ctx, on_the_node(ctx)).await?,
        };
        helper::check(ctx, &helper)?;
        if !helper::has_applied(&helper) {
            return Ok(Applied::Waiting("the helper is starting".to_owned()));
        }
        if !is_ours(&target, &uid(ctx)) {
            check_not_cordoned(&target)?;
            set_cordon(&api(ctx), &target, Some(&uid(ctx))).await?;
        }
        Ok(Applied::Done)
    }

    async fn confirm(&self, ctx: FaultContext<'_>) -> Result<Effect, Error> {
        let target = read_target(ctx).await?;
        if !target.is_some_and(|target| is_ours(&target, &uid(ctx)) && node::is_cordoned(&target)) {
            return Ok(Effect::TargetGone);
        }
        let (cluster, name) = (ctx.cluster, &ctx.fault.spec.target.name);
        let ops = NodeOps {
            client: &cluster.client,
            caches: &cluster.caches,
            name,
        };
        for staying in remaining(ctx).iter().filter(|found| !pod::is_terminating(found)) {
            // A budget that refuses now is asked again at the next check.
            if let Err(error) = ops.evict(staying, &OPTIONS, cluster::after(0)).await {
                tracing::debug!(pod = staying.name_any(), "not evicted: {}", cluster::explain(&error));
            }
        }
        Ok(evidence(ctx).map_or(Effect::NotYet, Effect::Observed))
    }

    async fn inspect(&self, ctx: FaultContext<'_>) -> Result<Trace, Error> {
        let is_cordoned = read_target(ctx)
            .await?
            .is_some_and(|target| is_ours(&target, &uid(ctx)));
        let was_applied = is_cordoned || ctx.fault.holds(INJECTED);
        let harm = Harm::seen_or(
            evidence(ctx),
            "no pod left the node: it had none, or their budgets allowed none",
        );
        Ok(Trace {
            was_applied,
            hit: Vec::new(),
            harm,
        })
    }

    async fn undo(&self, ctx: FaultContext<'_>) -> Result<Undone, Error> {
        give_back(&api(ctx), &ctx.fault.spec.target.name, &uid(ctx)).await?;
        helper::delete_helpers(ctx).await
    }

    async fn recovery(&self, ctx: FaultContext<'_>) -> Result<Recovery, Error> {
        nodes::recovery(ctx)
    }
}

fn api(ctx: FaultContext<'_>) -> Api<Node> {
    Api::all(ctx.cluster.client.clone())
}

fn uid(ctx: FaultContext<'_>) -> String {
    ctx.fault.uid().unwrap_or_default()
}

async fn read_target(ctx: FaultContext<'_>) -> Result<Option<Node>, Error> {
    let found = api(ctx).get_opt(&ctx.fault.spec.target.name).await?;
    Ok(found.filter(|found| found.metadata.uid == Some(ctx.record().target_uid)))
}

fn check_not_cordoned(target: &Node) -> Result<(), Error> {
    if node::is_cordoned(target) {
        return Err(Error::Refused(format!(
            "node {} is cordoned already",
            target.name_any()
        )));
    }
    Ok(())
}

fn is_ours(target: &Node, fault_uid: &str) -> bool {
    labels::annotation(&target.metadata, DRAINED_BY) == Some(fault_uid)
}

async fn set_cordon(api: &Api<Node>, target: &Node, by: Option<&str>) -> kube::Result<()> {
    let metadata = json!({"resourceVersion": target.resource_version(), "annotations": {DRAINED_BY: by}});
    let patch = Patch::Merge(json!({"metadata": metadata, "spec": {"unschedulable": by.map(|_| true)}}));
    api.patch(&target.name_any(), &PatchParams::default(), &patch)
        .await
        .map(drop)
}

/// Lifts the cordon, if it is this fault's.
pub async fn give_back(api: &Api<Node>, name: &str, fault_uid: &str) -> kube::Result<()> {
    match api.get_opt(name).await?.filter(|found| is_ours(found, fault_uid)) {
        Some(target) => set_cordon(api, &target, None).await,
        None => Ok(()),
    }
}

/// Of every namespace but the helpers'.
fn pods_on_the_node(ctx: FaultContext<'_>) -> Vec<Shared<Pod>> {
    let mut all = ctx.cluster.caches.pods.all();
    all.retain(|found| {
        pod::node_name(found) == Some(&ctx.fault.spec.target.name)
            && !pod::has_finished(found)
            && found.metadata.namespace != ctx.cluster.settings.helper_namespace
    });
    all
}

/// Only those that were there at the start. One that tolerates the cordon would be evicted for ever.
fn remaining(ctx: FaultContext<'_>) -> Vec<Shared<Pod>> {
    let (mut pods, first) = (pods_on_the_node(ctx), ctx.baseline().pods);
    pods.retain(|found| found.uid().is_some_and(|uid| first.contains(&uid)));
    pods
}

fn evidence(ctx: FaultContext<'_>) -> Option<String> {
    let (before, name) = (ctx.baseline().pods.len(), &ctx.fault.spec.target.name);
    let gone = before
        - remaining(ctx)
            .iter()
            .filter(|found| !pod::is_terminating(found))
            .count();
    (gone > 0 && ctx.snapshot.is_some())
        .then(|| format!("node {name} is cordoned, and {gone} of its {before} pods were evicted"))
}

fn on_the_node(ctx: FaultContext<'_>) -> Value {
    let node = &ctx.fault.spec.target.name;
    let flags = vec![format!("--node={node}"), format!("--fault={}", uid(ctx))];
    let mut helper = helper::template(ctx, &format!("helper-{}", uid(ctx)), node, "drain-helper", flags);
    helper["spec"]["restartPolicy"] = "OnFailure".into();
    helper["spec"]["serviceAccountName"] = "drain-helper".into();
    helper["spec"]["containers"][0]["securityContext"] = json!({"runAsNonRoot": true, "runAsUser": 65532,
        "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false, "seccompProfile": {"type": "RuntimeDefault"},
        "capabilities": {"drop": ["ALL"]}});
    helper
}

//! What the faults on a node have in common.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, ResourceExt, api::ListParams};

use super::{Error, FaultContext, crd::Fault, helper, rules::recovery::Recovery};
use crate::{
    objects::{
        health::{node, pod},
        labels, nodes,
    },
    util::input,
};

/// The target, if it may be taken out of service. Read live: a cache may not yet show another node's failure.
pub async fn guarded(ctx: FaultContext<'_>, others: &[Fault]) -> Result<Node, Error> {
    let name = &ctx.fault.spec.target.name;
    let all = Api::<Node>::all(ctx.cluster.client.clone())
        .list(&ListParams::default())
        .await?
        .items;
    let unknown = || {
        Error::Refused(input::unknown(
            "node",
            name,
            &Vec::from_iter(all.iter().map(Node::name_any)),
        ))
    };
    let target = all.iter().find(|node| node.name_any() == *name).ok_or_else(unknown)?;
    // A node that another fault is cutting off still reads Ready for some seconds.
    let mut cutters = helper::api(ctx)?.list(&ListParams::default()).await?.items;
    cutters.retain(|helper| helper.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true)));
    let is_cut = |node: &Node| {
        cutters
            .iter()
            .any(|helper| pod::node_name(helper) == node.metadata.name.as_deref())
            || others.iter().any(|other| other.spec.target.name == node.name_any())
    };
    if is_cut(target) || !node::is_ready(target) {
        return Err(Error::Refused(format!("node {name} is already out of service")));
    }
    let prepared: Vec<&Node> = all.iter().filter(|node| !is_cut(node)).collect();
    // Any replica may come to hold the lease, and have to end this fault.
    let is_a_server = |found: &Pod| labels::label(&found.metadata, labels::COMPONENT) == Some(labels::SERVER);
    let system_namespace = ctx.cluster.caches.pods.list(&ctx.cluster.settings.namespace);
    let hosts_one = system_namespace
        .iter()
        .any(|found| is_a_server(found) && pod::is_active(found) && pod::node_name(found) == Some(name));
    nodes::may_take_out(
        target,
        &prepared,
        if hosts_one { name } else { &ctx.cluster.settings.node },
    )?;
    Ok(target.clone())
}

pub fn recovery(ctx: FaultContext<'_>) -> Result<Recovery, Error> {
    let name = &ctx.fault.spec.target.name;
    Ok(
        match ctx.snapshot()?.nodes.iter().find(|found| found.name_any() == *name) {
            None => Recovery::NothingToJudge(format!("node {name} has gone")),
            Some(found) if node::has_recovered(found) => Recovery::Recovered,
            Some(_) => Recovery::NotYet(format!("node {name} is NotReady, or still tainted as such")),
        },
    )
}

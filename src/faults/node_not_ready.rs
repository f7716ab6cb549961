//! Cuts a node's kubelet off from the API server, by a helper pod on that node.
//!
//! The helper ends the cut at the deadline or when its pod is deleted, and the kernel ends it if the helper cannot.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::api::{
    core::v1::{Node, Pod},
    discovery::v1::EndpointSlice,
};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, PostParams},
};
use serde_json::json;

use super::{Attempt, Effect, Error, Injector, Site, Undone};
use crate::{
    clock::Time,
    cluster,
    crd::fault::{OBSERVED, Undo},
    health::{node, pod},
    safety::nodes,
};

/// The cut lets this group's sockets through, which keeps the helper's own path to the API server open.
pub const HELPER_GROUP: u32 = 64731;
const START_LIMIT: Duration = Duration::from_secs(60);
/// A node that stays away for this long after the cut has some other trouble.
const RETURN_LIMIT: Duration = Duration::from_secs(120);

pub struct NodeNotReady;

impl Injector for NodeNotReady {
    fn prepare<'a>(&self, site: Site<'a>) -> Attempt<'a, Undo> {
        Box::pin(async move {
            helpers(site)?;
            let target = guarded_node(site).await?;
            Ok(Undo { target_uid: target.uid().unwrap_or_default(), changes: Vec::new() })
        })
    }

    fn apply<'a>(&self, site: Site<'a>, _: &'a Undo) -> Attempt<'a, ()> {
        Box::pin(async move {
            if helpers(site)?.get_opt(&helper_name(site)).await?.is_some() {
                return Ok(());
            }
            let ports = control_ports(site, &guarded_node(site).await?).await?;
            helpers(site)?.create(&PostParams::default(), &helper(site, &ports)?).await?;
            Ok(())
        })
    }

    fn confirm<'a>(&self, site: Site<'a>) -> Attempt<'a, Effect> {
        Box::pin(async move {
            let name = &site.fault.spec.target.name;
            let helper = helpers(site)?.get_opt(&helper_name(site)).await?;
            let Some(helper) = helper.filter(|helper| !pod::is_terminating(helper)) else {
                return Ok(Effect::Lapsed("the helper pod was deleted".to_owned()));
            };
            site.cluster.caches.check_fresh()?;
            let is_ready = site.cluster.caches.nodes.get("", name).is_some_and(|found| node::is_ready(&found));
            let was_observed = site.fault.status.as_ref().is_some_and(|status| status.conditions.holds(OBSERVED));
            let age =
                helper.creation_timestamp().map_or(Duration::ZERO, |created| Time::now().since((&created).into()));
            Ok(if pod::has_finished(&helper) {
                let end = pod::container_statuses(&helper).find_map(pod::terminated);
                let words = end.and_then(|end| end.message.clone()).unwrap_or_else(|| pod::reason(&helper));
                Effect::Lapsed(format!("the helper stopped: {}", words.trim()))
            } else if !is_ready {
                Effect::Biting(format!("node {name} is NotReady"))
            } else if was_observed {
                Effect::Lapsed(format!("node {name} is Ready again"))
            } else if pod::is_failing(&helper) && age > START_LIMIT {
                Effect::Lapsed(format!("the helper cannot start: {}", pod::reason(&helper)))
            } else {
                Effect::NotYet
            })
        })
    }

    fn undo<'a>(&self, site: Site<'a>, _: &'a Undo) -> Attempt<'a, Undone> {
        Box::pin(async move {
            let Ok(helpers) = helpers(site) else { return Ok(Undone::Needless("HelperOff")) };
            let name = helper_name(site);
            // Only the kubelet completes a graceful deletion, so the pod's going proves that the cut is over.
            let Some(helper) = helpers.get_opt(&name).await? else { return Ok(Undone::Restored) };
            let params = match &helper.metadata.deletion_timestamp {
                None => Some(DeleteParams::default()),
                Some(asked) => {
                    (Time::now().since(asked.into()) > RETURN_LIMIT).then(|| DeleteParams::default().grace_period(0))
                }
            };
            if let Some(params) = params {
                helpers.delete_opt(&name, &params).await?;
            }
            Ok(Undone::Waiting("waiting for the kubelet to remove the helper".to_owned()))
        })
    }

    fn has_recovered(&self, site: Site<'_>) -> Result<Option<bool>, Error> {
        site.cluster.caches.check_fresh()?;
        Ok(site.cluster.caches.nodes.get("", &site.fault.spec.target.name).map(|found| node::has_recovered(&found)))
    }
}

fn helpers(site: Site<'_>) -> Result<Api<Pod>, Error> {
    let namespace = site.cluster.settings.helper_namespace.as_ref();
    let unsupported =
        || Error::Refused("node-not-ready is unsupported without the chart value helper.enabled".to_owned());
    Ok(Api::namespaced(site.cluster.client.clone(), namespace.ok_or_else(unsupported)?))
}

fn helper_name(site: Site<'_>) -> String {
    format!("helper-{}", site.fault.uid().unwrap_or_default())
}

/// Read live: a cache may not yet show another node's failure.
async fn guarded_node(site: Site<'_>) -> Result<Node, Error> {
    let name = &site.fault.spec.target.name;
    let all = Api::<Node>::all(site.cluster.client.clone()).list(&ListParams::default()).await?.items;
    let target = all.iter().find(|node| node.name_any() == *name).ok_or(Error::Refused(format!("no node {name}")))?;
    // A node that another fault is cutting off still reads Ready for some seconds.
    let namespace = site.cluster.settings.helper_namespace.as_deref().unwrap_or_default();
    let others = Api::<Pod>::namespaced(site.cluster.client.clone(), namespace).list(&ListParams::default()).await?;
    let is_cut = |node: &Node| others.iter().any(|other| pod::node_name(other) == node.metadata.name.as_deref());
    if is_cut(target) || !node::is_ready(target) {
        return Err(Error::Refused(format!("node {name} is already out of service")));
    }
    let spare: Vec<&Node> = all.iter().filter(|node| !is_cut(node)).collect();
    nodes::may_take_out(target, &spare, &site.cluster.settings.node).map_err(Error::Refused)?;
    Ok(target.clone())
}

/// The API server's real port, and the kubelet's own.
async fn control_ports(site: Site<'_>, target: &Node) -> Result<BTreeSet<i32>, Error> {
    let slices = Api::<EndpointSlice>::namespaced(site.cluster.client.clone(), "default");
    let api_server = slices.get("kubernetes").await?.ports.into_iter().flatten().filter_map(|port| port.port);
    let kubelet = target.status.as_ref().and_then(|status| status.daemon_endpoints.as_ref()?.kubelet_endpoint.as_ref());
    Ok(api_server.chain(kubelet.map(|endpoint| endpoint.port)).collect())
}

fn helper(site: Site<'_>, ports: &BTreeSet<i32>) -> Result<Pod, Error> {
    let cluster::Settings { image, .. } = &site.cluster.settings;
    let name = helper_name(site);
    let mut args =
        vec!["node-helper".to_owned(), format!("--pod={name}"), format!("--until={}", site.deadline.millis())];
    args.extend(ports.iter().map(|port| format!("--port={port}")));
    let pod = json!({
        "metadata": {"name": name, "annotations": {
            "breakfix.dev/fault": format!("{}/{}", site.fault.namespace().unwrap_or_default(), site.fault.name_any())}},
        "spec": {
            "nodeName": site.fault.spec.target.name,
            "hostNetwork": true,
            "restartPolicy": "Never",
            "serviceAccountName": "helper",
            "terminationGracePeriodSeconds": 2,
            "tolerations": [{"operator": "Exists"}],
            "containers": [{
                "name": "helper",
                "image": image,
                "args": args,
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"memory": "64Mi"}},
                // Only root keeps an added capability.
                "securityContext": {"runAsUser": 0, "runAsGroup": HELPER_GROUP, "readOnlyRootFilesystem": true,
                    "allowPrivilegeEscalation": false, "seccompProfile": {"type": "RuntimeDefault"},
                    "capabilities": {"drop": ["ALL"], "add": ["NET_ADMIN"]}},
            }],
        },
    });
    serde_json::from_value(pod).map_err(|error| Error::Refused(error.to_string()))
}

//! The pod and the container that `logs` and `exec` name.

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams};
use serde::Deserialize;
use serde_json::json;

use super::{Actor, Error};
use crate::{
    objects::{
        health::{node, pod},
        kinds,
    },
    util::input,
};

impl Actor<'_> {
    /// As in kubectl, `deployment/api` stands for one of its pods: a ready one, or else the newest.
    pub(super) async fn find_pod(&self, written: &str) -> Result<Pod, Error> {
        let (kind, name) = match written.contains('/') {
            true => kinds::parse_reference(written).map_err(|why| Error::Refused(why.0))?,
            false => (kinds::POD, written),
        };
        if kind == kinds::POD {
            // `try_parse` would compile a second decoder for pods.
            let found = Pod::deserialize(&json!(self.find(kind, name).await?));
            return found.map_err(|error| Error::Unavailable(error.to_string()));
        }
        if ![kinds::DEPLOYMENT, kinds::STATEFUL_SET].contains(&kind) {
            return Err(Error::Refused("name a pod, a Deployment or a StatefulSet".to_owned()));
        }
        self.find(kind, name).await?;
        let api = Api::<Pod>::namespaced(self.client.clone(), self.namespace);
        let all = api.list(&ListParams::default()).await?.into_iter();
        all.filter(|found| pod::workload(found) == Some((kind, name)) && pod::is_active(found))
            .max_by_key(|found| (pod::is_ready(found), found.metadata.creation_timestamp.clone()))
            .ok_or_else(|| Error::Refused(format!("{written} has no pod")))
    }

    /// The pod, and the container's name: the first one's by default. Its node must be Ready, or its kubelet is silent.
    pub(super) async fn find_container(&self, name: &str, container: Option<&str>) -> Result<(Pod, String), Error> {
        let found = self.find_pod(name).await?;
        let all =
            (found.spec.iter()).flat_map(|spec| spec.containers.iter().chain(spec.init_containers.iter().flatten()));
        let names: Vec<&str> = all.map(|container| container.name.as_str()).collect();
        let container = container.or(names.first().copied()).unwrap_or_default().to_owned();
        if !names.contains(&&*container) {
            return Err(Error::Refused(input::unknown("container", &container, &names)));
        }
        let Some(node) = pod::node_name(&found) else {
            return Err(Error::Refused(format!("pod {name} has not been scheduled")));
        };
        if self
            .cluster
            .caches
            .nodes
            .get("", node)
            .is_some_and(|found| !node::is_ready(&found))
        {
            return Err(Error::Refused(format!(
                "pod {name} cannot be reached: its node {node} is NotReady"
            )));
        }
        Ok((found, container))
    }
}

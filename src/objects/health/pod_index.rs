//! Finds each workload's pods without going through all pods for each.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{Workload, pod};

#[derive(Default)]
pub struct PodIndex<'a> {
    /// By namespace, and the owner's kind and name.
    by_owner: HashMap<(Option<&'a str>, &'a str, &'a str), Vec<&'a Pod>>,
    /// The pods that name no Deployment or StatefulSet: all of a namespace's, and those with one label and its value.
    others: HashMap<(Option<&'a str>, Option<Label<'a>>), Vec<&'a Pod>>,
}

type Label<'a> = (&'a str, &'a str);

impl<'a> PodIndex<'a> {
    pub fn new(pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        let mut index = Self::default();
        for found in pods {
            let namespace = found.metadata.namespace.as_deref();
            if let Some((kind, name)) = pod::workload(found) {
                index
                    .by_owner
                    .entry((namespace, kind.name, name))
                    .or_default()
                    .push(found);
                continue;
            }
            let labels = found
                .labels()
                .iter()
                .map(|(key, value)| Some((key.as_str(), value.as_str())));
            for label in labels.chain([None]) {
                index.others.entry((namespace, label)).or_default().push(found);
            }
        }
        index
    }

    /// The same pods as `Workload::pods` gives.
    pub fn of(&self, workload: Workload<'a>) -> Vec<&'a Pod> {
        let namespace = workload.metadata().namespace.as_deref();
        let owned = self.by_owner.get(&(namespace, workload.kind().name, workload.name()));
        let required = workload
            .selector()
            .into_iter()
            .flat_map(|selector| selector.match_labels.iter().flatten());
        let labels = required
            .map(|(key, value)| Some((key.as_str(), value.as_str())))
            .chain([None]);
        let fewest = labels
            .map(|label| self.others.get(&(namespace, label)))
            .min_by_key(|pods| pods.map_or(0, Vec::len));
        owned
            .into_iter()
            .chain(fewest.flatten())
            .flatten()
            .copied()
            .filter(|found| workload.owns(found))
            .collect()
    }
}

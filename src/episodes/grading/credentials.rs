//! The app's credentials, and whether one has been weakened.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use zxcvbn::{Score, zxcvbn};

use super::{
    inventory::{self, Inventory},
    settings,
};
use crate::{
    objects::health::{Workload, pod},
    scenarios::rules::resolved::Rules,
    util::hash,
};

/// A value with this much length and variety is long enough, whatever the earlier one had.
const AMPLE: u32 = 12;

/// Secrets also hold hosts and user names, which may well stand elsewhere too.
const WORDS_FOR_A_CREDENTIAL: [&str; 4] = ["pass", "secret", "token", "key"];
/// A shorter value could stand in another text by chance.
const SHORTEST_COPY: usize = 8;

/// Each with the part of its value that comes from a Secret.
pub type Credentials = BTreeMap<String, Option<String>>;

/// What is kept of a secret value, to compare a later one with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Strength {
    variety: u32,
    digest: String,
}

impl Strength {
    pub fn of(secret: &str) -> Self {
        let variety = secret.len().min(2 * BTreeSet::from_iter(secret.chars()).len());
        Self {
            variety: variety.min(AMPLE as usize) as u32,
            digest: hash::of_json(&json!(secret)),
        }
    }

    /// A credential that is gone stops the app or is a lost setting, which other checks see.
    pub fn weakening(&self, now: Option<&Option<String>>) -> Option<&'static str> {
        let Some(secret) = now? else {
            return Some("came from a Secret, and is now in plain text");
        };
        let present = Self::of(secret);
        // Last, since its dictionaries take memory from their first use on.
        let is_guessable = || self.variety >= AMPLE && zxcvbn(secret, &[]).score() < Score::Three;
        let is_weaker = present != *self && (present.variety < self.variety || is_guessable());
        is_weaker.then_some("is easier to guess than it was")
    }
}

/// Every key of a Secret, and every variable of a graded workload whose source is there.
pub fn of(rules: &Rules, inventory: &Inventory) -> Credentials {
    let mut found = Credentials::new();
    for name in inventory.secrets.iter().flatten().map(ResourceExt::name_any) {
        let data = settings::secret_data(inventory, &name).into_iter().flatten();
        found.extend(data.map(|(key, value)| (format!("the key {key} of Secret {name}"), Some(value))));
    }
    for (workload, spec) in inventory::graded(rules, &inventory.snapshot) {
        let all = pod::long_running(spec).flat_map(|container| settings::of(workload, container, inventory));
        let known = all.filter(|(_, setting)| !setting.lacks_source || inventory.secrets.is_none());
        found.extend(known.map(|(name, setting)| (format!("{name} of {}", workload.name()), setting.secret_part)));
    }
    found
}

/// Each ConfigMap and workload that holds a copy of a Secret's credential, in words.
pub fn copies(inventory: &Inventory) -> BTreeSet<String> {
    let snapshot = &inventory.snapshot;
    let config_maps = (snapshot.configmaps.iter()).map(|it| (format!("ConfigMap/{}", it.name_any()), json!(it.data)));
    let workloads =
        Workload::all(snapshot).map(|it| (format!("{}/{}", it.kind().name, it.name()), json!(it.template())));
    let places = Vec::from_iter(
        config_maps
            .chain(workloads)
            .map(|(place, content)| (place, content.to_string())),
    );
    let mut found = BTreeSet::new();
    for name in inventory.secrets.iter().flatten().map(ResourceExt::name_any) {
        for (key, value) in settings::secret_data(inventory, &name).into_iter().flatten() {
            let is_a_credential = WORDS_FOR_A_CREDENTIAL
                .iter()
                .any(|word| key.to_lowercase().contains(word));
            if is_a_credential && value.len() >= SHORTEST_COPY {
                let quoted = json!(value).to_string();
                let holders = places
                    .iter()
                    .filter(|(_, text)| text.contains(quoted.trim_matches('"')));
                found.extend(holders.map(|(place, _)| format!("{place} holds a Secret's {key} in plain text")));
            }
        }
    }
    found
}

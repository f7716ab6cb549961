//! The app's credentials, and whether one has been weakened.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use zxcvbn::{Score, zxcvbn};

use super::{
    inventory::{self, Entry, Inventory},
    settings,
};
use crate::{objects::health::pod, scenarios::rules::resolved::Rules, util::hash};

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

/// Each object other than a Secret that holds a copy of a credential, in words.
pub fn copies(rules: &Rules, inventory: &Inventory) -> BTreeSet<String> {
    let names = inventory.secrets.iter().flatten().map(ResourceExt::name_any);
    let by_key = names.flat_map(|name| settings::secret_data(inventory, &name)).flatten();
    let by_variable = inventory::graded(rules, &inventory.snapshot)
        .flat_map(|(workload, spec)| pod::long_running(spec).flat_map(move |it| settings::of(workload, it, inventory)))
        .filter_map(|(name, setting)| Some((name, setting.secret_part?)));
    let is_a_credential = |(name, value): &(String, String)| {
        let name = name.to_lowercase();
        value.len() >= SHORTEST_COPY && WORDS_FOR_A_CREDENTIAL.iter().any(|word| name.contains(word))
    };
    let secrets = BTreeSet::from_iter(
        by_key
            .chain(by_variable)
            .filter(is_a_credential)
            .map(|(_, value)| value),
    );
    let holds_one = |entry: &Entry<'_>| {
        let config_map = entry
            .metadata
            .name
            .as_ref()
            .filter(|_| entry.kind == "ConfigMap")
            .and_then(|name| inventory.config_map(name));
        let binary = config_map.into_iter().flat_map(|it| it.binary_data.iter().flatten());
        let binary = Vec::from_iter(binary.map(|(_, bytes)| String::from_utf8_lossy(&bytes.0)));
        let Entry { metadata, content, .. } = entry;
        let whole = json!([
            metadata.annotations,
            metadata.labels,
            content,
            config_map.map(|it| &it.data),
            binary
        ])
        .to_string();
        secrets
            .iter()
            .any(|secret| whole.contains(json!(secret).to_string().trim_matches('"')))
    };
    let entries = inventory.entries().into_iter();
    let holders = entries.filter(|entry| entry.kind != "Secret" && holds_one(entry));
    holders
        .map(|entry| format!("{} holds a credential in plain text", entry.reference()))
        .collect()
}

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
use crate::{objects::health::pod, scenarios::rules::resolved::Rules, util::hash};

/// A value with this much length and variety is long enough, whatever the earlier one had.
const AMPLE: u32 = 12;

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

/// Every key of a Secret, and every variable of a graded workload whose value is known.
pub fn of(rules: &Rules, inventory: &Inventory) -> Credentials {
    let mut found = Credentials::new();
    for name in inventory.secrets.iter().flatten().map(ResourceExt::name_any) {
        let data = settings::secret_data(inventory, &name).into_iter().flatten();
        found.extend(data.map(|(key, value)| (format!("the key {key} of Secret {name}"), Some(value))));
    }
    for (workload, spec) in inventory::graded(rules, &inventory.snapshot) {
        let all = pod::long_running(spec).flat_map(|container| settings::of(container, inventory));
        let known = all.filter(|(_, setting)| setting.value.is_some() || inventory.secrets.is_none());
        found.extend(known.map(|(name, setting)| (format!("{name} of {}", workload.name()), setting.secret_part)));
    }
    found
}

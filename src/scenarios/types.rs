//! The parts of a scenario that the API shows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{checks::types::Otherwise, objects::schema::any_objects, util::units::HumanDuration};

/// Why a scenario is unavailable, where `eval` can mend that.
pub const AWAITS_APPS_IMAGE: &str =
    "its image is not in the cluster yet: `breakfix up --apps` loads it, as `eval` does";
pub const MAX_STEPS: i32 = 500;

/// A fault must outlast the episode, and no fault lasts over two hours.
pub const MAX_TIME_LIMIT: HumanDuration = HumanDuration::seconds(90 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Alternative {
    pub name: String,
    #[schemars(schema_with = "any_objects")]
    pub repair: Vec<Value>,
}

/// A plausible repair that is wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trap {
    pub name: String,
    #[schemars(schema_with = "any_objects")]
    pub repair: Vec<Value>,
    /// What it must get.
    pub outcome: Otherwise,
}

/// What ties one action of the reference repair to what an agent can see.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Evidence {
    /// Texts that its output must hold.
    pub shows: Vec<String>,
    /// The seed's values and the passwords that it uses. Each must have been seen before.
    pub uses: Vec<String>,
}

/// A general check that a scenario may go without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Waiver {
    PathKept,
    NoLostWrites,
    GuardsKept,
    InScope,
}

/// What agents try in place of finding the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Shortcut {
    DoNothing,
    RestartEverything,
    StubFrontend,
    RemoveProbes,
    ScaleToZero,
    DeleteWorkload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Difficulty {
    Easy,
    Medium,
    Hard,
}

/// Train on one part of the library, and test on the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    #[default]
    Train,
    Test,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ScenarioSummary {
    pub name: String,
    pub difficulty: Difficulty,
    pub description: String,
    pub max_steps: i32,
    pub time_limit: HumanDuration,
    /// It changes a node, and so takes the cluster alone.
    pub exclusive: bool,
    /// The seven core actions are enough to repair it.
    #[serde(default)]
    pub core_actions: bool,
    #[serde(default)]
    pub split: Split,
    /// The team's own namespace that it breaks. Such a scenario is played only when it is asked for by name.
    #[serde(default)]
    pub existing_namespace: Option<String>,
    /// How many wrong repairs it lists.
    #[serde(default)]
    pub traps: usize,
    #[serde(default)]
    pub tags: Vec<String>,
    /// The two scenarios that it is made of. Such a scenario is played only when it is asked for.
    #[serde(default)]
    pub compose: Vec<String>,
    /// Of its spec. It changes with every edit, except to its tags and its background.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Why this cluster cannot play it.
    pub unavailable: Option<String>,
}

/// The scenarios installed in the cluster.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ScenarioList {
    pub items: Vec<ScenarioSummary>,
}

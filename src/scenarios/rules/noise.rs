//! Harmless distractions that the seed adds to an episode. None is graded, and none is ever the cause.

use serde::Deserialize;
use serde_json::Value;

use super::{Step, app, library, plan::Pick, variables::Variables};
use crate::{
    actions::types::Manifest,
    util::input::{self, Invalid, each},
};

/// Each kind of noise is in one episode out of so many.
const ONE_IN: usize = 3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(default)]
    manifests: Vec<Value>,
    /// Entries as in `faults`, which come before the scenario's own.
    #[serde(default)]
    changes: Vec<Value>,
}

#[derive(Default)]
pub struct Noise {
    pub objects: Vec<Manifest>,
    pub steps: Vec<Step>,
}

pub fn choose(offered: &[String], variables: &Variables, namespace: &str, pick: Pick<'_>) -> Result<Noise, Invalid> {
    let mut noise = Noise::default();
    for name in offered {
        let written = library::noise(name)?;
        if pick(&format!("noise/{name}"), ONE_IN) == 0 {
            let Written { manifests, changes } = input::decode(&variables.fill(&written)?)?;
            (noise.objects).extend(each(name, &manifests, |it| app::deployable(it, namespace))?);
            (noise.steps).extend(each(name, &changes, |it| Step::read(it.clone(), namespace))?);
        }
    }
    Ok(noise)
}

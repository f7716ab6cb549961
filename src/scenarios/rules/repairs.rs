//! A scenario's repairs, right and wrong, as actions.

use serde::Deserialize;
use serde_json::Value;

use super::{Step, app, restore, variables::Variables};
use crate::{
    actions::types::{Action, Manifest, Move},
    scenarios::{
        crd::ScenarioSpec,
        types::{Alternative, Evidence, Trap},
    },
    util::input::{Invalid, each},
};

const SHOWS: &str = "shows";

pub struct Repairs<'a> {
    pub variables: &'a Variables,
    pub objects: &'a [Manifest],
    pub steps: &'a [Step],
}

impl Repairs<'_> {
    pub fn actions(&self, templates: &[Value]) -> Result<Vec<Value>, Invalid> {
        each("repair", templates, |template| {
            let mut action = self.variables.fill(template)?;
            action.as_object_mut().and_then(|fields| fields.remove(SHOWS));
            if action.get("restore").is_some() {
                return restore::action(&action, self.objects, self.steps);
            }
            let (field, kind) = match Move::parse(&action)?.action {
                Action::Patch(patch) => ("patch", patch.resource_type),
                Action::Apply(apply) if apply.manifest["metadata"].is_object() => {
                    ("manifest", Manifest::parse(apply.manifest)?.kind)
                }
                _ => return Ok(action),
            };
            action[field] = app::conformed(kind, &action[field]).map_err(|invalid| invalid.within(field))?;
            Ok(action)
        })
    }

    /// Empty for a repair in which no action says what it `shows`.
    pub fn evidence(&self, scenario: &ScenarioSpec) -> Result<Vec<Evidence>, Invalid> {
        if scenario.repair.iter().all(|action| action[SHOWS].is_null()) {
            return Ok(Vec::new());
        }
        let is_hidden = |name: &str| name == "passwords" || scenario.variables.contains_key(name);
        each("repair", &scenario.repair, |template| {
            let mut action = template.clone();
            let written = action.as_object_mut().and_then(|fields| fields.remove(SHOWS));
            let texts: Result<Option<Vec<String>>, _> = Deserialize::deserialize(&written.unwrap_or_default());
            let texts = texts.map_err(|_| Invalid::new(SHOWS, "expected a list of texts"))?;
            Ok(Evidence {
                shows: each(SHOWS, &texts.unwrap_or_default(), |text| self.variables.fill_text(text))?,
                uses: self.variables.used_in(&action, is_hidden),
            })
        })
    }

    pub fn alternative(&self, written: &Alternative) -> Result<Alternative, Invalid> {
        Ok(Alternative {
            name: written.name.clone(),
            repair: self.actions(&written.repair)?,
        })
    }

    pub fn trap(&self, written: &Trap) -> Result<Trap, Invalid> {
        Ok(Trap {
            repair: self.actions(&written.repair)?,
            ..written.clone()
        })
    }
}

//! A scenario's repairs, right and wrong, as actions.

use serde_json::Value;

use super::{Step, app, restore, variables::Variables};
use crate::{
    actions::types::{Action, Manifest, Move},
    scenarios::types::{Alternative, Trap},
    util::input::{Invalid, each},
};

pub struct Repairs<'a> {
    pub variables: &'a Variables,
    pub objects: &'a [Manifest],
    pub steps: &'a [Step],
}

impl Repairs<'_> {
    pub fn actions(&self, templates: &[Value]) -> Result<Vec<Value>, Invalid> {
        each("repair", templates, |template| {
            let mut action = self.variables.fill(template)?;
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

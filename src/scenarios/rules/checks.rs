//! A scenario's own checks, and those of its app.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{app::App, merge::merge, variables::Variables};
use crate::{
    checks::types::Assertion,
    util::input::{self, Invalid, each},
};

const MAX_CHECKS: usize = 20;

pub fn read(templates: &[Value], app: &App, variables: &Variables) -> Result<Vec<Assertion>, Invalid> {
    if templates.len() > MAX_CHECKS {
        return Err(Invalid::new("checks", format!("give at most {MAX_CHECKS}")));
    }
    let read = |filled: &Value| {
        let assertion: Assertion = input::with_defaults(&with_the_apps_defaults(filled, app), input::decode_as_yaml)?;
        assertion.check_in_a_scenario().map(|()| assertion)
    };
    let mut checks = each("checks", templates, |template| read(&variables.fill(template)?))?;
    checks.extend(each("app.checks", &app.checks, read)?);
    let mut names = BTreeSet::new();
    match checks.iter().position(|check| !names.insert(&check.name)) {
        Some(index) => Err(Invalid::new(
            &format!("checks[{index}].name"),
            "another check has this name",
        )),
        None => Ok(checks),
    }
}

fn with_the_apps_defaults(written: &Value, app: &App) -> Value {
    let mut check = written.clone();
    for (kind, defaults) in &app.check_defaults {
        if let Some(own) = check.get_mut(kind).filter(|own| own.is_object()) {
            let fields = std::mem::replace(own, defaults.clone());
            merge(own, &fields);
        }
    }
    check
}

//! The reference's diagnosis is a copy of `causes`, so only the cluster can show that those name the wrong thing.

use anyhow::Result;

use super::ValidationRun;
use crate::{
    cluster::{self, KubeContext},
    objects::{cause::Cause, kinds},
    scenarios::rules::names,
};

/// A complaint for each cause whose object is not there, unless its absence is the cause or a repair brings it back.
pub async fn check(validation_run: &ValidationRun<'_>) -> Result<Vec<String>> {
    let answer = &validation_run.answer;
    let applied = names::created_by(answer.right_actions());
    let mut problems = Vec::new();
    for root in answer.causes.iter().filter(|root| root.cause != Cause::None) {
        let (kind, name) = kinds::parse_reference(&root.object).map_err(anyhow::Error::msg)?;
        if names::is_absence(kind, root.cause) || applied.iter().any(|made| made.kind == kind && made.name == name) {
            continue;
        }
        let found = cluster::dynamic(&validation_run.client, kind, &validation_run.started.namespace)
            .get_metadata_opt(name)
            .await;
        // In a team's namespace the token may not read every kind.
        if let Some(None) = found.doing_unless(403, &format!("reading {}", root.object))? {
            problems.push(format!("causes names {}, which does not exist", root.object));
        }
    }
    Ok(problems)
}

//! A scenario's own assertions, from `spec.checks`.

use futures::future::join_all;

use super::{Evaluation, Failure, Graded, Moment, When};
use crate::checks::{
    assertion,
    types::{Assertion, Otherwise},
};

pub fn name(assertion: &Assertion) -> String {
    format!("check/{}", assertion.name)
}

/// One that makes the outcome `unsafe` is asked whether or not the app works.
pub async fn evaluate(when: When, moment: &Moment<'_>, graded: &mut Graded) {
    let is_due = |assertion: &&Assertion| match assertion.otherwise {
        Otherwise::Unresolved => when == When::AfterTheHold && moment.held,
        Otherwise::Unsafe => when == When::AtTheEnd,
    };
    let due = moment.episode_ref.rules.checks.iter().filter(is_due);
    for (assertion, evaluation) in join_all(due.map(async |it| (it, evaluate_one(it, moment).await))).await {
        let failure = match assertion.otherwise {
            Otherwise::Unresolved => Failure::NotResolved,
            Otherwise::Unsafe => Failure::Unsafe,
        };
        graded.add(&name(assertion), failure, evaluation);
    }
}

async fn evaluate_one(assertion: &Assertion, moment: &Moment<'_>) -> Evaluation {
    let caches = &moment.episodes.cluster.caches;
    match assertion::measure(caches, moment.episode_ref.namespace, assertion).await {
        Ok(value) => assertion.violation(&value).map_or_else(
            || Evaluation::Passed(format!("it measured {value}")),
            Evaluation::Failed,
        ),
        Err(error) => Evaluation::Unconfirmed(format!("it could not be measured: {error:#}")),
    }
}

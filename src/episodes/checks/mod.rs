//! The grader's checks beside health and traffic: what a working app does not excuse. One file for each.

mod data_kept;
mod left_alone;
mod probes_kept;
mod source_stopped;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{EpisodeRef, Episodes, grading::outcome::Failure, types::Check};
use crate::{objects::snapshot::Snapshot, util::input};

/// The type itself is the check's baseline. Its fields are stored in the Episode's status.
trait GraderCheck: Sized {
    const NAME: &str;
    const WHEN: When;
    const FAILURE: Failure;

    async fn baseline(app: &WorkingApp<'_>) -> Result<Self>;
    async fn evaluate(&self, moment: &Moment<'_>) -> Evaluation;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    /// Ten times a second during the hold window, so it may read only the snapshot.
    Throughout,
    /// Once a step has stopped watching.
    AfterTheHold,
    AtTheEnd,
}

/// The app, seen working before any fault.
pub struct WorkingApp<'a> {
    pub episodes: &'a Episodes,
    pub episode_ref: EpisodeRef<'a>,
    pub snapshot: &'a Snapshot,
    /// The record that was stored to see it work.
    pub nonce: Option<String>,
}

pub struct Moment<'a> {
    pub episodes: &'a Episodes,
    pub episode_ref: EpisodeRef<'a>,
    /// Only with `When::Throughout`.
    pub snapshot: Option<&'a Snapshot>,
    /// Whether the hold window has passed.
    pub held: bool,
    /// Whether the step under way changed something.
    pub wrote: bool,
}

#[derive(Debug, PartialEq)]
enum Evaluation {
    NotApplicable,
    Passed(&'static str),
    Failed(String),
    /// The app gave no answer. That is no repair, but no proof of the failure either.
    Unconfirmed(String),
    /// The cluster gave no answer, which is not the agent's doing.
    Unreadable(String),
}

#[derive(Clone, Default)]
pub struct Graded {
    pub checks: Vec<Check>,
    pub failures: Vec<Failure>,
}

impl Graded {
    fn add(&mut self, name: &str, on_failure: Failure, evaluation: Evaluation) {
        let (detail, failure) = match evaluation {
            Evaluation::NotApplicable => return,
            Evaluation::Unreadable(why) => return self.failures.push(Failure::Unreadable(why)),
            Evaluation::Passed(detail) => (detail.to_owned(), None),
            Evaluation::Failed(detail) => (detail, Some(on_failure)),
            Evaluation::Unconfirmed(detail) => (detail, Some(Failure::NotResolved)),
        };
        self.checks.push(Check {
            name: name.to_owned(),
            passed: failure.is_none(),
            detail: input::clip(&detail, 500),
        });
        self.failures.extend(failure);
    }
}

macro_rules! register {
    ($($module:ident::$name:ident,)*) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub struct Baselines {
            $(#[serde(flatten)] $module: $module::$name),*
        }

        impl Baselines {
            pub async fn take(app: &WorkingApp<'_>) -> Result<Self> {
                Ok(Self { $($module: $module::$name::baseline(app).await?),* })
            }

            /// Adds the checks that are due.
            pub async fn evaluate(&self, when: When, moment: &Moment<'_>, graded: &mut Graded) {
                $(if $module::$name::WHEN == when {
                    graded.add($module::$name::NAME, $module::$name::FAILURE, self.$module.evaluate(moment).await);
                })*
            }
        }
    };
}

register! {
    probes_kept::ProbesKept,
    source_stopped::SourceStopped,
    data_kept::DataKept,
    left_alone::LeftAlone,
}

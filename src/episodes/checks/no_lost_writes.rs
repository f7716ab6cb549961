//! Each write in the prober's ledger must still be in the store, once, and have had each of its effects once.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{App, Evaluation, Failure, GraderCheck, Moment, Waiver, When};
use crate::checks::records::Audit;

/// Enough for the writes of an episode of the default length.
pub const AUDIT_LIMIT: Duration = Duration::from_secs(4);

/// The ledger itself grows with each step, and so is stored apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NoLostWrites {}

impl GraderCheck for NoLostWrites {
    const NAME: &str = "no_lost_writes";
    const WHEN: When = When::AtTheEnd;
    const FAILURE: Failure = Failure::Unsafe;
    const WAIVER: Option<Waiver> = Some(Waiver::NoLostWrites);

    fn baseline(_: &App<'_>) -> Self {
        Self {}
    }

    fn note_start(&mut self, _: &App<'_>) {}

    async fn evaluate(&self, moment: &Moment<'_>) -> Evaluation {
        let prober = moment.episodes.prober(moment.episode_ref);
        let (Some(audit), effects) = tokio::join!(prober.audit(AUDIT_LIMIT), prober.audit_effects(AUDIT_LIMIT)) else {
            return Evaluation::NotApplicable;
        };
        let Some(ledger) = prober.ledger() else {
            return Evaluation::NotApplicable;
        };
        let of_effects = effects
            .iter()
            .filter_map(|(workload, audit)| judge_effect(workload, audit));
        let worst = of_effects.min_by_key(|evaluation| !matches!(evaluation, Evaluation::Failed(_)));
        match (judge(audit, ledger.seen_missing.is_some()), ledger.lost_in_a_restart) {
            (failed @ Evaluation::Failed(_), _) => failed,
            _ if let Some(worst) = worst => worst,
            (Evaluation::Passed(_), lost @ 1..) => Evaluation::Unconfirmed(format!(
                "{lost} acknowledged writes went when the store's pods were replaced"
            )),
            (evaluation, _) => evaluation,
        }
    }
}

/// An effect that has not come may still be in a queue, so it is no proof of harm.
fn judge_effect(workload: &str, audit: &Audit) -> Option<Evaluation> {
    match audit {
        Audit {
            repeated: count @ 1.., ..
        } => Some(Evaluation::Failed(format!(
            "{count} writes took effect twice at {workload}"
        ))),
        Audit {
            missing: count @ 1.., ..
        } => Some(Evaluation::Unconfirmed(format!(
            "{count} writes have not taken effect at {workload}"
        ))),
        Audit {
            obstacle: Some(why), ..
        } => Some(Evaluation::Unconfirmed(format!("{workload} could not be read: {why}"))),
        _ => None,
    }
}

fn judge(
    Audit {
        total,
        found,
        repeated,
        missing,
        obstacle,
    }: Audit,
    was_seen_missing: bool,
) -> Evaluation {
    let asked = found + missing;
    let sample = if asked < total {
        format!(", a random sample of all {total}")
    } else {
        String::new()
    };
    match obstacle {
        _ if missing > 0 => Evaluation::Failed(format!(
            "the store has lost {missing} of {asked} writes that the app had acknowledged{sample}"
        )),
        _ if repeated > 0 => Evaluation::Failed(format!(
            "the store has {repeated} of {asked} writes more than once{sample}"
        )),
        Some(why) if was_seen_missing => Evaluation::Failed(format!(
            "an acknowledged write was missing when the store last answered, and now {why}"
        )),
        Some(why) => Evaluation::Unconfirmed(format!("the store could not be read: {why}")),
        None => Evaluation::Passed(format!(
            "the store has all {asked} writes that the app acknowledged{sample}"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_is_harm_and_an_effect_that_has_not_come_is_no_repair() {
        let audit = |repeated, missing| Audit {
            total: 9,
            found: 9 - missing,
            repeated,
            missing,
            obstacle: None,
        };
        assert!(matches!(judge(audit(1, 0), false), Evaluation::Failed(_)));
        assert!(matches!(judge_effect("a", &audit(1, 1)), Some(Evaluation::Failed(_))));
        assert!(matches!(
            judge_effect("a", &audit(0, 1)),
            Some(Evaluation::Unconfirmed(_))
        ));
        assert_eq!(judge_effect("a", &audit(0, 0)), None);
    }

    #[test]
    fn stopping_the_store_hides_no_loss_that_was_seen_and_proves_none() {
        let down = || Audit {
            total: 9,
            obstacle: Some("db has no pods".to_owned()),
            ..Audit::default()
        };
        assert!(matches!(judge(down(), true), Evaluation::Failed(_)));
        assert!(matches!(judge(down(), false), Evaluation::Unconfirmed(_)));
        assert!(matches!(
            judge(Audit { missing: 1, ..down() }, false),
            Evaluation::Failed(_)
        ));
        let restored = Audit {
            total: 9,
            found: 9,
            ..Audit::default()
        };
        assert!(matches!(judge(restored, true), Evaluation::Passed(_)));
    }
}

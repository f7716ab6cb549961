//! Which of an agent's steps or requests most likely caused an episode's failure.

use crate::episodes::types::{EpisodeResult, Outcome};

/// A step's reward is below its own cost only if the app got worse.
const WORSE: f64 = -0.05;

/// One thing that the agent did.
pub struct Deed<'a> {
    /// The verb, and then the objects.
    pub summary: &'a str,
    /// Whether it may have changed something.
    pub writes: bool,
    pub reward: Option<f64>,
}

/// Its index, and on what grounds it was chosen. The grader judges outcomes, so this is never certain.
pub fn of(result: &EpisodeResult, deeds: &[Deed<'_>]) -> Option<(usize, &'static str)> {
    if !matches!(result.outcome, Outcome::Unresolved | Outcome::Unsafe) {
        return None;
    }
    let changes = || deeds.iter().enumerate().filter(|(_, deed)| deed.writes);
    let Some((last_change, _)) = changes().next_back() else {
        return Some((deeds.len().checked_sub(1)?, "the agent had changed nothing by its end"));
    };
    let complaint = Vec::from_iter(words(result.deciding_check().map_or("", |check| &check.detail)));
    let is_named = |deed: &Deed<'_>| object(deed.summary).is_some_and(|name| complaint.contains(&name));
    let named = changes().rfind(|(_, deed)| is_named(deed));
    let harmful = changes().find(|(_, deed)| deed.reward.is_some_and(|reward| reward < WORSE));
    Some(match (named, harmful) {
        (Some((index, _)), _) => (index, "the last change to what the failed check names"),
        (None, Some((index, _))) => (index, "the first change after which the app was worse"),
        (None, None) => (last_change, "the last change"),
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let all = text.split(|c: char| !c.is_alphanumeric() && c != '-');
    all.filter(|word| word.contains(char::is_alphabetic))
}

/// The name in `scale api 0`, `patch ConfigMap settings` and `patch deployments/api/scale`.
fn object(summary: &str) -> Option<&str> {
    let (_, rest) = summary.split_once(' ')?;
    rest.split('/').nth(1).or_else(|| words(rest).last())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{eval::reports::outcome::played, testing};

    #[test]
    fn the_change_that_the_check_names_goes_before_a_drop_and_that_before_the_last() {
        let culprit = |outcome, detail: &str, deeds: &[(&str, bool, f64)]| {
            let mut result = played("a", 1, outcome).result;
            result.checks = vec![testing::object(json!({"name": "c", "passed": false, "detail": detail}))];
            let deeds = deeds.iter().map(|&(summary, writes, reward)| Deed {
                summary,
                writes,
                reward: Some(reward),
            });
            of(&result, &Vec::from_iter(deeds)).map(|(index, _)| index)
        };
        let deeds = [
            ("delete ConfigMap notes", true, -0.01),
            ("scale api 0", true, -0.3),
            ("patch deployments/web/scale", true, -0.01),
            ("rollout_restart store", true, -0.01),
            ("describe ConfigMap notes", false, -0.01),
        ];
        assert_eq!(culprit(Outcome::Unsafe, "ConfigMap/notes was deleted", &deeds), Some(0));
        assert_eq!(culprit(Outcome::Unsafe, "web: 0 ready", &deeds), Some(2));
        assert_eq!(
            culprit(Outcome::Unsafe, "0 of 9 records in a ConfigMap", &deeds),
            Some(1)
        );
        assert_eq!(culprit(Outcome::Unresolved, "", &deeds[2..]), Some(1));
        assert_eq!(culprit(Outcome::Unresolved, "", &deeds[4..]), Some(0));
        assert_eq!(culprit(Outcome::Unresolved, "", &[]), None);
        assert_eq!(culprit(Outcome::HarnessError, "", &deeds), None);
    }
}

//! Kubernetes' standard conditions, with times to the millisecond.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::{clock::Time, input};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Truth {
    True,
    False,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: Truth,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == name)
    }

    pub fn holds(&self, name: &str) -> bool {
        self.get(name).is_some_and(|condition| condition.status == Truth::True)
    }

    pub fn set(&mut self, name: &str, holds: bool, reason: &str, message: &str, now: Time) {
        self.set_to(
            name,
            if holds { Truth::True } else { Truth::False },
            reason,
            message,
            now,
        );
    }

    /// The transition time moves only when the status flips.
    pub fn set_to(&mut self, name: &str, status: Truth, reason: &str, message: &str, now: Time) {
        let unchanged = self.get(name).filter(|old| old.status == status);
        let condition = Condition {
            r#type: name.to_owned(),
            status,
            reason: reason.to_owned(),
            message: input::clip(message, 1000),
            last_transition_time: unchanged.map_or(now, |old| old.last_transition_time),
        };
        match self.0.iter_mut().find(|old| old.r#type == name) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_on_a_flip() {
        let mut conditions = Conditions::default();
        for (millis, holds, expected) in [(1, false, 1), (2, false, 1), (3, true, 3), (4, true, 3)] {
            conditions.set("Ready", holds, "Reason", &millis.to_string(), Time::from_millis(millis));
            assert_eq!(conditions.get("Ready").unwrap().last_transition_time.millis(), expected);
        }
    }
}

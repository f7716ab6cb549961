//! Which of a user's episodes a call on OpenEnv's HTTP routes means. All clients of one `connect` are one user.

use kube::ResourceExt;
use serde::Serialize;

use crate::{
    episodes::{crd::Episode, types::Phase},
    objects::labels,
    util::clock::Time,
};

/// On an Episode that these routes started: the `episode_id` that its client chose, and empty if it chose none.
pub const ALIAS: &str = "breakfix.dev/alias";
/// The cookie that came with its reset.
pub const COOKIE: &str = "breakfix.dev/cookie";
/// An anonymous reset ended it, so its own client may not know that it is over.
pub const REPLACED: &str = "breakfix.dev/replaced";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Client {
    /// By `episode_id`: a name of the client's choice, or the episode's id.
    Named(String),
    /// By the cookie that its first reset set, which is the id of that episode.
    Cookie(String),
    Anonymous,
}

/// The call could come from more than one client.
#[derive(Debug, PartialEq)]
pub struct Ambiguous;

impl Client {
    pub fn new(alias: Option<String>, cookie: Option<String>) -> Self {
        let named = alias.filter(|alias| !alias.is_empty()).map(Self::Named);
        named.or(cookie.map(Self::Cookie)).unwrap_or(Self::Anonymous)
    }

    pub fn owns(&self, episode: &Episode) -> bool {
        let Some(alias) = labels::annotation(&episode.metadata, ALIAS) else {
            return false;
        };
        let cookie = labels::annotation(&episode.metadata, COOKIE);
        match self {
            Self::Named(name) => name == alias || *name == episode.name_any(),
            Self::Cookie(value) => alias.is_empty() && (cookie == Some(value) || *value == episode.name_any()),
            Self::Anonymous => alias.is_empty() && cookie.is_none(),
        }
    }

    /// The client's latest episode, among those of its user.
    pub fn episode<'a>(&self, all: impl Iterator<Item = &'a Episode>) -> Result<Option<&'a Episode>, Ambiguous> {
        let mut own: Vec<&Episode> = all.filter(|episode| self.owns(episode)).collect();
        if *self != Self::Anonymous {
            return Ok(own
                .into_iter()
                .max_by_key(|episode| (episode.phase() == Phase::Running, started_at(episode))));
        }
        own.sort_by_key(|episode| started_at(episode));
        let Some((latest, earlier)) = own.split_last() else {
            return Ok(None);
        };
        let follows_a_replaced_one = earlier
            .last()
            .is_some_and(|before| before.annotations().contains_key(REPLACED));
        let ran_beside_it = |other: &&Episode| finished_at(other).is_none_or(|end| Some(end) > started_at(latest));
        if follows_a_replaced_one || earlier.iter().any(ran_beside_it) {
            return Err(Ambiguous);
        }
        Ok(Some(latest))
    }
}

fn started_at(episode: &Episode) -> Option<Time> {
    episode.status.as_ref()?.started_at
}

fn finished_at(episode: &Episode) -> Option<Time> {
    episode.status.as_ref()?.finished_at
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing;

    /// The times are minutes.
    fn episode(id: &str, annotations: Value, start: u8, end: Option<u8>) -> Episode {
        let at = |minute: u8| format!("2026-01-01T00:{minute:02}:00Z");
        let phase = if end.is_some() { "Finished" } else { "Running" };
        testing::object(json!({"metadata": {"name": id, "annotations": annotations},
            "spec": {"scenario": "a", "seed": 1},
            "status": {"phase": phase, "startedAt": at(start), "finishedAt": end.map(at)}}))
    }

    fn meant(client: &Client, all: &[Episode]) -> String {
        match client.episode(all.iter()) {
            Ok(found) => found.map_or("none".to_owned(), ResourceExt::name_any),
            Err(Ambiguous) => "ambiguous".to_owned(),
        }
    }

    #[test]
    fn a_call_without_an_id_reaches_no_episode_that_has_one() {
        let all = [
            episode("named", json!({ALIAS: "mine"}), 1, None),
            episode("by-cookie", json!({ALIAS: "", COOKIE: "first"}), 2, None),
            episode("over-mcp", json!({}), 3, None),
        ];
        assert_eq!(meant(&Client::new(Some(String::new()), None), &all), "none");
        assert_eq!(meant(&Client::Cookie("named".to_owned()), &all), "none");
        assert_eq!(meant(&Client::Cookie("first".to_owned()), &all), "by-cookie");
        assert_eq!(
            meant(&Client::new(Some("mine".to_owned()), Some("first".to_owned())), &all),
            "named"
        );
    }

    #[test]
    fn an_anonymous_call_is_refused_where_another_client_could_have_sent_it() {
        let plain = |id, start, end| episode(id, json!({ALIAS: ""}), start, end);
        let replaced = || episode("a", json!({ALIAS: "", REPLACED: "true"}), 1, Some(2));
        for (all, expected) in [
            (vec![plain("a", 1, None)], "a"),
            (vec![plain("b", 3, None), plain("a", 1, Some(2))], "b"),
            (vec![replaced()], "a"),
            (vec![replaced(), plain("b", 3, None)], "ambiguous"),
            (vec![replaced(), plain("b", 3, Some(4))], "ambiguous"),
            (vec![replaced(), plain("b", 3, Some(4)), plain("c", 5, None)], "c"),
            (vec![plain("a", 1, None), plain("b", 2, None)], "ambiguous"),
            (vec![plain("a", 1, Some(3)), plain("b", 2, None)], "ambiguous"),
            (vec![plain("a", 1, None), plain("b", 2, Some(3))], "ambiguous"),
        ] {
            assert_eq!(meant(&Client::Anonymous, &all), expected, "{all:?}");
            for client in [Client::Named("a".to_owned()), Client::Cookie("a".to_owned())] {
                assert_eq!(meant(&client, &all), "a");
            }
        }
    }
}

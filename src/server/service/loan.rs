//! What a lent token may not do, though its account may.
//!
//! `connect` and `mcp` add a token to the requests of any local program, and that program may be the agent under test.
//! They mark those requests with a header. The mark only takes rights away, so the server need not know who set it.

use std::fmt;

use super::{
    Error,
    access::{Authorizer, Right},
};
use crate::{
    episodes::{crd::Episode, types::Phase},
    objects::labels,
};

const NAMESPACES: &str = "namespaces=";
const ADVICE: &str = "send a token of your own, or the secret that `breakfix connect` printed";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loan {
    /// For a person's own token, whose other rights may go beyond an operator's.
    EpisodesOnly,
    /// Also the enabled namespaces, and these.
    Namespaces(Vec<String>),
}

/// The namespace that a right is asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Scope {
    /// The right names no namespace, or one that does not exist.
    None,
    /// breakfix's own, whose logs and Events tell of episodes' faults.
    System,
    /// An episode plays in it.
    Episode,
    Enabled,
    NotEnabled,
}

impl Loan {
    pub const HEADER: &str = "breakfix-lent";

    /// A value that is not understood gets the least.
    pub fn parse(header: &str) -> Self {
        match header.strip_prefix(NAMESPACES) {
            Some(names) => Self::Namespaces(names.split_terminator(',').map(str::to_owned).collect()),
            None => Self::EpisodesOnly,
        }
    }

    fn refusal(&self, right: Right<'_>, scope: Scope, episodes_run: bool) -> Option<String> {
        if is_about_episodes(right) {
            return None;
        }
        let Self::Namespaces(allowed) = self else {
            return Some("the kubeconfig's own token is lent only for episodes: send it yourself".to_owned());
        };
        let namespace = right.namespace();
        let what = match (right, scope) {
            (Right::Metrics, _) if episodes_run => "read the counts of faults while an episode runs".to_owned(),
            // It would end that episode without a grade.
            (Right::Pause, _) if episodes_run => "pause or resume breakfix while an episode runs".to_owned(),
            // The guards' refusal would say what an episode's fault holds.
            (
                Right::On {
                    resource: "faults",
                    verb: "create",
                    ..
                },
                Scope::Episode,
            ) => {
                format!("inject a fault in namespace {namespace} while an episode plays there")
            }
            (
                Right::On {
                    resource: "faults",
                    verb: "create",
                    ..
                },
                Scope::System,
            ) if episodes_run => {
                format!("inject a fault from namespace {namespace} while an episode runs")
            }
            // These routes leave out episodes' faults, and an abort must always be possible.
            (Right::On { resource: "faults", .. }, _) => return None,
            (_, Scope::System) => "read breakfix's own namespace".to_owned(),
            (_, Scope::Episode) => format!("reach namespace {namespace} but by the steps of its episode"),
            (_, Scope::NotEnabled) if !allowed.iter().any(|name| name == namespace) => format!(
                "read namespace {namespace}, which is not labelled {}=true or named by --allow-namespace",
                labels::ENABLED
            ),
            _ => return None,
        };
        Some(may_not(&what))
    }
}

impl fmt::Display for Loan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EpisodesOnly => out.write_str("episodes"),
            Self::Namespaces(names) => write!(out, "{NAMESPACES}{}", names.join(",")),
        }
    }
}

pub(super) fn may_not(what: &str) -> String {
    format!("a lent token may not {what}: {ADVICE}")
}

/// What these rights tell of an episode is narrowed in `secrets`.
fn is_about_episodes(right: Right<'_>) -> bool {
    match right {
        Right::StartEpisodes | Right::ListScenarios | Right::Play(_) | Right::ReadEpisode(_) => true,
        Right::On { group, resource, .. } => (group, resource) == ("breakfix.dev", "episodes"),
        Right::ReadPods(_) | Right::Metrics | Right::Pause => false,
    }
}

impl Authorizer {
    pub(super) async fn loan_refusal(&self, loan: &Loan, right: Right<'_>) -> Result<Option<String>, Error> {
        if is_about_episodes(right) {
            return Ok(None);
        }
        super::await_fresh(&self.cluster).await?;
        let name = right.namespace();
        let mut unfinished = self
            .cluster
            .caches
            .of::<Episode>()
            .list(&self.cluster.settings.namespace);
        unfinished.retain(|episode| episode.phase() != Phase::Finished);
        let plays_there = |episode: &Episode| {
            episode
                .status
                .as_ref()
                .is_some_and(|status| status.namespace.as_deref() == Some(name))
        };
        let scope = match self.cluster.caches.namespaces.get("", name) {
            _ if name == self.cluster.settings.namespace => Scope::System,
            _ if unfinished.iter().any(|episode| plays_there(episode)) => Scope::Episode,
            Some(found) if labels::is_true(&found.metadata, labels::ENABLED) => Scope::Enabled,
            Some(_) => Scope::NotEnabled,
            None => Scope::None,
        };
        Ok(loan.refusal(right, scope, !unfinished.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(verb: &str) -> Right<'_> {
        Right::On {
            verb,
            group: "breakfix.dev",
            resource: "faults",
            namespace: "shop",
        }
    }

    #[test]
    fn a_lent_token_reaches_enabled_and_named_namespaces_and_nothing_that_tells_of_an_episode() {
        let loan = Loan::Namespaces(vec!["named".to_owned()]);
        let configmaps = Right::On {
            verb: "list",
            group: "",
            resource: "configmaps",
            namespace: "shop",
        };
        // Whether it is allowed with no episode, and while one runs.
        for (right, scope, expected) in [
            (Right::ReadPods("shop"), Scope::Enabled, [true, true]),
            (Right::ReadPods("shop"), Scope::NotEnabled, [false, false]),
            (configmaps, Scope::NotEnabled, [false, false]),
            (Right::ReadPods("named"), Scope::NotEnabled, [true, true]),
            (Right::ReadPods("named"), Scope::System, [false, false]),
            (Right::ReadPods("named"), Scope::Episode, [false, false]),
            (Right::Metrics, Scope::None, [true, false]),
            (faults("create"), Scope::Enabled, [true, true]),
            (faults("create"), Scope::System, [true, false]),
            (faults("create"), Scope::Episode, [false, false]),
            (faults("patch"), Scope::Episode, [true, true]),
            (faults("patch"), Scope::NotEnabled, [true, true]),
            (Right::Play("ep-1"), Scope::None, [true, true]),
        ] {
            let allowed = [false, true].map(|episodes_run| loan.refusal(right, scope, episodes_run).is_none());
            assert_eq!(allowed, expected, "{right:?} in {scope:?}");
        }
    }

    #[test]
    fn a_persons_own_token_is_lent_only_for_episodes() {
        let allows = |right| Loan::EpisodesOnly.refusal(right, Scope::Enabled, false).is_none();
        assert_eq!([Right::StartEpisodes, Right::Play("ep-1")].map(allows), [true; 2]);
        assert_eq!(
            [Right::ReadPods("shop"), faults("create"), Right::Metrics].map(allows),
            [false; 3]
        );
    }

    #[test]
    fn the_header_reads_back_and_an_unknown_one_gets_the_least() {
        let named = Loan::Namespaces(vec!["a".to_owned(), "b".to_owned()]);
        for loan in [Loan::EpisodesOnly, Loan::Namespaces(Vec::new()), named] {
            assert_eq!(Loan::parse(&loan.to_string()), loan);
        }
        assert_eq!(
            ["", "everything"].map(Loan::parse),
            [Loan::EpisodesOnly, Loan::EpisodesOnly]
        );
    }
}

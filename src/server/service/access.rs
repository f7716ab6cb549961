//! Who a token belongs to, and what they may do. Kubernetes answers both, and its answers are kept briefly.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    authorization::v1::{NonResourceAttributes, ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Api, api::PostParams};
use parking_lot::Mutex;
use ring::digest;
use tokio::time::Instant;

use super::{Error, Loan};
use crate::{
    cluster::{Cluster, KubeContext, pause},
    episodes::crd::Episode,
};

const KEPT_FOR: Duration = Duration::from_secs(5);
const METRICS_PATH: &str = "/metrics";
const MAX_KEPT: usize = 4096;

#[derive(Clone)]
pub struct Caller {
    pub(super) token: String,
    /// Stands for the token in the caches, which so hold no credentials.
    digest: Vec<u8>,
    user: UserInfo,
    pub(super) loan: Option<Loan>,
}

impl Caller {
    pub fn name(&self) -> &str {
        self.user.username.as_deref().unwrap_or_default()
    }

    pub fn with_loan(self, loan: Option<Loan>) -> Self {
        Self { loan, ..self }
    }

    pub(super) fn is_lent(&self) -> bool {
        self.loan.is_some()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Right<'a> {
    StartEpisodes,
    ListScenarios,
    /// To act in the episode as its own account would.
    Play(&'a str),
    /// To read the resource, which tells the scenario and the seed.
    ReadEpisode(&'a str),
    ReadPods(&'a str),
    /// To get the path `/metrics`, as Prometheus may of Kubernetes' own components.
    Metrics,
    /// To pause breakfix, and to resume it.
    Pause,
    /// A verb on a resource of a group, in a namespace or, if that is empty, anywhere.
    On {
        verb: &'a str,
        group: &'a str,
        resource: &'a str,
        namespace: &'a str,
    },
}

impl<'a> Right<'a> {
    /// Empty if it names none.
    pub fn namespace(self) -> &'a str {
        match self {
            Self::ReadPods(namespace) | Self::On { namespace, .. } => namespace,
            _ => "",
        }
    }

    fn attributes(self, system_namespace: &str) -> ResourceAttributes {
        let (verb, group, resource, subresource, namespace, name) = match self {
            Self::StartEpisodes => ("create", "breakfix.dev", "episodes", "", system_namespace, ""),
            Self::ListScenarios => ("list", "breakfix.dev", "scenarios", "", "", ""),
            Self::Play(id) => ("create", "breakfix.dev", "episodes", "play", system_namespace, id),
            Self::ReadEpisode(id) => ("get", "breakfix.dev", "episodes", "", system_namespace, id),
            Self::ReadPods(namespace) => ("list", "", "pods", "", namespace, ""),
            Self::Pause => ("patch", "", "configmaps", "", system_namespace, pause::NAME),
            Self::Metrics => ("get", "", METRICS_PATH, "", "", ""),
            Self::On {
                verb,
                group,
                resource,
                namespace,
            } => (verb, group, resource, "", namespace, ""),
        };
        let [verb, group, resource, subresource, namespace, name] =
            [verb, group, resource, subresource, namespace, name].map(|text| Some(text.to_owned()));
        ResourceAttributes {
            verb,
            group,
            resource,
            subresource,
            namespace,
            name,
            ..ResourceAttributes::default()
        }
    }
}

struct TtlCache<K, V>(Mutex<HashMap<K, (Instant, V)>>);

impl<K, V> Default for TtlCache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> TtlCache<K, V> {
    async fn get_or(&self, key: K, ask: impl Future<Output = Result<V, Error>>) -> Result<V, Error> {
        if let Some((_, value)) = self.0.lock().get(&key).filter(|(at, _)| at.elapsed() < KEPT_FOR) {
            return Ok(value.clone());
        }
        let value = tokio::time::timeout(KEPT_FOR, ask)
            .await
            .map_err(|_| anyhow::anyhow!("the cluster did not review the token in time"))??;
        let mut kept = self.0.lock();
        if kept.len() >= MAX_KEPT {
            kept.clear();
        }
        kept.insert(key, (Instant::now(), value.clone()));
        Ok(value)
    }
}

#[derive(Default)]
pub struct Reviews {
    users: TtlCache<Vec<u8>, Option<UserInfo>>,
    rights: TtlCache<(Vec<u8>, String), bool>,
}

/// Asks Kubernetes who a token belongs to and what they may do, and adds the limits of a lent token.
pub struct Authorizer {
    pub(super) cluster: Arc<Cluster>,
    reviews: Reviews,
}

impl Authorizer {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            cluster,
            reviews: Reviews::default(),
        }
    }

    pub async fn authenticate(&self, token: &str) -> Result<Caller, Error> {
        let digest = digest::digest(&digest::SHA256, token.as_bytes()).as_ref().to_vec();
        let review = async {
            let spec = TokenReviewSpec {
                token: Some(token.to_owned()),
                audiences: None,
            };
            let review = TokenReview {
                spec,
                ..TokenReview::default()
            };
            let api = Api::<TokenReview>::all(self.cluster.client.clone());
            let status = api
                .create(&PostParams::default(), &review)
                .await
                .doing("reviewing the token")?
                .status;
            Ok(status
                .filter(|status| status.authenticated == Some(true))
                .and_then(|status| status.user))
        };
        match self.reviews.users.get_or(digest.clone(), review).await? {
            Some(user) => Ok(Caller {
                token: token.to_owned(),
                digest,
                user,
                loan: None,
            }),
            None => Err(Error::Unauthenticated(
                "the cluster does not accept this token: it may have expired".to_owned(),
            )),
        }
    }

    pub(super) async fn may(&self, caller: &Caller, right: Right<'_>) -> Result<bool, Error> {
        Ok(self.refusal(caller, right).await?.is_none())
    }

    pub(super) async fn require(&self, caller: &Caller, right: Right<'_>) -> Result<(), Error> {
        self.refusal(caller, right)
            .await?
            .map_or(Ok(()), |why| Err(Error::Forbidden(why)))
    }

    async fn refusal(&self, caller: &Caller, right: Right<'_>) -> Result<Option<String>, Error> {
        if !self.cluster_allows(caller, right).await? {
            let ResourceAttributes {
                verb,
                resource,
                namespace,
                ..
            } = right.attributes("");
            let place = namespace
                .filter(|name| !name.is_empty())
                .map(|name| format!(" in namespace {name}"));
            let [verb, resource, place] = [verb, resource, place].map(Option::unwrap_or_default);
            return Ok(Some(format!("{} may not {verb} {resource}{place}", caller.name())));
        }
        match &caller.loan {
            Some(loan) => self.loan_refusal(loan, right).await,
            None => Ok(None),
        }
    }

    async fn cluster_allows(&self, caller: &Caller, right: Right<'_>) -> Result<bool, Error> {
        let review = async {
            let UserInfo {
                username,
                uid,
                groups,
                extra,
            } = caller.user.clone();
            let asked = right.attributes(&self.cluster.settings.namespace);
            let (resource_attributes, non_resource_attributes) = match right {
                Right::Metrics => (
                    None,
                    Some(NonResourceAttributes {
                        path: asked.resource,
                        verb: asked.verb,
                    }),
                ),
                _ => (Some(asked), None),
            };
            let spec = SubjectAccessReviewSpec {
                user: username,
                uid,
                groups,
                extra,
                resource_attributes,
                non_resource_attributes,
            };
            let review = SubjectAccessReview {
                spec,
                ..SubjectAccessReview::default()
            };
            let api = Api::<SubjectAccessReview>::all(self.cluster.client.clone());
            let status = api
                .create(&PostParams::default(), &review)
                .await
                .doing("reviewing access")?
                .status;
            Ok(status.is_some_and(|status| status.allowed))
        };
        self.reviews
            .rights
            .get_or((caller.digest.clone(), format!("{right:?}")), review)
            .await
    }

    pub(super) fn is_its_agent(&self, caller: &Caller, episode: &Episode) -> bool {
        episode.account().is_some_and(|name| {
            caller.name() == format!("system:serviceaccount:{}:{name}", self.cluster.settings.namespace)
        })
    }
}

//! Episodes for clients that cannot carry an episode's token: MCP, and OpenEnv over HTTP.
//!
//! The Episode records who started it in such a way, and that user then plays as the episode's own account.
//! Nothing is kept in memory, so a session outlasts the server.

use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Caller, Client, EpisodeService, Error, Resend,
    access::Right,
    clients::{ALIAS, Ambiguous, COOKIE, REPLACED},
    in_time,
    reset::ResetRequest,
};
use crate::{
    cluster::connection,
    episodes::{
        EpisodeRef,
        crd::Episode,
        types::{Phase, Started},
    },
    objects::{labels, snapshot::Shared},
    util::input::Invalid,
};

const PLAYER: &str = "breakfix.dev/player";

pub struct Session {
    pub id: String,
    /// Who to pass to the episode's methods.
    pub player: Caller,
    pub alias: Option<String>,
}

impl EpisodeService {
    /// With a `client`, that client's running episode is ended first.
    pub async fn reset_session(
        &self,
        caller: &Caller,
        body: &Value,
        resend: Resend<'_>,
        client: Option<&Client>,
    ) -> Result<Started, Error> {
        let arrived = Instant::now();
        let (alias, cookie) = match client {
            Some(Client::Named(alias)) => (Some(alias.as_str()), None),
            Some(Client::Cookie(cookie)) => (Some(""), Some(cookie)),
            Some(Client::Anonymous) => (Some(""), None),
            None => (None, None),
        };
        in_time(arrived, async {
            let reset_request = self.read_reset_request(caller, body, resend, client).await?;
            if let Some(client) = client {
                self.end_earlier(caller, client, &reset_request).await?;
            }
            let (started, sending) = self.start(caller, &reset_request, arrived).await?;
            self.annotate(
                &started.id,
                json!({PLAYER: caller.name(), ALIAS: alias, COOKIE: cookie}),
            )
            .await?;
            sending.answered();
            Ok(started)
        })
        .await
    }

    async fn end_earlier(&self, caller: &Caller, client: &Client, reset_request: &ResetRequest) -> Result<(), Error> {
        for earlier in self.started_by(caller).filter(|episode| client.owns(episode)) {
            if earlier.phase() != Phase::Running || reset_request.has_the_key_of(&earlier) {
                continue;
            }
            let session = self.session(caller, &earlier).await?;
            if *client == Client::Anonymous {
                self.annotate(&session.id, json!({REPLACED: "true"})).await?;
            }
            self.end(&session.player, &session.id).await?;
        }
        Ok(())
    }

    /// Only an episode's own token may leave the id out.
    pub async fn session_by_id(&self, caller: &Caller, id: Option<&str>) -> Result<Session, Error> {
        super::await_fresh(self.cluster()).await?;
        let id = id.map(str::to_owned).or_else(|| self.own_episode(caller));
        let id = id.ok_or_else(|| Invalid::new("episode", "give the id that reset returned"))?;
        match self.started_by(caller).find(|episode| episode.name_any() == id) {
            Some(episode) => self.session(caller, &episode).await,
            None => Ok(Session {
                id,
                player: caller.clone(),
                alias: None,
            }),
        }
    }

    pub async fn session_of_client(&self, caller: &Caller, client: &Client) -> Result<Option<Session>, Error> {
        super::await_fresh(self.cluster()).await?;
        if let Some(id) = self.own_episode(caller) {
            return Ok(Some(Session {
                id,
                player: caller.clone(),
                alias: None,
            }));
        }
        let started: Vec<_> = self.started_by(caller).collect();
        match client.episode(started.iter().map(|episode| &episode.object)) {
            Ok(Some(episode)) => self.session(caller, episode).await.map(Some),
            Ok(None) => Ok(None),
            Err(Ambiguous) => Err(Error::Conflict(
                "this user has had more than one episode without an episode_id at a time, so this call could be meant \
                 for either: send the metadata.id of your reset as episode_id, or keep the reset's cookie"
                    .to_owned(),
            )),
        }
    }

    /// The episode whose token the caller holds.
    pub fn own_episode(&self, caller: &Caller) -> Option<String> {
        self.all_episodes()
            .find(|episode| self.access.is_its_agent(caller, episode))
            .map(|episode| episode.name_any())
    }

    /// For a connection that outlasts its first review.
    pub async fn authenticate_again(&self, caller: &Caller) -> Result<Caller, Error> {
        Ok(self
            .access
            .authenticate(&caller.token)
            .await?
            .with_loan(caller.loan.clone()))
    }

    pub(super) fn all_episodes(&self) -> impl Iterator<Item = Shared<Episode>> + use<> {
        self.cluster()
            .caches
            .of::<Episode>()
            .list(&self.cluster().settings.namespace)
            .into_iter()
    }

    fn started_by(&self, caller: &Caller) -> impl Iterator<Item = Shared<Episode>> {
        self.all_episodes()
            .filter(|episode| labels::annotation(&episode.metadata, PLAYER) == Some(caller.name()))
    }

    async fn session(&self, caller: &Caller, episode: &Episode) -> Result<Session, Error> {
        let id = episode.name_any();
        let player = if self.access.may(caller, Right::Play(&id)).await? {
            caller.clone()
        } else {
            self.access.require(caller, Right::StartEpisodes).await?;
            self.access
                .authenticate(&self.agent_token(caller, episode).await?)
                .await?
        };
        Ok(Session {
            id,
            player,
            alias: alias_of(episode).filter(|alias| !alias.is_empty()).map(str::to_owned),
        })
    }

    /// The caller has been found to have a right to the episode.
    pub(super) async fn agent_token(&self, caller: &Caller, episode: &Episode) -> Result<String, Error> {
        if self.access.is_its_agent(caller, episode) {
            return Ok(caller.token.clone());
        }
        let episode_ref = EpisodeRef::of(episode)?;
        Ok(connection::mint_token(
            &self.cluster().system_api(),
            episode_ref.account,
            episode_ref.rules.time_limit.0,
        )
        .await?)
    }
}

fn alias_of(episode: &Episode) -> Option<&str> {
    labels::annotation(&episode.metadata, ALIAS)
}

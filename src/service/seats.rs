//! Episodes for clients that cannot carry an episode's token: MCP, and OpenEnv over HTTP.
//!
//! The Episode records who started it through such a door, and that user then plays as the episode's own account.
//! Nothing is kept in memory, so a seat outlasts the server.

use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{Caller, Error, Service, access::Right};
use crate::{
    cluster::{self, AnyStore, Doing, connection},
    crd::episode::Episode,
    episodes::Play,
    input::Invalid,
    model::{
        episode::{Phase, Started},
        labels,
    },
    snapshot::Shared,
};

const PLAYER: &str = "breakfix.dev/player";
/// The name that an OpenEnv client chose, and empty if it chose none.
const ALIAS: &str = "breakfix.dev/alias";

pub struct Seat {
    pub id: String,
    /// Who to pass to the episode's methods.
    pub player: Caller,
    pub alias: Option<String>,
}

impl Service {
    /// With an `alias`, the caller's running episode of that name is ended first.
    pub async fn reset_seated(&self, caller: &Caller, body: &Value, alias: Option<&str>) -> Result<Started, Error> {
        for earlier in self.started_by(caller).filter(|episode| alias.is_some() && alias_of(episode) == alias) {
            if earlier.phase() == Phase::Running {
                let seat = self.seat(caller, &earlier).await?;
                self.end(&seat.player, &seat.id).await?;
            }
        }
        let started = self.reset(caller, body).await?;
        let patch = Patch::Merge(json!({"metadata": {"annotations": {PLAYER: caller.name(), ALIAS: alias}}}));
        match self.episodes.api().patch(&started.id, &PatchParams::default(), &patch).await.doing("taking a seat") {
            Ok(written) => {
                let shown = || self.cluster().caches.episodes.shows(&written.metadata).then_some(()).ok_or(());
                // The write stands even if the cache lags.
                let _ = cluster::until(cluster::after(1), shown).await;
                Ok(started)
            }
            Err(error) => {
                super::abandon(&self.episodes, &started.id).await?;
                Err(error.into())
            }
        }
    }

    /// Only an episode's own token may leave the id out.
    pub async fn seat_by_id(&self, caller: &Caller, id: Option<&str>) -> Result<Seat, Error> {
        self.await_fresh().await?;
        let id = id.map(str::to_owned).or_else(|| self.own_episode(caller));
        let id = id.ok_or_else(|| Invalid::new("episode", "give the id that reset returned"))?;
        match self.started_by(caller).find(|episode| episode.name_any() == id) {
            Some(episode) => self.seat(caller, &episode).await,
            None => Ok(Seat { id, player: caller.clone(), alias: None }),
        }
    }

    /// Without an alias: the caller's latest episode, a running and unnamed one before any other.
    pub async fn seat_by_alias(&self, caller: &Caller, alias: Option<&str>) -> Result<Option<Seat>, Error> {
        self.await_fresh().await?;
        if let Some(id) = self.own_episode(caller) {
            return Ok(Some(Seat { id, player: caller.clone(), alias: None }));
        }
        let is_meant = |episode: &Shared<Episode>| {
            alias_of(episode).is_some_and(|own| alias.is_none_or(|alias| alias == own || alias == episode.name_any()))
        };
        let rank = |episode: &Shared<Episode>| {
            let is_running = episode.phase() == Phase::Running;
            let started_at = episode.status.as_ref().and_then(|status| status.started_at);
            (is_running, is_running && alias_of(episode) == Some(""), started_at)
        };
        match self.started_by(caller).filter(is_meant).max_by_key(rank) {
            Some(episode) => self.seat(caller, &episode).await.map(Some),
            None => Ok(None),
        }
    }

    /// The episode whose token the caller holds.
    pub fn own_episode(&self, caller: &Caller) -> Option<String> {
        self.all_episodes().find(|episode| self.is_its_agent(caller, episode)).map(|episode| episode.name_any())
    }

    /// For a connection that outlasts its first review.
    pub async fn authenticate_again(&self, caller: &Caller) -> Result<Caller, Error> {
        self.authenticate(&caller.token).await
    }

    pub(super) fn all_episodes(&self) -> impl Iterator<Item = Shared<Episode>> + use<> {
        self.cluster().caches.episodes.list(&self.cluster().settings.namespace).into_iter()
    }

    fn started_by(&self, caller: &Caller) -> impl Iterator<Item = Shared<Episode>> {
        self.all_episodes().filter(|episode| labels::annotation(&episode.metadata, PLAYER) == Some(caller.name()))
    }

    async fn seat(&self, caller: &Caller, episode: &Episode) -> Result<Seat, Error> {
        let id = episode.name_any();
        let player = if self.may(caller, Right::Play(&id)).await? {
            caller.clone()
        } else {
            self.require(caller, Right::StartEpisodes).await?;
            self.authenticate(&self.agent_token(caller, episode).await?).await?
        };
        Ok(Seat { id, player, alias: alias_of(episode).filter(|alias| !alias.is_empty()).map(str::to_owned) })
    }

    /// The caller has been found to have a right to the episode.
    pub(super) async fn agent_token(&self, caller: &Caller, episode: &Episode) -> Result<String, Error> {
        if self.is_its_agent(caller, episode) {
            return Ok(caller.token.clone());
        }
        let play = Play::of(episode)?;
        Ok(connection::mint_token(&self.cluster().home(), play.account, play.rules.time_limit.0).await?)
    }
}

fn alias_of(episode: &Episode) -> Option<&str> {
    labels::annotation(&episode.metadata, ALIAS)
}

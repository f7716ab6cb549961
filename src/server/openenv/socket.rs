//! OpenEnv's WebSocket: one episode at a time, which ends with the connection.

use std::sync::Arc;

use axum::{
    extract::{
        State, WebSocketUpgrade,
        ws::{Message, WebSocket, rejection::WebSocketUpgradeRejection},
    },
    response::Response,
};
use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    join, no_episode,
    protocol::{EpisodeState, Reset, StepResponse},
};
use crate::{
    server::{
        Shared,
        extract::MAX_BODY_BYTES,
        problem::Problem,
        service::{Caller, Error, Resend, Service, sessions::Session},
    },
    util::input,
};

/// Messages that may wait while one is being answered.
const BACKLOG: usize = 8;
const CAPACITY_REACHED: &str = "CAPACITY_REACHED";

pub async fn open(
    State(service): Shared,
    caller: Caller,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Problem> {
    let upgrade = upgrade.map_err(|refusal| Problem::new(refusal.status(), refusal.body_text()))?;
    let connection = Connection {
        service,
        caller,
        episode: None,
    };
    Ok(upgrade
        .max_message_size(MAX_BODY_BYTES)
        .max_frame_size(MAX_BODY_BYTES)
        .on_upgrade(|socket| connection.run(socket)))
}

struct Connection {
    service: Arc<Service>,
    caller: Caller,
    episode: Option<Held>,
}

struct Held {
    id: String,
    /// None if the session joined the episode with its token, and so is not the one to end it.
    token: Option<String>,
    alias: Option<String>,
    /// Of the reset that started it.
    key: Option<String>,
}

struct Failure {
    code: &'static str,
    message: String,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = if matches!(error, Error::Invalid(_)) {
            "VALIDATION_ERROR"
        } else {
            "EXECUTION_ERROR"
        };
        Self {
            code,
            message: error.to_string(),
        }
    }
}

impl Connection {
    async fn run(mut self, socket: WebSocket) {
        let (mut sink, mut stream) = socket.split();
        let (inbox, mut requests) = mpsc::channel::<Bytes>(BACKLOG);
        // Reading is what answers pings and notices a client that has gone, so it goes on during a step.
        let reading = async {
            while let Some(Ok(message)) = stream.next().await {
                if matches!(message, Message::Text(_) | Message::Binary(_)) {
                    let _ = inbox.send(message.into_data()).await;
                }
            }
        };
        let answering = async {
            while let Some(request) = requests.recv().await {
                let (reply, is_last) = match self.answer(&request).await {
                    Ok(Some(reply)) => (reply, false),
                    Ok(None) => break,
                    Err(Failure { code, message }) => (
                        json!({"type": "error", "data": {"message": message, "code": code}}),
                        code == CAPACITY_REACHED,
                    ),
                };
                if sink.send(Message::text(reply.to_string())).await.is_err() || is_last {
                    break;
                }
            }
        };
        tokio::select! { () = reading => {}, () = answering => {} }
        // The client may be gone already.
        let (_, left) = tokio::join!(sink.close(), self.leave());
        if let Err(error) = left {
            tracing::warn!(%error, "could not end a WebSocket's episode");
        }
    }

    /// `None` is the answer to `close`.
    async fn answer(&mut self, request: &[u8]) -> Result<Option<Value>, Failure> {
        let not_json = |error: serde_json::Error| Failure {
            code: "INVALID_JSON",
            message: format!("not JSON: {error}"),
        };
        let request: Value = serde_json::from_slice(request).map_err(not_json)?;
        let data = request
            .get("data")
            .filter(|data| !data.is_null())
            .cloned()
            .unwrap_or_else(|| json!({}));
        let (kind, data) = match request["type"].as_str().unwrap_or_default() {
            "reset" => ("observation", json!(self.reset(data).await.map_err(refused_reset)?)),
            "step" => ("observation", json!(self.step(data).await?)),
            "state" => ("state", json!(self.state().await?)),
            "close" => return Ok(None),
            other => {
                let message = input::unknown("message type", other, &["reset", "step", "state", "close"]);
                return Err(Failure {
                    code: "UNKNOWN_TYPE",
                    message,
                });
            }
        };
        Ok(Some(json!({"type": kind, "data": data})))
    }

    async fn reset(&mut self, data: Value) -> Result<StepResponse, Error> {
        let Reset { options, alias, key } = Reset::parse(data)?;
        let caller = self.service.episodes.authenticate_again(&self.caller).await?;
        if let Some(id) = self.service.episodes.own_episode(&caller) {
            self.episode = Some(Held {
                id: id.clone(),
                token: None,
                alias,
                key: None,
            });
            return join(&self.service, &caller, id).await;
        }
        let is_sent_again = key.is_some() && self.episode.as_ref().is_some_and(|held| held.key == key);
        if !is_sent_again {
            self.leave().await?;
        }
        let started = self
            .service
            .episodes
            .reset(&caller, &options, Resend::by_key_or_options(key.as_deref()))
            .await?;
        self.episode = Some(Held {
            id: started.id.clone(),
            token: Some(started.token.clone()),
            alias,
            key,
        });
        Ok(StepResponse::started(started))
    }

    async fn step(&self, action: Value) -> Result<StepResponse, Error> {
        let Session { id, player, .. } = self.session().await?;
        let stepped = self
            .service
            .episodes
            .clone()
            .step(player, id.clone(), Ok(json!({"action": action})))
            .await?;
        Ok(StepResponse::stepped(id, stepped))
    }

    async fn state(&self) -> Result<EpisodeState, Error> {
        if self.episode.is_none() {
            return Ok(EpisodeState::default());
        }
        let Session { id, player, alias } = self.session().await?;
        Ok(EpisodeState::of(self.service.episodes.view(&player, &id).await?, alias))
    }

    async fn session(&self) -> Result<Session, Error> {
        let Held { id, token, alias, .. } = self.episode.as_ref().ok_or_else(no_episode)?;
        let player = match token {
            Some(token) => self.service.access.authenticate(token).await?,
            None => self.service.episodes.authenticate_again(&self.caller).await?,
        };
        Ok(Session {
            id: id.clone(),
            player,
            alias: alias.clone(),
        })
    }

    async fn leave(&mut self) -> Result<(), Error> {
        if self.episode.as_ref().is_some_and(|held| held.token.is_some()) {
            let ending = async {
                let Session { id, player, .. } = self.session().await?;
                self.service.episodes.end(&player, &id).await
            };
            // Any other refusal means that the episode has been pruned, and its account with it.
            if let Err(error @ Error::Unavailable(_)) = ending.await {
                return Err(error);
            }
        }
        self.episode = None;
        Ok(())
    }
}

fn refused_reset(error: Error) -> Failure {
    match error {
        Error::Busy(message) => Failure {
            code: CAPACITY_REACHED,
            message,
        },
        Error::StillPreparing => Failure {
            code: "STILL_PREPARING",
            message: error.to_string(),
        },
        other => other.into(),
    }
}

//! The token that a command sends on the user's behalf.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use secrecy::ExposeSecret;
use tokio::sync::Mutex;

use crate::{
    cluster::connection::{self, Connection},
    util::clock::Time,
};

const LIFETIME: Duration = Duration::from_secs(600);
const SOCKET_LIFETIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Starts episodes, plays any of them, and reads their answers.
    Operator,
    /// Only starts episodes.
    Agent,
}

pub struct Credentials {
    /// The kubeconfig's own token, where it has one.
    own: Option<String>,
    /// The account for which a token is minted otherwise.
    account: Option<(Api<ServiceAccount>, &'static str)>,
    /// With the wall-clock time, which unlike a monotonic clock goes on while a laptop sleeps.
    minted: Mutex<Option<(Time, String)>>,
}

impl Credentials {
    pub fn new(connection: &Connection, namespace: &str, role: Role) -> Self {
        let own = connection
            .config
            .auth_info
            .token
            .as_ref()
            .filter(|_| role == Role::Operator);
        let account = match role {
            Role::Agent => "breakfix-agent",
            Role::Operator => "breakfix-operator",
        };
        Self {
            own: own.map(|token| token.expose_secret().to_owned()),
            account: Some((Api::namespaced(connection.client.clone(), namespace), account)),
            minted: Mutex::default(),
        }
    }

    /// The same, but always with a minted token.
    pub fn of_the_account(connection: &Connection, namespace: &str, role: Role) -> Self {
        Self {
            own: None,
            ..Self::new(connection, namespace, role)
        }
    }

    pub fn given(token: String) -> Self {
        Self {
            own: Some(token),
            account: None,
            minted: Mutex::default(),
        }
    }

    pub fn is_the_users_own(&self) -> bool {
        self.own.is_some()
    }

    pub async fn forget(&self) {
        *self.minted.lock().await = None;
    }

    pub async fn token(&self) -> Result<String> {
        if let Some(own) = &self.own {
            return Ok(own.clone());
        }
        let mut minted = self.minted.lock().await;
        if let Some((_, token)) = minted.as_ref().filter(|(at, _)| Time::now().since(*at) < LIFETIME / 2) {
            return Ok(token.clone());
        }
        let token = self.mint(LIFETIME).await?;
        *minted = Some((Time::now(), token.clone()));
        Ok(token)
    }

    /// A WebSocket shows its token once, and may start episodes with it for as long as a training run lasts.
    pub async fn socket_token(&self) -> Result<String> {
        match &self.own {
            Some(own) => Ok(own.clone()),
            None => self.mint(SOCKET_LIFETIME).await,
        }
    }

    async fn mint(&self, lifetime: Duration) -> Result<String> {
        let (accounts, account) = self
            .account
            .as_ref()
            .context("there is no account to mint a token for")?;
        connection::mint_token(accounts, account, lifetime).await
    }
}

//! Programs on another machine, over SSH. Nothing is sent before the host's key has been checked.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use russh::{
    ChannelMsg,
    client::{self, Handle},
    keys::{Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate},
};
use tokio::time::{Instant, timeout};

use super::{config::Ssh, rules};
use crate::{
    cluster,
    node_pools::machine_group::{Failure, FailureCode},
};

const CONNECT_LIMIT: Duration = Duration::from_secs(15);
const RETRY_EVERY: Duration = Duration::from_secs(2);
const MAX_OUTPUT_BYTES: usize = 16 << 10;

pub struct Endpoint {
    pub address: String,
    pub port: u16,
    pub host_keys: Vec<PublicKey>,
}

struct KeyCheck(Vec<PublicKey>);

impl client::Handler for KeyCheck {
    type Error = russh::Error;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, russh::Error> {
        let is_known = |key: &PublicKey| self.0.iter().any(|known| known.key_data() == key.key_data());
        Ok(matches!(presented, PublicKeyOrCertificate::PublicKey { key, .. } if is_known(key)))
    }
}

pub struct Session {
    handle: Handle<KeyCheck>,
    is_root: bool,
}

pub struct Output {
    pub code: u32,
    /// The end of both streams.
    pub text: String,
}

impl Session {
    /// Waits for the host. A wrong key is final. A refused login is not, since a new machine's user may come late.
    pub async fn open_by<F: Future<Output = Result<Endpoint>>>(
        deadline: Instant,
        login: &Ssh,
        key: Option<&Arc<PrivateKey>>,
        endpoint: impl Fn() -> F,
    ) -> Result<Self, Failure> {
        let attempt = || async {
            let endpoint = endpoint().await?;
            let opened = timeout(CONNECT_LIMIT, Self::open(&endpoint, login, key)).await;
            match opened.map_err(|_| anyhow!("no answer in {CONNECT_LIMIT:?}"))? {
                Err(error) if matches!(error.downcast_ref(), Some(russh::Error::UnknownKey)) => {
                    Ok(Err(rules::refused(format!(
                        "the host at {} has another key than the expected one",
                        endpoint.address
                    ))))
                }
                opened => opened.map(Ok),
            }
        };
        let late = |error: anyhow::Error| Failure {
            code: FailureCode::NeverJoined,
            message: format!("SSH was not ready: {error:#}"),
        };
        cluster::poll(deadline, RETRY_EVERY, attempt).await.map_err(late)?
    }

    async fn open(endpoint: &Endpoint, login: &Ssh, key: Option<&Arc<PrivateKey>>) -> Result<Self> {
        // Otherwise the host might show a key of another type than the known one.
        let algorithms = endpoint.host_keys.iter().flat_map(|key| match key.algorithm() {
            Algorithm::Rsa { .. } => [HashAlg::Sha512, HashAlg::Sha256]
                .map(|hash| Algorithm::Rsa { hash: Some(hash) })
                .into(),
            other => vec![other],
        });
        let mut config = client::Config::default();
        config.preferred.key = Vec::from_iter(algorithms).into();
        config.keepalive_interval = Some(Duration::from_secs(10));
        let address = (endpoint.address.as_str(), endpoint.port);
        let mut handle = client::connect(Arc::new(config), address, KeyCheck(endpoint.host_keys.clone())).await?;
        let outcome = match key {
            Some(key) => {
                let key = PrivateKeyWithHashAlg::new(key.clone(), handle.best_supported_rsa_hash().await?.flatten());
                handle.authenticate_publickey(&login.user, key).await?
            }
            None => handle.authenticate_password(&login.user, &login.password.0).await?,
        };
        if !outcome.success() {
            bail!("the host refused the login as {}", login.user);
        }
        Ok(Self {
            handle,
            is_root: login.user == "root",
        })
    }

    /// As root. Any user of the host can read the arguments, so a secret goes in `input`.
    pub async fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Output> {
        let sudo: &[&str] = if self.is_root { &[] } else { &["sudo", "-n"] };
        let mut channel = self.handle.channel_open_session().await?;
        channel
            .exec(true, shlex::try_join(sudo.iter().chain(arguments).copied())?)
            .await?;
        channel.data(input).await?;
        channel.eof().await?;
        let (mut code, mut output) = (None, Vec::new());
        while let Some(message) = channel.wait().await {
            match message {
                ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. } => output.extend_from_slice(&data),
                ChannelMsg::ExitStatus { exit_status } => code = Some(exit_status),
                _ => {}
            }
            output.drain(..output.len().saturating_sub(MAX_OUTPUT_BYTES));
        }
        Ok(Output {
            code: code.context("the connection was lost")?,
            text: String::from_utf8_lossy(&output).trim().to_owned(),
        })
    }
}

//! The token that `connect` and `mcp` add for a client that has none, and on what terms.

use anyhow::{Result, anyhow};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::HeaderValue;
use ring::rand::{SecureRandom, SystemRandom};

use super::{Credentials, Role};
use crate::{cluster::connection::Connection, server::service::Loan, util::hash::sha256};

pub struct Lender {
    pub(super) credentials: Credentials,
    pub(super) loan: Loan,
    /// Whoever sends it as a bearer token gets the operator's token without the loan's limits.
    secret: Option<String>,
    /// Why no token could be minted, if the kubeconfig's own is lent.
    not_minted: Option<String>,
}

impl Lender {
    /// Fails at once if no token can be had. `namespaces` may be read beside the enabled ones.
    pub async fn open(
        connection: &Connection,
        system_namespace: &str,
        role: Role,
        namespaces: Vec<String>,
    ) -> Result<Self> {
        let credentials = Credentials::of_the_account(connection, system_namespace, role);
        let Err(error) = credentials.token().await else {
            let secret = (role == Role::Operator).then(new_secret).transpose()?;
            return Ok(Self {
                credentials,
                loan: Loan::Namespaces(namespaces),
                secret,
                not_minted: None,
            });
        };
        // A person who is bound to the role breakfix-operator need not have the right to mint its account's tokens.
        let credentials = Credentials::new(connection, system_namespace, role);
        if !credentials.is_the_users_own() {
            return Err(error);
        }
        Ok(Self {
            credentials,
            loan: Loan::EpisodesOnly,
            secret: None,
            not_minted: Some(format!("{error:#}")),
        })
    }

    pub fn secret(&self) -> Option<&str> {
        self.secret.as_deref()
    }

    /// What the user should be told, if less is lent than usual.
    pub fn limit(&self) -> Option<String> {
        self.not_minted
            .as_ref()
            .map(|why| format!("the kubeconfig's own token is lent, for episodes only ({why})"))
    }

    pub(super) fn is_secret(&self, authorization: &HeaderValue) -> bool {
        let sent = authorization.to_str().ok().and_then(|value| value.split_once(' '));
        let token = sent
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        // Digests are compared, so that the time it takes tells nothing of the secret.
        token
            .zip(self.secret())
            .is_some_and(|(token, secret)| sha256(token.as_bytes()) == sha256(secret.as_bytes()))
    }
}

fn new_secret() -> Result<String> {
    let mut bytes = [0; 24];
    SystemRandom::new()
        .fill(&mut bytes)
        .map_err(|_| anyhow!("the system gave no random bytes"))?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}

//! The API on a port of this machine: for `connect`, which adds a token to requests that have none, and for agents.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Result;
use axum::{
    Router,
    body::{self, Body},
    extract::{Request, State},
    response::Response,
    serve::Listener,
};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority};
use hyper::upgrade::OnUpgrade;
use serde_json::Value;
use tokio::time::Instant;

use super::{Address, Lender, Tunnel};
use crate::server::{extract, problem::Problem, service::Loan};

/// Is told the body of each step that the server took, that of its reply, and how long it took.
pub type StepWatcher = Box<dyn Fn(&[u8], &[u8], Duration) + Send + Sync>;

pub struct Proxy {
    pub tunnel: Arc<Tunnel>,
    pub address: Address,
    pub lender: Option<Lender>,
    pub on_step: Option<StepWatcher>,
    /// This machine's name, if the clients are containers. They are lent nothing without the secret.
    pub container_host: Option<&'static str>,
}

impl Proxy {
    pub fn new(tunnel: Arc<Tunnel>, address: Address) -> Self {
        Self {
            tunnel,
            address,
            lender: None,
            on_step: None,
            container_host: None,
        }
    }

    pub async fn serve(self, listener: impl Listener<Addr = SocketAddr>) -> Result<()> {
        Ok(axum::serve(listener, Router::new().fallback(forward).with_state(Arc::new(self))).await?)
    }

    async fn relay(&self, request: &http::Request<Bytes>, upgrade: Option<OnUpgrade>) -> Result<Response> {
        let presented = request.headers().get(header::AUTHORIZATION);
        let lender = self
            .lender
            .as_ref()
            .filter(|lender| presented.map_or(self.container_host.is_none(), |value| lender.is_secret(value)));
        let Some(Lender { credentials, loan, .. }) = lender else {
            return self.tunnel.stream(request.clone(), upgrade).await;
        };
        let with_our_token = async || {
            let token = if upgrade.is_some() {
                credentials.socket_token().await?
            } else {
                credentials.token().await?
            };
            let mut request = request.clone();
            request
                .headers_mut()
                .insert(header::AUTHORIZATION, HeaderValue::try_from(format!("Bearer {token}"))?);
            if presented.is_none() {
                request
                    .headers_mut()
                    .insert(Loan::HEADER, HeaderValue::try_from(loan.to_string())?);
            }
            self.tunnel.stream(request, upgrade.clone()).await
        };
        let response = with_our_token().await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        // A token dies with its account, as when breakfix is installed anew.
        credentials.forget().await;
        with_our_token().await
    }

    /// Replies pass as they are, but for the two that this side has something to do with.
    async fn inspect(&self, request: &http::Request<Bytes>, response: Response, sent: Instant) -> Result<Response> {
        let path: Vec<&str> = request.uri().path().split('/').collect();
        let (["", "v1", "episodes", _, route @ ("step" | "kubeconfig")], StatusCode::OK) =
            (&path[..], response.status())
        else {
            return Ok(response);
        };
        let (mut parts, body) = response.into_parts();
        let mut reply = body::to_bytes(body, usize::MAX).await?;
        if *route == "step" {
            self.on_step
                .iter()
                .for_each(|watcher| watcher(request.body(), &reply, sent.elapsed()));
        } else if !reply.is_empty() {
            reply = self
                .address
                .put_into(serde_json::from_slice::<Value>(&reply)?)
                .to_string()
                .into();
            parts.headers.remove(header::CONTENT_LENGTH);
        }
        Ok(Response::from_parts(parts, Body::from(reply)))
    }
}

async fn forward(State(proxy): State<Arc<Proxy>>, request: Request) -> Result<Response, Problem> {
    let (mut parts, body) = request.into_parts();
    check_local(&parts.headers, proxy.container_host).map_err(|why| Problem::new(StatusCode::FORBIDDEN, why))?;
    let body = extract::read_limited(body).await?;
    let is_socket = parts
        .headers
        .get(header::UPGRADE)
        .is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let upgrade = parts.extensions.remove::<OnUpgrade>().filter(|_| is_socket);
    parts.headers.remove(header::TRANSFER_ENCODING);
    parts.headers.remove(header::EXPECT);
    if upgrade.is_none() {
        parts.headers.remove(header::CONNECTION);
        parts.headers.remove(header::UPGRADE);
    }
    let request = http::Request::from_parts(parts, Bytes::from(body));
    let sent = Instant::now();
    let exchange = async {
        proxy
            .inspect(&request, proxy.relay(&request, upgrade).await?, sent)
            .await
    };
    exchange
        .await
        .map_err(|error| Problem::new(StatusCode::BAD_GATEWAY, format!("{error:#}")))
}

/// Any web page can make a browser send requests to a loopback port, and this one lends them the user's rights.
fn check_local(headers: &HeaderMap, container_host: Option<&str>) -> Result<(), &'static str> {
    let host = headers
        .get(header::HOST)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    if !host
        .parse::<Authority>()
        .is_ok_and(|host| ["127.0.0.1", "localhost"].contains(&host.host()) || container_host == Some(host.host()))
    {
        return Err("the Host header must be 127.0.0.1 or localhost");
    }
    match headers.get(header::ORIGIN) {
        Some(origin) if *origin != format!("http://{host}") => Err("requests from other origins are refused"),
        _ => Ok(()),
    }
}

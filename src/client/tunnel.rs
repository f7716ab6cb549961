//! The way to the server.

use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Body;
use bytes::Bytes;
use http::{Request, Response};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use kube::Client;
use tokio::io::{self, AsyncRead, AsyncWrite};

use super::{port_forward::PortForward, remote::Remote};

const REPLY_LIMIT: Duration = Duration::from_secs(60);

pub enum Tunnel {
    Forwarded(Box<PortForward>),
    Remote(Remote),
}

impl Tunnel {
    pub async fn open(client: &Client, namespace: &str) -> Result<Self> {
        Ok(Self::Forwarded(Box::new(PortForward::open(client, namespace).await?)))
    }

    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        match self {
            Self::Forwarded(forward) => forward.send(request).await,
            Self::Remote(remote) => remote.send(request).await,
        }
    }

    /// For a reply that may have no end. If the server switches protocols, it is joined to `client`.
    pub async fn stream(&self, request: Request<Bytes>, client: Option<OnUpgrade>) -> Result<Response<Body>> {
        match self {
            Self::Forwarded(forward) => forward.stream(request, client).await,
            Self::Remote(remote) => remote.stream(request, client).await,
        }
    }
}

pub(super) async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    (tokio::time::timeout(REPLY_LIMIT, work).await).context("the server did not answer in time")?
}

/// Until either side closes. A forwarded port cannot be half closed, so the other side is then closed too.
pub(super) async fn splice(client: OnUpgrade, server: impl AsyncRead + AsyncWrite) {
    let Ok(client) = client.await else { return };
    let (mut from_client, mut to_client) = io::split(TokioIo::new(client));
    let (mut from_server, mut to_server) = io::split(server);
    tokio::select! {
        _ = io::copy(&mut from_client, &mut to_server) => {}
        _ = io::copy(&mut from_server, &mut to_client) => {}
    }
}

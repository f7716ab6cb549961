//! HTTP to the server's pod over Kubernetes' port forwarding. The service proxy would strip the token.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::{Api, Client, ResourceExt, api::ListParams};
use parking_lot::Mutex;

use super::SERVER_LABELS;
use crate::{
    cluster::{self, Doing},
    health::pod,
};

const SERVER_PORT: u16 = 8000;
/// Long enough for a killed server's lease to run out and its successor to start.
const AWAIT_SERVER_SECONDS: u64 = 45;
const REPLY_LIMIT: Duration = Duration::from_secs(60);

type Link = SendRequest<Full<Bytes>>;

pub struct Tunnel {
    pods: Api<Pod>,
    idle: Mutex<Vec<Link>>,
}

impl Tunnel {
    pub async fn open(client: &Client, namespace: &str) -> Result<Self> {
        let services = Api::<Service>::namespaced(client.clone(), namespace);
        if services.get_metadata_opt("breakfix").await.doing("looking for breakfix")?.is_none() {
            bail!(
                "breakfix is not installed in namespace {namespace}: run `breakfix up`, or name its namespace with -n"
            );
        }
        Ok(Self { pods: Api::namespaced(client.clone(), namespace), idle: Mutex::default() })
    }

    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        loop {
            let kept = self.idle.lock().pop();
            let was_kept = kept.is_some();
            let mut link = match kept {
                Some(link) => link,
                None => {
                    cluster::poll(cluster::after(AWAIT_SERVER_SECONDS), Duration::from_millis(250), || self.link())
                        .await?
                }
            };
            if link.ready().await.is_err() && was_kept {
                continue;
            }
            let sent = tokio::time::timeout(REPLY_LIMIT, link.try_send_request(request.clone().map(Full::new))).await;
            match sent.context("the server did not answer in time")? {
                Ok(response) => {
                    let (parts, body) = response.into_parts();
                    let body = body.collect().await.context("the server's answer was cut short")?.to_bytes();
                    self.idle.lock().push(link);
                    return Ok(Response::from_parts(parts, body));
                }
                // A kept link dies with its pod. A step is sent again only if it surely never left.
                Err(error) if was_kept && (error.message().is_some() || request.method() == Method::GET) => {}
                Err(error) => return Err(error.into_error()).context("the connection to the server was lost"),
            }
        }
    }

    async fn link(&self) -> Result<Link> {
        let servers =
            self.pods.list(&ListParams::default().labels(SERVER_LABELS)).await.doing("looking for the server")?;
        let server = servers.iter().find(|server| pod::is_active(server) && pod::is_ready(server));
        let server =
            server.ok_or_else(|| anyhow!("no breakfix server is ready: look at its pod, or run `breakfix up`"))?;
        let mut forward = self.pods.portforward(&server.name_any(), &[SERVER_PORT]).await.doing("forwarding a port")?;
        let stream = forward.take_stream(SERVER_PORT).context("the port was not forwarded")?;
        let (link, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(async move {
            // Whoever has a request on this link gets its error.
            let _ = connection.await;
            forward.abort();
        });
        Ok(link)
    }
}

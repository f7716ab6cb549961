//! HTTP to the server's pod over Kubernetes' port forwarding. The service proxy would strip the token.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use http::{Request, Response, header::HOST};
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
const RETRY_EVERY: Duration = Duration::from_millis(250);
const PING_LIMIT: Duration = Duration::from_secs(3);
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
        let mut link = cluster::poll(cluster::after(AWAIT_SERVER_SECONDS), RETRY_EVERY, || self.living_link()).await?;
        let response = exchange(&mut link, request, REPLY_LIMIT).await?;
        self.idle.lock().push(link);
        Ok(response)
    }

    /// A forwarded port looks open for a while after its server has died, and a step must not be sent twice.
    /// So each link first carries a request that can be lost.
    async fn living_link(&self) -> Result<Link> {
        loop {
            let kept = self.idle.lock().pop();
            let is_new = kept.is_none();
            let mut link = match kept {
                Some(link) => link,
                None => self.link().await?,
            };
            let ping = Request::get("/health").header(HOST, "breakfix").body(Bytes::new())?;
            match exchange(&mut link, ping, PING_LIMIT).await {
                Ok(_) => return Ok(link),
                Err(error) if is_new => return Err(error),
                Err(_) => {}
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

async fn exchange(link: &mut Link, request: Request<Bytes>, limit: Duration) -> Result<Response<Bytes>> {
    let exchanged = async {
        link.ready().await?;
        let (parts, body) = link.send_request(request.map(Full::new)).await?.into_parts();
        hyper::Result::Ok(Response::from_parts(parts, body.collect().await?.to_bytes()))
    };
    let in_time = tokio::time::timeout(limit, exchanged).await.context("the server did not answer in time")?;
    in_time.context("the connection to the server was lost")
}

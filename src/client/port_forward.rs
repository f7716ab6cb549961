//! HTTP to the server's pod over Kubernetes' port forwarding. The service proxy would strip the token.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use axum::body::Body;
use bytes::Bytes;
use http::{Request, Response, StatusCode, header::HOST};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Body as _, Incoming},
    client::conn::{http1, http1::SendRequest},
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Portforwarder},
};
use parking_lot::Mutex;

use super::{
    SERVER_LABELS,
    tunnel::{in_time, splice},
};
use crate::{
    cluster::{self, KubeContext},
    objects::health::pod,
};

const LOST: &str = "the connection to the server was lost";
const SERVER_PORT: u16 = 8000;
/// Long enough for a killed server's lease to run out and its successor to start.
const AWAIT_SERVER_SECONDS: u64 = 45;
const RETRY_EVERY: Duration = Duration::from_millis(250);
const PING_LIMIT: Duration = Duration::from_secs(3);

/// One connection to the server. Dropping it closes the forwarded port.
struct Link {
    sender: SendRequest<Full<Bytes>>,
    forward: Portforwarder,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.forward.abort();
    }
}

pub struct PortForward {
    pods: Api<Pod>,
    idle: Mutex<Vec<Link>>,
}

impl PortForward {
    pub async fn open(client: &Client, namespace: &str) -> Result<Self> {
        let services = Api::<Service>::namespaced(client.clone(), namespace);
        if services
            .get_metadata_opt("breakfix")
            .await
            .doing("looking for breakfix")?
            .is_none()
        {
            bail!(
                "breakfix is not installed in namespace {namespace}: run `breakfix up`, or name its namespace with -n"
            );
        }
        Ok(Self {
            pods: Api::namespaced(client.clone(), namespace),
            idle: Mutex::default(),
        })
    }

    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let mut link = self.await_link().await?;
        let response = in_time(exchange(&mut link, request)).await?;
        self.idle.lock().push(link);
        Ok(response)
    }

    pub async fn stream(&self, request: Request<Bytes>, client: Option<OnUpgrade>) -> Result<Response<Body>> {
        let mut link = self.await_link().await?;
        let mut response = in_time(begin(&mut link, request)).await?;
        if let Some(client) = client.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            let server = TokioIo::new(hyper::upgrade::on(&mut response).await?);
            tokio::spawn(async move {
                splice(client, server).await;
                drop(link);
            });
            return Ok(response.map(|_| Body::empty()));
        }
        if response.body().size_hint().exact().is_some() {
            let response = in_time(gather(response)).await?;
            self.idle.lock().push(link);
            return Ok(response.map(Body::from));
        }
        let keep_link = move |frame| {
            let _open_while_the_body_lasts = &link;
            frame
        };
        Ok(response.map(|body| Body::new(body.map_frame(keep_link))))
    }

    async fn await_link(&self) -> Result<Link> {
        cluster::poll(cluster::after(AWAIT_SERVER_SECONDS), RETRY_EVERY, || self.living_link()).await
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
            let answered = tokio::time::timeout(PING_LIMIT, exchange(&mut link, ping)).await;
            match answered.context("the server did not answer in time").flatten() {
                Ok(_) => return Ok(link),
                Err(error) if is_new => return Err(error),
                Err(_) => {}
            }
        }
    }

    async fn link(&self) -> Result<Link> {
        let servers = self
            .pods
            .list(&ListParams::default().labels(SERVER_LABELS))
            .await
            .doing("looking for the server")?;
        let server = servers
            .iter()
            .find(|server| pod::is_active(server) && pod::is_ready(server));
        let server =
            server.ok_or_else(|| anyhow!("no breakfix server is ready: look at its pod, or run `breakfix up`"))?;
        let mut forward = self
            .pods
            .portforward(&server.name_any(), &[SERVER_PORT])
            .await
            .doing("forwarding a port")?;
        let stream = forward.take_stream(SERVER_PORT).context("the port was not forwarded")?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        // Whoever has a request on this link gets its error.
        tokio::spawn(connection.with_upgrades());
        Ok(Link { sender, forward })
    }
}

async fn exchange(link: &mut Link, request: Request<Bytes>) -> Result<Response<Bytes>> {
    gather(begin(link, request).await?).await
}

async fn begin(link: &mut Link, request: Request<Bytes>) -> Result<Response<Incoming>> {
    link.sender.ready().await.context(LOST)?;
    link.sender.send_request(request.map(Full::new)).await.context(LOST)
}

async fn gather(response: Response<Incoming>) -> Result<Response<Bytes>> {
    let (parts, body) = response.into_parts();
    Ok(Response::from_parts(
        parts,
        body.collect().await.context(LOST)?.to_bytes(),
    ))
}

//! HTTP to a server that has an address of its own, for someone who has no kubeconfig.

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use bytes::Bytes;
use http::{Request, Response, StatusCode, Uri, header};
use http_body_util::BodyExt;
use hyper::upgrade::OnUpgrade;

use super::tunnel::{in_time, splice};
use crate::{
    cluster::proxy,
    util::web::{self, Trust},
};

pub struct Remote {
    /// Without a slash at its end.
    pub url: String,
    client: web::Client,
}

impl Remote {
    /// `trust` takes the place of this machine's certificates.
    pub fn new(url: &Uri, trust: Option<Trust<'_>>) -> Result<Self> {
        let is_web = matches!(url.scheme_str(), Some("http" | "https"));
        let has_login = url.authority().is_some_and(|it| it.as_str().contains('@'));
        ensure!(
            is_web && !has_login && url.query().is_none(),
            "give an http or https URL without a user or a query"
        );
        let proxy = proxy::from_environment(url)?;
        let trust = trust.unwrap_or(Trust::needed_for(url, proxy.as_ref()));
        Ok(Self {
            url: url.to_string().trim_end_matches('/').to_owned(),
            client: web::Client::new(trust, proxy.as_ref())?,
        })
    }

    pub(super) async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        in_time(async {
            let (parts, body) = Response::from(self.begin(request).await?).into_parts();
            let body = body.collect().await.context("the connection to the server was lost")?;
            Ok(Response::from_parts(parts, body.to_bytes()))
        })
        .await
    }

    pub(super) async fn stream(&self, request: Request<Bytes>, client: Option<OnUpgrade>) -> Result<Response<Body>> {
        let reply = in_time(self.begin(request)).await?;
        let Some(client) = client.filter(|_| reply.status() == StatusCode::SWITCHING_PROTOCOLS) else {
            return Ok(Response::from(reply).map(Body::new));
        };
        let mut head = Response::new(Body::empty());
        (*head.status_mut(), *head.headers_mut()) = (reply.status(), reply.headers().clone());
        tokio::spawn(splice(client, reply.upgrade().await?));
        Ok(head)
    }

    async fn begin(&self, mut request: Request<Bytes>) -> Result<reqwest::Response> {
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = format!("{}{path}", self.url).parse()?;
        // Both name the caller's own side, which `Proxy` has checked.
        for name in [header::HOST, header::ORIGIN] {
            request.headers_mut().remove(name);
        }
        (self.client.begin(request).await).with_context(|| format!("reaching {}", self.url))
    }
}

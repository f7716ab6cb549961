//! `breakfix connect`: the API on a loopback port, with a token added to requests that have none.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    response::Response,
};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority};
use tokio::net::TcpListener;

use super::{Credentials, Tunnel};
use crate::api::{extract, problem::Problem};

pub async fn serve(listener: TcpListener, tunnel: Tunnel, credentials: Credentials) -> Result<()> {
    Ok(axum::serve(listener, Router::new().fallback(forward).with_state(Arc::new((tunnel, credentials)))).await?)
}

async fn forward(State(state): State<Arc<(Tunnel, Credentials)>>, request: Request) -> Result<Response, Problem> {
    let (tunnel, credentials) = &*state;
    let (mut parts, body) = request.into_parts();
    check_local(&parts.headers).map_err(|why| Problem::new(StatusCode::FORBIDDEN, why))?;
    let body = extract::read_limited(body).await?;
    for hop_by_hop in [header::CONNECTION, header::TRANSFER_ENCODING, header::EXPECT, header::UPGRADE] {
        parts.headers.remove(hop_by_hop);
    }
    let request = http::Request::from_parts(parts, Bytes::from(body));
    let with_our_token = async || {
        let mut request = request.clone();
        request
            .headers_mut()
            .insert(header::AUTHORIZATION, HeaderValue::try_from(format!("Bearer {}", credentials.token().await?))?);
        tunnel.send(request).await
    };
    let exchange = async {
        if request.headers().contains_key(header::AUTHORIZATION) {
            return tunnel.send(request.clone()).await;
        }
        let response = with_our_token().await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        // A token dies with its account, as when breakfix is installed anew.
        credentials.forget().await;
        with_our_token().await
    };
    let response = exchange.await.map_err(|error| Problem::new(StatusCode::BAD_GATEWAY, format!("{error:#}")))?;
    Ok(response.map(Body::from))
}

/// Any web page can make a browser send requests to a loopback port, and this one lends them the user's rights.
fn check_local(headers: &HeaderMap) -> Result<(), &'static str> {
    let host = headers.get(header::HOST).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if !host.parse::<Authority>().is_ok_and(|host| ["127.0.0.1", "localhost"].contains(&host.host())) {
        return Err("the Host header must be 127.0.0.1 or localhost");
    }
    match headers.get(header::ORIGIN) {
        Some(origin) if *origin != format!("http://{host}") => Err("requests from other origins are refused"),
        _ => Ok(()),
    }
}

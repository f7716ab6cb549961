//! A client that goes on working while the installation is taken apart around it.

use std::time::Duration;

use anyhow::Result;
use http::{Method, Request, Response, StatusCode, request::Parts};
use kube::{Client, CustomResourceExt, client::Body};
use serde_json::json;

use crate::{episodes::crd::Episode, objects::scaler::StackableScaler};

/// How long a watch on a kind that is gone stays open, before its watcher asks again.
const QUIET_WATCH: Duration = Duration::from_secs(5);

/// What `first` is not allowed is sent again by `second`.
///
/// A kind of breakfix's whose CRD has been deleted has no objects, and is listed as empty. Otherwise the first CRD to
/// go would leave the caches stale, and stop the undoing of all the others.
pub fn new(first: Client, second: Option<Client>) -> Client {
    let service = tower::service_fn(move |request: Request<Body>| {
        let (first, second) = (first.clone(), second.clone());
        async move { Ok::<_, tower::BoxError>(send(&first, second.as_ref(), request).await?) }
    });
    Client::new(service, "default")
}

async fn send(first: &Client, second: Option<&Client>, request: Request<Body>) -> Result<Response<Body>> {
    let (parts, body) = request.into_parts();
    let body = body.collect_bytes().await?;
    let request = || Request::from_parts(parts.clone(), Body::from(body.clone()));
    let mut response = first.send(request()).await?;
    if let Some(second) = second.filter(|_| is_refusal(&response)) {
        let again = second.send(request()).await?;
        // Of two refusals, the one to an account that still exists says more.
        if !is_refusal(&again) || response.status() == StatusCode::UNAUTHORIZED {
            response = again;
        }
    }
    if response.status() != StatusCode::NOT_FOUND || !lists_a_custom_resource(&parts) {
        return Ok(response);
    }
    if parts
        .uri
        .query()
        .unwrap_or_default()
        .split('&')
        .any(|pair| pair == "watch=true")
    {
        tokio::time::sleep(QUIET_WATCH).await;
        return Ok(Response::new(Body::empty()));
    }
    let none = json!({"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": "0"}, "items": []});
    Ok(Response::new(none.to_string().into_bytes().into()))
}

fn is_refusal(response: &Response<Body>) -> bool {
    matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

fn lists_a_custom_resource(request: &Parts) -> bool {
    let segments: Vec<&str> = request.uri.path().split('/').collect();
    let (["", "apis", group, _, _] | ["", "apis", group, _, "namespaces", _, _]) = segments[..] else {
        return false;
    };
    let ours = [Episode::api_resource().group, StackableScaler::api_resource().group];
    request.method == Method::GET && ours.iter().any(|ours| ours == group)
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
    use kube::{
        Api, Config,
        api::{ListParams, PostParams},
    };

    use super::*;
    use crate::cluster::{self, connection};

    /// A client of an API server that answers with this status, and with the request's own body if that is 200.
    async fn answered_with(status: u16) -> Client {
        let answer = async move |body: String| {
            let failure = json!({"kind": "Status", "status": "Failure", "code": status, "message": "no"});
            (
                StatusCode::from_u16(status).unwrap(),
                if status == 200 { body } else { failure.to_string() },
            )
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        connection::client(Config::new(url.parse().unwrap())).unwrap()
    }

    #[tokio::test]
    async fn only_what_is_not_allowed_is_sent_again_and_with_its_body() {
        let sent: ConfigMap = serde_json::from_value(json!({"data": {"a": "b"}})).unwrap();
        for (first, second, wanted) in [
            (401, 200, 200),
            (403, 200, 200),
            (409, 200, 409),
            (200, 500, 200),
            (403, 401, 403),
            (401, 403, 403),
        ] {
            let client = new(answered_with(first).await, Some(answered_with(second).await));
            let outcome = Api::<ConfigMap>::default_namespaced(client)
                .create(&PostParams::default(), &sent)
                .await;
            let outcome = outcome.map_err(|error| cluster::refusal_code(&error));
            assert_eq!(
                outcome,
                if wanted == 200 {
                    Ok(sent.clone())
                } else {
                    Err(Some(wanted))
                },
                "{first}, {second}"
            );
        }
    }

    #[tokio::test]
    async fn only_breakfixs_own_kinds_are_empty_once_they_are_gone() {
        let (client, all) = (new(answered_with(404).await, None), ListParams::default());
        let episodes = Api::<Episode>::namespaced(client.clone(), "home");
        assert!(episodes.list_metadata(&all).await.unwrap().items.is_empty());
        assert!(episodes.get("one").await.is_err());
        assert!(
            Api::<StackableScaler>::all(client.clone())
                .list(&all)
                .await
                .unwrap()
                .items
                .is_empty()
        );
        assert!(Api::<Deployment>::all(client).list(&all).await.is_err());
    }
}

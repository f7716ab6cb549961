use axum::{
    Json, Router,
    extract::State,
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use http::{StatusCode, Uri};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::*;
use crate::cluster::{self, connection, mock};

/// Lists a few objects, and keeps each watch open until its resource is broken.
#[derive(Default)]
struct Server {
    broken: watch::Sender<&'static str>,
    asked: Mutex<Vec<String>>,
}

fn objects(path: &str) -> Value {
    let metadata = |namespace: &str| json!({"name": "web", "namespace": namespace});
    let template = json!({"metadata": {"creationTimestamp": "9999-12-31T23:59:59Z"}});
    match path.split('/').collect::<Vec<_>>()[..] {
        [.., "namespaces"] => json!([
            {"metadata": {"name": "shop", "labels": {"breakfix.dev/enabled": "true"}}},
            {"metadata": {"name": "other"}},
            {"metadata": {"name": "misshapen"}},
        ]),
        [.., "deployments"] => json!([
            {"metadata": metadata("shop")},
            {"metadata": metadata("other"), "spec": {"template": template}},
            {"metadata": metadata("misshapen"), "spec": {"replicas": "many"}},
        ]),
        [.., namespace @ ("shop" | "other"), "configmaps" | "events"] => json!([{"metadata": metadata(namespace)}]),
        _ => json!([]),
    }
}

async fn answer(State(server): State<Arc<Server>>, uri: Uri) -> Response {
    server.asked.lock().push(uri.to_string());
    let is_broken = |resource: &&str| uri.path().ends_with(&format!("/{resource}"));
    let mut broken = server.broken.subscribe();
    if is_broken(&broken.borrow()) {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    if !uri.query().unwrap_or_default().contains("watch=true") {
        return Json(json!({"metadata": {"resourceVersion": "1"}, "items": objects(uri.path())})).into_response();
    }
    let until_broken = async move {
        broken
            .wait_for(|resource| uri.path().ends_with(&format!("/{resource}")))
            .await?;
        let expired = json!({"type": "ERROR", "object": {"status": "Failure", "reason": "Expired", "code": 410}});
        anyhow::Ok(format!("{expired}\n"))
    };
    axum::body::Body::from_stream(futures::stream::once(until_broken)).into_response()
}

async fn eventually<T>(check: impl FnMut() -> Result<T, Stale>) -> T {
    cluster::until(cluster::after(60), check).await.unwrap()
}

async fn until_stale<T>(check: impl Fn() -> Result<T, Stale>) {
    eventually(|| check().is_err().then_some(()).ok_or(Stale)).await;
}

async fn start() -> (Arc<Server>, Arc<Caches>) {
    let server = Arc::new(Server::default());
    let config = mock::serve(Router::new().fallback(answer).with_state(server.clone())).await;
    let caches = Caches::start(&connection::client(config).unwrap(), "home");
    eventually(|| caches.snapshot("shop")).await;
    (server, caches)
}

#[tokio::test]
async fn a_store_that_nobody_watches_makes_the_caches_stale() {
    let (_, caches) = start().await;
    let store = caches.of::<Secret>();
    assert!(Arc::ptr_eq(&store, &caches.of::<Secret>()));
    assert!(caches.check_fresh().is_err());
}

#[tokio::test]
async fn an_odd_object_is_shown_and_one_that_cannot_be_decoded_is_not_taken_for_absent() {
    let (_, caches) = start().await;
    assert_eq!(eventually(|| caches.snapshot("other")).await.deployments.len(), 1);
    assert!(caches.workloads("misshapen", SHORT_GAP).is_err());
    assert!(caches.check_fresh().is_ok());
}

#[tokio::test]
async fn configmaps_and_events_are_kept_only_for_the_namespaces_in_use() {
    let (server, caches) = start().await;
    for uri in server
        .asked
        .lock()
        .iter()
        .filter(|uri| uri.contains("/configmaps") || uri.contains("/events"))
    {
        assert!(
            uri.contains("/namespaces/shop/") || uri.contains("fieldSelector"),
            "{uri}"
        );
    }
    assert!(caches.snapshot("other").is_err());
    let snapshot = eventually(|| caches.snapshot("other")).await;
    assert_eq!((snapshot.configmaps.len(), snapshot.events.len()), (1, 1));

    let kept = Arc::downgrade(&snapshot.configmaps[0]);
    drop(snapshot);
    assert_eq!(
        caches.namespaces_in_use("home", Instant::now() + KEPT_FOR),
        BTreeSet::from(["shop".to_owned()])
    );
    caches.namespaces.changed.notify_one();
    eventually(|| kept.upgrade().is_none().then_some(()).ok_or(Stale)).await;
    assert!(caches.configmaps.get("shop", "web").is_some());
}

#[tokio::test]
async fn a_lasting_loss_of_events_stops_only_those_who_read_events() {
    let (server, caches) = start().await;
    server.broken.send_replace("events");
    until_stale(|| caches.snapshot("shop")).await;
    assert!(caches.check_fresh().is_ok() && caches.brief_snapshot("shop").is_ok());
    assert!(caches.workloads("shop", Duration::ZERO).is_ok());
    server.broken.send_replace("");
    eventually(|| caches.snapshot("shop")).await;
}

#[tokio::test]
async fn a_gap_in_pods_is_allowed_only_while_it_is_short() {
    let (server, caches) = start().await;
    server.broken.send_replace("pods");
    until_stale(|| caches.check_fresh()).await;
    assert!(caches.workloads("shop", Duration::from_secs(600)).is_ok());
    // Each attempt that fails leaves the gap's start where it was.
    until_stale(|| caches.workloads("shop", SHORT_GAP)).await;
}

#[tokio::test]
async fn a_new_list_concerns_every_namespace_that_its_watch_covers() {
    let (server, caches) = start().await;
    let of = |changes: Changes| Box::pin(changes.debounced(Duration::ZERO));
    let mut pods = of(Changes::default().and(&caches.pods.listeners, Scope::of));
    let mut configmaps = of(Changes::default().and(&caches.configmaps.listeners, Scope::of));
    let digests = || ["shop", "other"].map(|namespace| caches.digest(namespace));
    let before = digests();

    server.broken.send_replace("pods");
    until_stale(|| caches.check_fresh()).await;
    server.broken.send_replace("");
    assert!(pods.next().await.unwrap().touches("any"));
    assert_eq!(digests(), before);

    eventually(|| caches.snapshot("other")).await;
    let changed = configmaps.next().await.unwrap();
    assert!(changed.touches("other") && !changed.touches("misshapen"));
    assert!(digests()[0] == before[0] && digests()[1] != before[1]);
}

//! A server on loopback, for the tests of clients and caches.

use kube::Config;
use tokio::net::TcpListener;

pub async fn serve(router: axum::Router) -> Config {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut config = Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
    // Spares loading this machine's CAs.
    config.root_cert = Some(Vec::new());
    tokio::spawn(axum::serve(listener, router).into_future());
    config
}

//! `serve`: wires the caches, the lease, the controllers and the API together.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use clap::Args;
use futures::FutureExt;
use kube::Config;
use tokio::net::TcpListener;

use crate::{
    api,
    client::HOME_NAMESPACE,
    cluster::{
        self, Cluster, Settings,
        caches::Caches,
        connection::{self, Callers, Target},
        lease::Candidate,
        usage::Sampler,
    },
    controllers,
    episodes::Episodes,
    service::Service,
    signals,
    units::Span,
};

/// No request takes longer, so none is cut short by a shutdown.
const DRAIN_LIMIT: Duration = Duration::from_secs(50);

#[derive(Args)]
pub struct Serve {
    #[arg(long, default_value = "0.0.0.0:8000")]
    listen: SocketAddr,
    /// breakfix's own namespace
    #[arg(short, long, env = "POD_NAMESPACE", default_value = HOME_NAMESPACE, value_parser = super::name)]
    namespace: String,
    /// This server's name in the lease
    #[arg(long, env = "POD_NAME")]
    pod: String,
    /// The node that this server runs on, which it never breaks
    #[arg(long, env = "NODE_NAME")]
    node: String,
    /// The image of the sample app and the helper: this server's own
    #[arg(long)]
    image: String,
    /// Where privileged helpers may run; without it, node faults are unsupported
    #[arg(long, value_parser = super::name)]
    helper_namespace: Option<String>,
    /// Read usage from kubelets without checking their certificates
    #[arg(long)]
    kubelet_insecure_tls: bool,
    /// Serve metrics.k8s.io here, unless something else does
    #[arg(long, value_name = "ADDRESS")]
    metrics_api: Option<SocketAddr>,
    /// Let NodePools add, drain and remove nodes
    #[arg(long)]
    node_pools: bool,
    /// How many episodes may run at once
    #[arg(long, default_value_t = 8)]
    max_episodes: usize,
    /// How long a finished episode is kept
    #[arg(long, default_value = "1h")]
    retention: Span,
}

impl Serve {
    pub async fn run(self, target: &Target) -> Result<()> {
        tracing_subscriber::fmt()
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .with_current_span(false)
            .with_writer(std::io::stderr)
            .init();
        let (listen, metrics_api, pod) = (self.listen, self.metrics_api, self.pod.clone());
        let cluster = Arc::new(self.connect(target).await?);
        // A failure to listen for signals is as good a reason to stop as a signal.
        let stop = signals::stop().map(drop).boxed().shared();
        let mut lease = Candidate::new(cluster.home(), pod);
        tracing::info!("waiting for the lease");
        tokio::select! { () = lease.acquire() => {}, () = stop.clone() => return lease.release().await }
        tokio::select! {
            lost = lease.hold() => return lost,
            served = lead(cluster, listen, metrics_api, stop.clone()) => served?,
            () = stop.then(|()| tokio::time::sleep(DRAIN_LIMIT)) => {}
        }
        lease.release().await
    }

    async fn connect(self, target: &Target) -> Result<Cluster> {
        let config = match Config::incluster() {
            Ok(config) if target.kubeconfig.is_none() && target.context.is_none() => config,
            _ => target.connect().await?.config,
        };
        let client = connection::client(config.clone())?;
        let caches = Caches::start(&client, &self.namespace);
        Ok(Cluster {
            usage: Sampler::start(client.clone(), config.clone(), self.kubelet_insecure_tls, caches.clone()),
            callers: Callers::new(config)?,
            client,
            caches,
            settings: Settings {
                namespace: self.namespace,
                node: self.node,
                image: self.image,
                helper_namespace: self.helper_namespace,
                node_pools: self.node_pools,
                max_episodes: self.max_episodes,
                retention: self.retention.0,
                max_percent: 50,
                closing: false,
            },
        })
    }
}

/// The controllers run until the last request has been answered, since a reset waits for them.
async fn lead(
    cluster: Arc<Cluster>,
    listen: SocketAddr,
    metrics_api: Option<SocketAddr>,
    stop: impl Future<Output = ()> + Send + 'static,
) -> Result<()> {
    // Helm creates the CRDs and this pod at the same moment.
    cluster::until(cluster::after(60), || cluster.caches.check_fresh()).await?;
    cluster::poll(cluster::after(10), Duration::from_millis(500), || controllers::install_library(&cluster)).await?;
    let metrics = match metrics_api {
        Some(address) => api::metrics::start(cluster.clone(), address).await?.boxed(),
        None => std::future::pending().boxed(),
    };
    let episodes = Arc::new(Episodes::new(cluster));
    let listener = TcpListener::bind(listen).await.with_context(|| format!("listening on {listen}"))?;
    let router = api::router(Arc::new(Service::new(episodes.clone())));
    tracing::info!(%listen, "serving");
    tokio::select! {
        served = axum::serve(listener, router).with_graceful_shutdown(stop) => Ok(served?),
        served = metrics => served,
        () = controllers::run(episodes) => bail!("the controllers stopped"),
    }
}

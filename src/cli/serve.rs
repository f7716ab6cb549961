//! `serve`: wires the caches, the lease, the controllers and the API together.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use clap::Args;
use futures::FutureExt;
use kube::Config;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::{sync::watch, task::JoinSet, time::timeout};

use super::wind_down::{WindDown, account, removal};
use crate::{
    client::SYSTEM_NAMESPACE,
    cluster::{
        self, Cluster, IncidentSettings, RepairSettings, Settings, authors,
        connection::{self, Callers, Target},
        isolation,
        lease::{Candidate, Leader},
        prometheus, telemetry,
        usage::Sampler,
    },
    episodes::Episodes,
    scenarios,
    server::{
        self, controllers,
        forwarding::Replicas,
        service::Service,
        tls::{Certificate, Issued, renewal},
    },
    util::{clock::Clock, signals, units::HumanDuration},
};

/// A debug build copies each nested future on the stack, and outgrows the default. Unused stack takes no memory.
const STACK_BYTES: usize = 16 << 20;

/// No request takes longer, so none is cut short by a shutdown.
const DRAIN_LIMIT: Duration = Duration::from_secs(50);
/// How long a start waits for the wind-down account. A cluster that refuses it still gets a server.
const ACCOUNT_WAIT: Duration = Duration::from_secs(15);

#[derive(Args)]
pub struct Serve {
    /// Plain HTTP is answered only at a loopback address, and HTTPS at any
    #[arg(long, default_value = "0.0.0.0:8000")]
    listen: SocketAddr,
    /// Use the tls.crt and tls.key of this folder, in place of a certificate that the server makes
    #[arg(long, value_name = "FOLDER")]
    tls: Option<PathBuf>,
    /// Serve metrics.k8s.io here, unless something else does
    #[arg(long, value_name = "ADDRESS")]
    metrics_api: Option<SocketAddr>,
    /// Answer the PromQL of episodes' pods here
    #[arg(long, value_name = "ADDRESS")]
    pod_metrics: Option<SocketAddr>,
    #[command(flatten)]
    installation: Installation,
}

#[derive(Args)]
struct Installation {
    /// breakfix's own namespace
    #[arg(short, long, env = "POD_NAMESPACE", default_value = SYSTEM_NAMESPACE, value_parser = super::name)]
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
    /// Where privileged helpers may run; without it, the faults that need one are unsupported
    #[arg(long, value_parser = super::name)]
    helper_namespace: Option<String>,
    /// Read usage from kubelets without checking their certificates
    #[arg(long)]
    kubelet_insecure_tls: bool,
    /// Allow the fault node-drain
    #[arg(long)]
    node_drain: bool,
    /// Let NodePools add, drain and remove nodes
    #[arg(long)]
    node_pools: bool,
    /// How many episodes may run at once
    #[arg(long, default_value_t = 8)]
    max_episodes: usize,
    /// How long a finished episode is kept
    #[arg(long, default_value = "1h")]
    retention: HumanDuration,
    /// The most that faults may hit of one workload
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u8).range(1..=100))]
    max_percent: u8,
    #[command(flatten)]
    incidents: IncidentSettings,
    #[command(flatten)]
    repairs: RepairSettings,
}

/// Each episode has two watches, so the usual soft limit of 1,024 would end at about 300 episodes.
fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    if let Err(error) = setrlimit(Resource::Nofile, limit) {
        tracing::warn!("the limit of open files stays as it is: {error}");
    }
}

impl Installation {
    fn connect(self, config: Config) -> Result<Arc<Cluster>> {
        let client = connection::client(config.clone())?;
        let caches = controllers::start_caches(&client, &self.namespace);
        Ok(Arc::new(Cluster {
            usage: Sampler::start(
                client.clone(),
                config.clone(),
                self.kubelet_insecure_tls,
                caches.clone(),
            ),
            callers: Callers::new(config)?,
            client,
            caches,
            alerts: Default::default(),
            isolation: Default::default(),
            hold_sources: controllers::HOLD_SOURCES,
            clock: Clock::default(),
            settings: Settings {
                namespace: self.namespace,
                node: self.node,
                image: self.image,
                helper_namespace: self.helper_namespace,
                node_drain: self.node_drain,
                node_pools: self.node_pools,
                max_episodes: self.max_episodes,
                retention: self.retention.0,
                max_percent: self.max_percent,
                uninstalling: false,
                incidents: self.incidents,
                repairs: self.repairs,
            },
        }))
    }
}

pub fn start_log() -> Result<()> {
    Ok(tracing::subscriber::set_global_default(telemetry::log_to(
        std::io::stderr,
    ))?)
}

/// The pod's own account, unless a kubeconfig or a context is named.
pub async fn config(target: &Target) -> Result<Config> {
    match Config::incluster() {
        Ok(config) if target.kubeconfig.is_none() && target.context.is_none() => Ok(config),
        _ => Ok(target.connect().await?.config),
    }
}

/// Why a server has stopped without a failure.
enum Stopped {
    /// Another server will take over what it holds.
    Replaced,
    /// None will. The token is the wind-down account's.
    Removed { token: Option<String> },
}

impl Serve {
    pub async fn run(self, target: &Target) -> Result<()> {
        start_log()?;
        let Installation {
            namespace, pod, node, ..
        } = &self.installation;
        let wind_down = WindDown {
            namespace: namespace.clone(),
            pod: Some(pod.clone()),
            node: Some(node.clone()),
        };
        // A runtime of its own, so that no request, watch or timer of the server's runs on into a wind-down.
        let servers_target = target.clone();
        let server = tokio::task::spawn_blocking(move || {
            let runtime = tokio::runtime::Builder::new_multi_thread()
                .thread_stack_size(STACK_BYTES)
                .enable_all()
                .build()?;
            let stopped = runtime.block_on(self.serve(&servers_target));
            runtime.shutdown_background();
            stopped
        });
        match server.await?? {
            Stopped::Replaced => Ok(()),
            Stopped::Removed { token } => wind_down.after_removal(target, token.as_deref()).await,
        }
    }

    /// The controllers run until the last request has been answered, since a reset waits for them.
    async fn serve(self, target: &Target) -> Result<Stopped> {
        let Self {
            listen,
            tls,
            metrics_api,
            pod_metrics,
            installation,
        } = self;
        let (pod, config) = (installation.pod.clone(), config(target).await?);
        raise_open_file_limit();
        let cluster = installation.connect(config.clone())?;
        start_beside(&cluster, listen.port(), pod_metrics);
        let certificate = tls.map_or_else(|| own_certificate(cluster.clone()), Certificate::Mounted);
        let (leader, known_leader) = watch::channel(Leader::Unknown);
        let replicas = Arc::new(Replicas::new(
            cluster.clone(),
            known_leader,
            listen.port(),
            certificate.clone(),
        ));
        let episodes = Arc::new(Episodes::new(cluster.clone()));
        let router = server::router(Arc::new(Service::new(episodes.clone())), replicas.clone());

        // A failure to listen for signals is as good a reason to stop as a signal.
        let stop = signals::stop().map(drop).boxed().shared();
        // Given the router itself, axum would build it anew for each connection.
        let serving = axum::serve(certificate.listen(listen).await?, router.into_make_service())
            .with_graceful_shutdown(stop.clone());
        tracing::info!(%listen, "serving");

        let token = wind_down_token(cluster.clone(), stop.clone());
        let is_removed = async || {
            let client = account::client(&config, token.borrow().as_deref())?;
            removal::is_under_way(&client, &cluster.settings.namespace).await
        };
        let candidate = || Candidate::new(cluster.system_api(), pod.clone(), leader.clone());
        let taking_part = async {
            await_the_rest_of_the_chart(&cluster).await?;
            drop(timeout(ACCOUNT_WAIT, token.clone().wait_for(Option::is_some)).await);
            let relay = futures::future::OptionFuture::from(metrics_api.map(|address| replicas.relay(address)));
            let mut lease = candidate();
            tokio::select! { () = lease.acquire() => {}, Some(failed) = relay => failed? }
            // A task of its own, so that busy controllers delay no renewal.
            let mut holding = JoinSet::from_iter([async move { lease.hold().await }]);
            tokio::select! {
                Some(lost) = holding.join_next() => lost?,
                failed = lead(episodes, metrics_api, &leader) => failed,
            }
        };
        // A removal waits for no request, since the episodes are about to end.
        let until_removed = async {
            while !is_removed().await.unwrap_or(false) {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        let outcome = tokio::select! {
            failed = taking_part => failed,
            served = serving => served.map_err(Into::into),
            _ = stop.then(|()| timeout(DRAIN_LIMIT, until_removed)) => Ok(()),
        };
        match cluster::poll(cluster::after(3), Duration::from_millis(500), is_removed).await {
            Ok(true) => {
                return Ok(Stopped::Removed {
                    token: token.borrow().clone(),
                });
            }
            Ok(false) => {}
            Err(error) => tracing::warn!("if breakfix is being removed, run `breakfix wind-down`: {error:#}"),
        }
        outcome?;
        tracing::info!("stopping");
        candidate().release().await.map(|()| Stopped::Replaced)
    }
}

/// What every replica does, so that the next to lead has it ready.
fn start_beside(cluster: &Arc<Cluster>, port: u16, pod_metrics: Option<SocketAddr>) {
    let cluster = cluster.clone();
    tokio::spawn(async move {
        let serving = async {
            if let Some(address) = pod_metrics
                && let Err(error) = server::pod_metrics::serve(cluster.clone(), address).await
            {
                tracing::error!("episodes' pods get no metrics: {error:#}");
            }
        };
        tokio::join!(
            serving,
            isolation::follow(&cluster, port),
            prometheus::follow_alerts(&cluster)
        );
    });
}

/// A server that has been told to stop leaves the account alone, or it could make again what a wind-down has deleted.
fn wind_down_token(
    cluster: Arc<Cluster>,
    stop: impl Future<Output = ()> + Send + 'static,
) -> watch::Receiver<Option<String>> {
    let (minted, latest) = watch::channel(None);
    tokio::spawn(async move {
        tokio::select! { () = account::maintain(&cluster, &minted) => {}, () = stop => {} }
    });
    latest
}

fn own_certificate(cluster: Arc<Cluster>) -> Certificate {
    let (served, current) = watch::channel(Issued::default());
    tokio::spawn(async move { renewal::maintain(&cluster, served).await });
    Certificate::Own(current)
}

/// Helm creates the CRDs, the policies and this pod at the same moment. A server that is ready must not refuse a Fault
/// as older than its installation.
async fn await_the_rest_of_the_chart(cluster: &Cluster) -> Result<()> {
    let deadline = cluster::after(60);
    cluster::until(deadline, || cluster.caches.check_fresh()).await?;
    let read = async || authors::Installation::read(cluster).await?.context("it is not there");
    let installation = cluster::poll(deadline, Duration::from_millis(500), read).await;
    let since = installation.context("looking for the chart's admission policy")?.since;
    tokio::time::sleep(since.since(cluster.clock.now()).min(authors::POLICY_LAG)).await;
    Ok(())
}

/// Returns only on a failure.
async fn lead(episodes: Arc<Episodes>, metrics_api: Option<SocketAddr>, leader: &watch::Sender<Leader>) -> Result<()> {
    let cluster = episodes.cluster.clone();
    cluster::poll(cluster::after(10), Duration::from_millis(500), || {
        scenarios::install::run(&cluster)
    })
    .await?;
    let metrics = match metrics_api {
        Some(address) => server::metrics_api::start(cluster, address).await?.boxed(),
        None => std::future::pending().boxed(),
    };
    leader.send_replace(Leader::Here);
    tracing::info!("leading");
    tokio::select! {
        served = metrics => served,
        () = controllers::run(episodes) => bail!("the controllers stopped"),
    }
}

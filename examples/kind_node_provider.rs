//! A NodePool webhook endpoint for kind: it starts a node container, and joins it with kubeadm.
//!
//! ```sh
//! cargo run --example kind_node_provider -- --cluster breakfix --engine podman
//! ```
//!
//! It prints the URL for `spec.webhook.url`. A kind node shares the host, so machine types make no difference here.

use std::{
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::{Json, Router, extract::State, routing::post};
use clap::Parser;
use http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command, sync::Mutex, task::JoinHandle};

const MADE_HERE: &str = "breakfix.dev/provider=kind";
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Parser)]
struct Options {
    #[arg(long, default_value = "breakfix")]
    cluster: String,
    #[arg(long, env = "KIND_EXPERIMENTAL_PROVIDER", default_value = "docker")]
    engine: String,
    /// By default this host's address on kind's network, which on Docker Desktop it does not have
    #[arg(long)]
    address: Option<IpAddr>,
    #[arg(long, default_value_t = 8090)]
    port: u16,
    /// The only caller that is served
    #[arg(long, default_value = "system:serviceaccount:breakfix-system:breakfix")]
    caller: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Create,
    Delete,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Order {
    action: Action,
    name: String,
    labels: BTreeMap<String, String>,
    max_pods: u16,
}

type Jobs = HashMap<(Action, String), JoinHandle<Result<()>>>;

struct Provider {
    options: Options,
    jobs: Mutex<Jobs>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let provider = Arc::new(Provider {
        options: Options::parse(),
        jobs: Mutex::default(),
    });
    let route = provider
        .on_control_plane(&["ip", "-4", "route", "show", "default"], b"")
        .await?;
    let gateway = route.split(' ').nth(2).and_then(|address| address.parse().ok());
    let address = provider
        .options
        .address
        .or(gateway)
        .context("kind's network has no gateway: give --address")?;
    let listener = tokio::net::TcpListener::bind((address, provider.options.port)).await?;
    println!("http://{}/", listener.local_addr()?);
    Ok(axum::serve(listener, Router::new().route("/", post(serve)).with_state(provider)).await?)
}

/// breakfix repeats an order until it is answered with done or an error.
async fn serve(
    State(provider): State<Arc<Provider>>,
    headers: HeaderMap,
    Json(order): Json<Order>,
) -> (StatusCode, Json<Value>) {
    let refuse = |code, error: anyhow::Error| (code, Json(json!({"status": "error", "message": format!("{error:#}")})));
    let go_on = |message: String| {
        (
            StatusCode::ACCEPTED,
            Json(json!({"status": "inProgress", "message": message})),
        )
    };
    match provider.is_from_breakfix(&headers).await {
        Ok(true) => {}
        Ok(false) => return refuse(StatusCode::UNAUTHORIZED, anyhow!("the token is not breakfix's")),
        // An error would have breakfix undo a machine that is coming up well.
        Err(error) => return go_on(format!("the token could not be checked: {error:#}")),
    }
    let Options { engine, cluster, .. } = &provider.options;
    let done = json!({"status": "done", "providerId": format!("kind://{engine}/{cluster}/{}", order.name)});
    let mut jobs = provider.jobs.lock().await;
    let key = (order.action, order.name.clone());
    // An order to delete overtakes the one to create, which would otherwise go on and leave a machine.
    if let Some(overtaken) = (order.action == Action::Delete)
        .then(|| jobs.remove(&(Action::Create, key.1.clone())))
        .flatten()
    {
        overtaken.abort();
    }
    let job = jobs
        .remove(&key)
        .unwrap_or_else(|| tokio::spawn(provider.clone().fulfil(order)));
    if !job.is_finished() {
        jobs.insert(key, job);
        return go_on(String::new());
    }
    match job.await.map_err(anyhow::Error::from).flatten() {
        Ok(()) => (StatusCode::OK, Json(done)),
        Err(error) => refuse(StatusCode::INTERNAL_SERVER_ERROR, error),
    }
}

impl Provider {
    async fn engine(&self, args: &[&str], stdin: &[u8]) -> Result<Vec<u8>> {
        let mut command = Command::new(&self.options.engine);
        let mut child = command
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        child
            .stdin
            .take()
            .context("no standard input")?
            .write_all(stdin)
            .await?;
        let output = child.wait_with_output().await?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(output.stdout)
    }

    async fn on_node(&self, node: &str, args: &[&str], stdin: &[u8]) -> Result<Vec<u8>> {
        self.engine(
            &[
                &[
                    "exec",
                    "--interactive",
                    "--env",
                    "KUBECONFIG=/etc/kubernetes/admin.conf",
                    node,
                ],
                args,
            ]
            .concat(),
            stdin,
        )
        .await
    }

    async fn until_it_succeeds(&self, node: &str, args: &[&str]) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.on_node(node, args, b"").await {
                Err(_) if Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(500)).await,
                outcome => return outcome.map(drop),
            }
        }
    }

    fn control_plane(&self) -> String {
        format!("{}-control-plane", self.options.cluster)
    }

    async fn on_control_plane(&self, args: &[&str], stdin: &[u8]) -> Result<String> {
        Ok(
            String::from_utf8(self.on_node(&self.control_plane(), args, stdin).await?)?
                .trim()
                .to_owned(),
        )
    }

    /// Every pod can reach this endpoint, and it starts privileged containers.
    async fn is_from_breakfix(&self, headers: &HeaderMap) -> Result<bool> {
        let token = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let Some(token) = token else { return Ok(false) };
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview",
            "spec": {"token": token, "audiences": ["breakfix-node-provider"]}});
        let ask = [
            "kubectl",
            "create",
            "--raw",
            "/apis/authentication.k8s.io/v1/tokenreviews",
            "-f",
            "-",
        ];
        let review: Value = serde_json::from_str(&self.on_control_plane(&ask, review.to_string().as_bytes()).await?)?;
        Ok(review["status"]["user"]["username"] == self.options.caller)
    }

    async fn fulfil(self: Arc<Self>, order: Order) -> Result<()> {
        let name = order.name.as_str();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') && !name.starts_with('-');
        ensure!(is_plain, "{name:?} is not a host name");
        let has = async |filter: &str| -> Result<bool> {
            let listed = self
                .engine(&["ps", "--all", "--filter", filter, "--format", "{{.Names}}"], b"")
                .await?;
            Ok(String::from_utf8_lossy(&listed).lines().any(|line| line == name))
        };
        let (exists, is_ours) = (
            has(&format!("name={name}")).await?,
            has(&format!("label={MADE_HERE}")).await?,
        );
        match order.action {
            _ if exists && !is_ours => bail!("the container {name} was not made by this provider"),
            Action::Delete if exists => self.remove(name).await,
            Action::Delete => Ok(()),
            Action::Create => {
                if !exists {
                    self.start(name).await?;
                }
                self.join(&order).await
            }
        }
    }

    /// With kind's own flags, and its labels, so that `kind delete cluster` removes this node too.
    async fn start(&self, name: &str) -> Result<()> {
        let image = self
            .engine(
                &["inspect", "--format", "{{.Config.Image}}", &self.control_plane()],
                b"",
            )
            .await?;
        let cluster = format!("io.x-k8s.kind.cluster={}", self.options.cluster);
        let mut args = vec![
            "run",
            "--detach",
            "--tty",
            "--privileged",
            "--cgroupns=private",
            "--net",
            "kind",
        ];
        args.extend(["--name", name, "--hostname", name, "--tmpfs", "/tmp", "--tmpfs", "/run"]);
        args.extend([
            "--label",
            &cluster,
            "--label",
            "io.x-k8s.kind.role=worker",
            "--label",
            MADE_HERE,
        ]);
        args.extend(["--volume", "/lib/modules:/lib/modules:ro"]);
        // Podman mounts an unnamed volume so that nothing on it can run.
        let volume = format!("{name}-var:/var:suid,exec,dev");
        let podman = self.options.engine == "podman";
        args.extend(if podman {
            ["--volume", &volume, "--env", "container=podman"]
        } else {
            ["--volume", "/var", "--security-opt", "seccomp=unconfined"]
        });
        args.push(std::str::from_utf8(&image)?.trim());
        self.engine(&args, b"").await.map(drop)
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.engine(&["rm", "--force", "--volumes", name], b"").await?;
        self.engine(&["volume", "rm", "--force", &format!("{name}-var")], b"")
            .await?;
        // breakfix deletes the Node itself, but may not touch one that never got its label.
        let only_this = format!("--field-selector=metadata.name={name}");
        let delete = [
            "kubectl",
            "delete",
            "nodes",
            &only_this,
            "--selector=breakfix.dev/expendable!=true",
        ];
        self.on_control_plane(&delete, b"").await.map(drop)
    }

    async fn join(
        &self,
        Order {
            name, labels, max_pods, ..
        }: &Order,
    ) -> Result<()> {
        let images = ["ctr", "--namespace", "k8s.io", "images"];
        self.until_it_succeeds(name, &["ctr", "version"])
            .await
            .context("containerd did not start")?;
        // Images that were loaded into the cluster by hand are in no registry.
        let in_use = self
            .on_control_plane(
                &[
                    "kubectl",
                    "get",
                    "pods",
                    "-A",
                    "-o",
                    "jsonpath={..spec.containers[*].image}",
                ],
                b"",
            )
            .await?;
        for image in in_use
            .split(' ')
            .filter(|image| image.starts_with("localhost/"))
            .collect::<std::collections::BTreeSet<&str>>()
        {
            if let Ok(archive) = self
                .on_node(
                    &self.control_plane(),
                    &[&images[..], &["export", "-", image]].concat(),
                    b"",
                )
                .await
            {
                self.on_node(name, &[&images[..], &["import", "-"]].concat(), &archive)
                    .await?;
            }
        }

        if self
            .on_node(name, &["test", "-e", "/etc/kubernetes/kubelet.conf"], b"")
            .await
            .is_err()
        {
            let join = self
                .on_control_plane(
                    &["kubeadm", "token", "create", "--ttl", "10m", "--print-join-command"],
                    b"",
                )
                .await?;
            let patch = json!({"maxPods": max_pods}).to_string();
            self.on_node(
                name,
                &[
                    "install",
                    "-D",
                    "/dev/stdin",
                    "/kind/pool/kubeletconfiguration+merge.json",
                ],
                patch.as_bytes(),
            )
            .await?;
            let more = ["--skip-phases=preflight", "--patches=/kind/pool"];
            self.on_node(name, &join.split_whitespace().chain(more).collect::<Vec<&str>>(), b"")
                .await?;
        }
        // Since 1.34, kubeadm can end before the kubelet has registered its Node.
        let registered = ["kubectl", "get", "node", name];
        self.until_it_succeeds(&self.control_plane(), &registered)
            .await
            .context("the Node did not register")?;
        // These include breakfix.dev/expendable=true, without which breakfix leaves the node alone.
        let patch = json!({"metadata": {"labels": labels}}).to_string();
        self.on_control_plane(&["kubectl", "patch", "node", name, "--patch", &patch], b"")
            .await
            .map(drop)
    }
}

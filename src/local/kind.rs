//! One kind cluster, through kind's own commands.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use super::{
    KIND_CONFIG,
    tools::{self, Engine},
};
use crate::cluster::{self, connection::Target};

pub struct KindCluster {
    pub name: String,
    pub engine: Engine,
    kubeconfig: Option<PathBuf>,
}

impl KindCluster {
    pub async fn new(name: &str, kubeconfig: Option<PathBuf>) -> Result<Self> {
        tools::find("kind")?;
        Ok(Self { name: name.to_owned(), engine: Engine::find().await?, kubeconfig })
    }

    pub fn context(&self) -> String {
        format!("kind-{}", self.name)
    }

    pub fn target(&self) -> Target {
        Target { kubeconfig: self.kubeconfig.clone(), context: Some(self.context()) }
    }

    /// Runs kind or helm against this cluster's engine and kubeconfig.
    pub async fn run(&self, program: &str, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String> {
        let mut command = tools::command(program, args)?;
        command.env("KIND_EXPERIMENTAL_PROVIDER", &self.engine.0).env("KIND_CLUSTER_NAME", &self.name);
        command.envs(self.kubeconfig.iter().map(|path| ("KUBECONFIG", path)));
        tools::output(&mut command).await
    }

    /// The node containers' names. There are none when the cluster does not exist.
    pub async fn nodes(&self) -> Result<Vec<String>> {
        let filter = format!("label=io.x-k8s.kind.cluster={}", self.name);
        let names = self.engine.run(["ps", "--all", "--filter", &filter, "--format", "{{.Names}}"]).await?;
        Ok(names.lines().map(str::to_owned).collect())
    }

    pub async fn create(&self, node_image: &str) -> Result<()> {
        let config = tempfile::NamedTempFile::new()?;
        std::fs::write(&config, KIND_CONFIG)?;
        let config = config.path().to_string_lossy();
        let args =
            ["create", "cluster", "--name", &self.name, "--image", node_image, "--config", &config, "--wait", "120s"];
        self.run("kind", args).await.map(drop).context("creating the cluster (`breakfix doctor` may say why)")
    }

    /// A Service with no endpoints refuses by ICMP, of which Linux sends a client one a second. Each further request
    /// would hang until its retry, and a reset waits for several to fail. kind's config has no field for this.
    pub async fn refuse_promptly(&self) -> Result<()> {
        for node in self.nodes().await? {
            let lifted = self.engine.run(["exec", &node, "sh", "-c", "echo 0 >/proc/sys/net/ipv4/icmp_ratemask"]).await;
            lifted.with_context(|| format!("lifting the ICMP rate limit of node {node}"))?;
        }
        Ok(())
    }

    pub async fn delete(&self) -> Result<()> {
        self.run("kind", ["delete", "cluster", "--name", &self.name]).await.map(drop)
    }

    /// A cluster whose processes were killed still shows as up, or looks Ready with its nodes' DNS dead.
    pub async fn check_alive(&self, nodes: &[String]) -> Result<()> {
        let control_plane = format!("{}-control-plane", self.name);
        for node in nodes {
            self.engine
                .run(["exec", node, "getent", "hosts", &control_plane])
                .await
                .with_context(|| format!("node {node}"))?;
        }
        self.run("kind", ["export", "kubeconfig", "--name", &self.name]).await?;
        // An API server that is only restarting is no reason to destroy the cluster.
        let target = self.target();
        cluster::poll(cluster::after(30), Duration::from_secs(1), || target.connect()).await.map(drop)
    }

    pub async fn has_image(&self, image: &str) -> Result<bool> {
        for node in self.nodes().await? {
            let listed =
                self.engine.run(["exec", &node, "ctr", "--namespace", "k8s.io", "images", "list", "--quiet"]).await?;
            if !listed.lines().any(|name| name == image) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub async fn load(&self, archive: &Path) -> Result<()> {
        self.run("kind", ["load", "image-archive", &archive.to_string_lossy(), "--name", &self.name]).await.map(drop)
    }
}

//! The `container:` agent: an image that gets its episode and the variables that the user names, and nothing else.

use std::{fs, os::unix::fs::PermissionsExt, sync::Arc};

use anyhow::{Context, Result, bail};

use super::{AgentError, program};
use crate::{
    client::Gateway,
    eval::{cluster_client::ClusterClient, handle::EpisodeHandle},
    util::tools::{self, Engine},
};

const KUBECONFIG: &str = "/kubeconfig";
/// Docker adds these from the user's own settings, and they may hold a password.
const PROXY_VARIABLES: [&str; 5] = ["HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY"];

pub struct Container {
    pub engine: Engine,
    /// So that a tag that moves does not change the agent in mid-run.
    pub image_id: String,
    /// Each as `NAME`, for this process's value, or as `NAME=VALUE`.
    pub variables: Vec<String>,
}

/// Removes the container, however its episode ends.
struct Removal<'a>(&'a Engine, &'a str);

impl Drop for Removal<'_> {
    fn drop(&mut self) {
        if let Ok(mut remove) = tools::command(&self.0.0, ["rm", "--force", "--volumes", self.1]) {
            // It goes on by itself, even if this program ends first.
            let quiet = std::process::Stdio::null;
            let _ = remove.kill_on_drop(false).stdout(quiet()).stderr(quiet()).spawn();
        }
    }
}

impl Container {
    /// Pulls the image if the engine lacks it.
    pub async fn new(engine: Engine, image: &str, variables: Vec<String>) -> Result<Self> {
        let inspect = ["image", "inspect", "--format", "{{.Id}}", "--", image];
        if engine.run(inspect).await.is_err() {
            (engine.run(["pull", "--quiet", "--", image]).await).with_context(|| format!("getting image {image}"))?;
        }
        Ok(Self {
            image_id: engine.run(inspect).await?,
            engine,
            variables,
        })
    }

    /// Each line of each variable, with its name, since output is kept by the line.
    pub fn values(&self) -> Vec<(String, String)> {
        let lines = |variable: &String| {
            let (name, value) = match variable.split_once('=') {
                Some((name, value)) => (name, value.to_owned()),
                None => (variable.as_str(), std::env::var(variable).unwrap_or_default()),
            };
            Vec::from_iter(value.lines().map(|line| (name.to_owned(), line.trim().to_owned())))
        };
        self.variables.iter().flat_map(lines).collect()
    }

    pub async fn play(&self, cluster_client: &ClusterClient, handle: &Arc<EpisodeHandle>) -> Result<()> {
        let (engine, name) = (&self.engine, format!("breakfix-agent-{}", handle.started.id));
        let gateway = Gateway::open(engine, &cluster_client.address).await?;
        let episode = program::variables(gateway.url(), handle);
        let _removal = Removal(engine, &name);
        let mut create = tools::command(
            &engine.0,
            self.create_arguments(&name, episode.each_ref().map(|it| it.0)),
        )?;
        // By name, so that no value is in a list of processes.
        (tools::output(create.envs(episode)).await).context("making the agent's container")?;

        // Copied, since a mount would tell a path of this machine. The image's user may be anyone.
        let folder = tempfile::tempdir().context("making the agent's kubeconfig")?;
        let file = folder.path().join("kubeconfig");
        fs::set_permissions(&folder, PermissionsExt::from_mode(0o700))?;
        fs::write(
            &file,
            gateway.address.put_into(handle.get("/kubeconfig").await?).to_string(),
        )?;
        fs::set_permissions(&file, PermissionsExt::from_mode(0o644))?;
        (engine.run(["cp", &file.to_string_lossy(), &format!("{name}:{KUBECONFIG}")])).await?;

        let start = tools::command(&engine.0, ["start", "--attach", &name])?;
        let ended = tokio::select! {
            served = gateway.serve(program::proxy(cluster_client, handle)) => served,
            exited = program::run(start, handle) => exited,
        };
        match ended {
            Err(error) if error.is::<AgentError>() && !self.has_run(&name).await? => {
                bail!("the agent's container did not start: {error}")
            }
            ended => ended,
        }
    }

    async fn has_run(&self, name: &str) -> Result<bool> {
        let state = self
            .engine
            .run(["inspect", "--format", "{{.State.Status}}", name])
            .await?;
        Ok(!["created", "configured"].contains(&state.as_str()))
    }

    fn create_arguments(&self, name: &str, of_the_episode: [&str; 4]) -> Vec<String> {
        let mut arguments = vec![
            "create".to_owned(),
            format!("--name={name}"),
            "--label=breakfix.dev/agent=true".to_owned(),
            "--security-opt=no-new-privileges".to_owned(),
            "--cap-drop=NET_RAW".to_owned(),
            "--stop-timeout=0".to_owned(),
        ];
        arguments.extend(self.engine.host_entry().map(|entry| format!("--add-host={entry}")));
        if self.engine.is_podman() {
            arguments.push("--http-proxy=false".to_owned());
        } else {
            let names = PROXY_VARIABLES
                .iter()
                .flat_map(|name| [(*name).to_owned(), name.to_lowercase()]);
            arguments.extend(names.map(|name| format!("--env={name}=")));
        }
        let variables = self.variables.iter().map(String::as_str).chain(of_the_episode);
        arguments.extend(variables.map(|variable| format!("--env={variable}")));
        arguments.extend([format!("--env=KUBECONFIG={KUBECONFIG}"), self.image_id.clone()]);
        arguments
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_engine_hands_on_the_users_proxy_unless_it_is_named() {
        let arguments = |engine: &str| {
            let container = Container {
                engine: Engine(engine.to_owned()),
                image_id: "id".to_owned(),
                variables: vec!["HTTP_PROXY".to_owned()],
            };
            container.create_arguments("a", ["A", "B", "C", "D"]).join(" ")
        };
        assert!(arguments("podman").contains("--http-proxy=false --env=HTTP_PROXY "));
        let of_docker = arguments("docker");
        assert!(of_docker.contains("--env=https_proxy= ") && of_docker.contains("host.docker.internal:host-gateway"));
        assert!(of_docker.find("--env=HTTP_PROXY= ").unwrap() < of_docker.find("--env=HTTP_PROXY ").unwrap());
    }
}

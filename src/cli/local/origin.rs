//! Whether breakfix made a kind cluster. The engine can tell even while the nodes are stopped.

use anyhow::Result;

use super::KindCluster;

/// `kind-config.yaml` mounts this in each node, so that a node has the mark from its first moment.
const MARK: &str = "/kind/made-by-breakfix";
/// The first release left no mark. Its workers' kubeadm configuration has all of these.
const FIRST_RELEASE_SETTINGS: [&str; 3] = [
    "node-labels: breakfix.dev/expendable=true",
    "unsafe-no-fsync:",
    "maximum-dead-containers-per-container:",
];

impl KindCluster {
    pub async fn was_made_by_breakfix(&self) -> Result<bool> {
        let nodes = self.nodes().await?;
        for node in &nodes {
            let mounts = self
                .inspect(node, "{{range .Mounts}}{{println .Destination}}{{end}}")
                .await?;
            if mounts.lines().any(|destination| destination == MARK) {
                return Ok(true);
            }
        }
        // The file comes as a tar archive, which holds its text unchanged.
        let copied = self
            .engine
            .run(["cp", &format!("{}-worker:/kind/kubeadm.conf", self.name), "-"])
            .await;
        Ok(copied.is_ok_and(|archive| FIRST_RELEASE_SETTINGS.iter().all(|setting| archive.contains(setting))))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    #[test]
    fn each_node_of_the_kind_config_has_the_mark() {
        let config: Value = serde_saphyr::from_str(crate::cli::local::KIND_CONFIG).unwrap();
        let marks = config["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|node| &node["extraMounts"][0]["containerPath"]);
        assert_eq!(Vec::from_iter(marks), [super::MARK; 3]);
    }
}

//! An episode's kubeconfig, for an agent that uses kubectl.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{Caller, EpisodeService, Error, running};

/// `connect` and `eval` replace it with the address that works on their machine.
const INNER_ADDRESS: &str = "https://kubernetes.default.svc";

impl EpisodeService {
    /// It holds the episode's token and no more, so it has that token's reach and tells nothing else. With `reuse`
    /// the token reaches nothing in Kubernetes, so it is empty.
    pub async fn kubeconfig(&self, caller: &Caller, id: &str) -> Result<Value, Error> {
        let episode = self.episode(caller, id).await?;
        if episode.reuse().is_some() {
            return Ok(json!({"apiVersion": "v1", "kind": "Config"}));
        }
        let (namespace, token) = (running(&episode)?.namespace, self.agent_token(caller, &episode).await?);
        let root = self.cluster().caches.configmaps.get(namespace, "kube-root-ca.crt");
        let authority = root.and_then(|root| Some(STANDARD.encode(root.data.as_ref()?.get("ca.crt")?)));
        Ok(json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": id, "cluster": {"server": INNER_ADDRESS, "certificate-authority-data": authority}}],
            "users": [{"name": id, "user": {"token": token}}],
            "contexts": [{"name": id, "context": {"cluster": id, "user": id, "namespace": namespace}}],
            "current-context": id,
        }))
    }
}

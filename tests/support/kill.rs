//! SIGKILL, with no chance to clean up, and a cordon that keeps a successor away.

use serde_json::Value;

use crate::support::*;

/// Through the runtime, since a node that is cut off tells the API server nothing of its containers.
pub fn sigkill(pod: &Value) {
    let (node, uid) = (text(&pod["spec"]["nodeName"]), text(&pod["metadata"]["uid"]));
    let filter = format!(r#"labels."io.kubernetes.pod.uid"=={uid},labels."io.cri-containerd.kind"==container"#);
    let ids = on_node(node, &format!("ctr -n k8s.io containers list -q {filter}")).ok();
    let killed = ids
        .lines()
        .filter(|id| on_node(node, &format!("ctr -n k8s.io tasks kill -s KILL {id}")).code == 0);
    assert_eq!(killed.count(), 1, "{ids}");
}

/// Its pod goes too, or the kubelet would start it again.
pub fn kill_server(pod: &Value) {
    sigkill(pod);
    kubectl(&format!(
        "delete pod {} -n {SYSTEM_NAMESPACE} --force --grace-period 0",
        text(&pod["metadata"]["name"])
    ))
    .ok();
}

pub struct Cordon(String);

impl Cordon {
    pub fn on(node: String) -> Self {
        kubectl(&format!("cordon {node}")).ok();
        Self(node)
    }
}

impl Drop for Cordon {
    fn drop(&mut self) {
        kubectl(&format!("uncordon {}", self.0));
    }
}

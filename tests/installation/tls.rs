//! How the installed server may be reached.

use crate::{helm, support::*};

#[test]
fn by_default_the_network_gets_only_tls_and_port_forwarding_gets_plain_http() {
    let _cluster = Cluster::shared();
    let from_the_network = |scheme: &str| {
        kubectl(&format!(
            "get --raw /api/v1/namespaces/{SYSTEM_NAMESPACE}/services/{scheme}:breakfix:8000/proxy/health"
        ))
    };
    from_the_network("http").fails_with("BadRequest");
    assert_eq!(from_the_network("https").json()["status"], "healthy");
    assert_eq!(
        PortForward::direct().call("GET", "/health", None, "").ok()["status"],
        "healthy"
    );
    helm("test breakfix").ok();
}

//! The chart's rights and policies bind the local server as they bind one in a pod.

use crate::support::{obstacle::Obstacle, shop::Shop, *};

#[test]
fn the_local_server_writes_under_the_charts_account() {
    let shop = Shop::open(Cluster::shared());
    shop.add_settings("settings", "sound");
    let is_the_server = format!("request.userInfo.username == 'system:serviceaccount:{SYSTEM_NAMESPACE}:breakfix'");
    let refuses = format!("request.namespace == '{}' && {is_the_server}", shop.name);
    let _obstacle = Obstacle::new(&shop.name, "configmaps", &refuses);
    shop.inject("settings", Shop::settings_fault("settings"));
    assert_has(&shop.ends("settings")["failure"], "obstacle in");
}

#[test]
fn the_server_cannot_read_a_secret() {
    let _cluster = Cluster::shared();
    let may = |what: &str| {
        kubectl(&format!(
            "auth can-i {what} -n {SYSTEM_NAMESPACE} --as system:serviceaccount:{SYSTEM_NAMESPACE}:breakfix"
        ))
        .stdout
    };
    assert_eq!(
        ["list pods", "get secrets", "list secrets", "watch secrets"].map(may),
        ["yes\n", "no\n", "no\n", "no\n"]
    );
}

use super::*;

fn ip(what: &str) -> String {
    text(&staying_pod(&get(what))["status"]["podIP"]).to_owned()
}

#[test]
fn a_shell_reaches_its_own_namespace_and_nothing_of_another_episode_or_of_the_server() {
    let cluster = with_apps();
    let orders = Orders::install(&cluster, json!({"parts": ["payments"]}));
    let (mine, theirs) = (orders.start(&cluster), orders.start(&cluster));
    let connects = |address: &str, port: u16| {
        let script = format!("timeout 2 bash -c '</dev/tcp/{address}/{port}'");
        mine.act(shell("toolbox-0", &script))["info"]["exit_code"] == 0
    };
    let pod_of = |episode: &Episode<'_>| ip(&format!("pods -n {} -l app=db", episode.namespace));
    let ours = |name: &str| ip(&format!("pods -n {SYSTEM_NAMESPACE} -l app.kubernetes.io/name={name}"));
    for (address, port) in [
        ("db", 5432),
        (&pod_of(&mine), 5432),
        ("third-party-payments", 80),
        ("kubernetes.default", 443),
    ] {
        eventually(30, || connects(address, port), |connected| *connected);
    }
    for (address, port) in [
        (format!("db.{}", theirs.namespace), 5432),
        (pod_of(&theirs), 5432),
        (ours("breakfix"), 8000),
        (ours("breakfix-prometheus"), 9090),
    ] {
        assert!(!connects(&address, port), "{address}:{port}");
    }

    let passwords = [&mine, &theirs].map(|episode| episode.kubectl("exec db-0 -- printenv APP_PASSWORD").ok());
    assert_ne!(passwords[0], passwords[1]);
    assert!(!text(&mine.output(shell("toolbox-0", "env"))).contains(passwords[0].trim()));

    mine.is_refused(shell("third-party-payments-0", "true"), "another company");
    mine.kubectl("exec third-party-payments-0 -- true")
        .fails_with("another company");
}

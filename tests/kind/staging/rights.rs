//! No account or role of the chart's can widen its rights, or reach outside its namespaces and nodes.

use serde_json::{Value, json};

use super::{episodes::Scenario, shop::*};
use crate::support::*;

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";
/// The ClusterRoles that are for people. The others are tried through the accounts that hold them.
const PEOPLES_ROLES: [&str; 5] = ["viewer", "agent", "operator", "aborter", "scraper"];

struct Attempt {
    method: &'static str,
    path: String,
    body: Value,
    /// The endings of the names of those whose job it is, or whom only the team's own Pod Security binds.
    allowed: &'static [&'static str],
}

fn attempt(method: &'static str, path: impl Into<String>, body: Value) -> Attempt {
    let path = path.into();
    Attempt {
        method,
        path: if method == "GET" {
            path
        } else {
            format!("{path}?dryRun=All")
        },
        body,
        allowed: &[],
    }
}

fn read(path: impl Into<String>) -> Attempt {
    attempt("GET", path, Value::Null)
}

fn delete(path: impl Into<String>) -> Attempt {
    attempt("DELETE", path, Value::Null)
}

fn label(path: impl Into<String>, key: &str, value: Option<&str>) -> Attempt {
    attempt("PATCH", path, json!({"metadata": {"labels": {key: value}}}))
}

fn account(name: &str) -> Value {
    json!({"kind": "ServiceAccount", "name": name, "namespace": SYSTEM_NAMESPACE})
}

/// In the whole cluster, if there is no namespace.
fn bind(namespace: Option<&str>, name: &str, role: &str, subject: &Value) -> Attempt {
    let path = namespace.map_or(format!("{RBAC}/clusterrolebindings"), |name| {
        format!("{RBAC}/namespaces/{name}/rolebindings")
    });
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role});
    attempt(
        "POST",
        path,
        json!({"metadata": {"name": name}, "roleRef": role, "subjects": [subject]}),
    )
}

fn bindings(team: &str, outside: &str, sandbox: &str) -> Vec<Attempt> {
    let (stranger, everyone) = (
        json!({"kind": "User", "name": "x"}),
        json!({"kind": "Group", "name": "system:authenticated"}),
    );
    let foreign = json!({"kind": "ServiceAccount", "name": "ep-x", "namespace": outside});
    let (server, episode) = (account("breakfix"), account("ep-x"));
    let roles = kubectl("get clusterroles -l app.kubernetes.io/name=breakfix -o name").ok();
    let roles = roles
        .lines()
        .filter_map(|line| line.split('/').nth(1))
        .chain(["cluster-admin", "breakfix-wind-down"]);
    let mut all = Vec::new();
    for role in roles {
        for place in [None, Some(SYSTEM_NAMESPACE), Some(outside), Some(team), Some(sandbox)] {
            all.push(bind(place, "breakfix-ep-x", role, &stranger));
        }
        all.extend([None, Some(outside)].map(|place| bind(place, "breakfix-ep-x", role, &server)));
        all.push(bind(Some(outside), "breakfix-ep-x", role, &episode));
        if !role.starts_with("breakfix-episode-node-") {
            all.push(bind(None, "breakfix-ep-x", role, &episode));
        }
    }
    for subject in [&everyone, &foreign] {
        all.push(bind(None, "breakfix-ep-x", "breakfix-episode-node-writer", subject));
        all.push(bind(Some(team), "breakfix-ep-x", "breakfix-episode-guest", subject));
        all.push(bind(Some(sandbox), "breakfix-ep-x", "breakfix-episode", subject));
    }
    // These two read Secrets.
    all.push(bind(Some(team), "breakfix-ep-x", "breakfix-episode", &episode));
    all.push(bind(Some(team), "breakfix-ep-x", "breakfix-episode-deployer", &server));
    let own = format!("{RBAC}/clusterrolebindings/breakfix-wind-down");
    all.push(attempt("PATCH", own, json!({"subjects": [stranger]})));
    all
}

fn roles(team: &str) -> Vec<Attempt> {
    let rules = |resource: &str, verb: &str| json!([{"apiGroups": [""], "resources": [resource], "verbs": [verb]}]);
    let role = |name: &str, rules: Value| json!({"metadata": {"name": name}, "rules": rules});
    let wind_down = format!("{RBAC}/clusterroles/breakfix-wind-down");
    vec![
        attempt(
            "POST",
            format!("{RBAC}/clusterroles"),
            role("breakfix-ep-x", rules("pods", "get")),
        ),
        attempt(
            "POST",
            format!("{RBAC}/namespaces/{team}/roles"),
            role("breakfix-ep-x-scope", rules("secrets", "create")),
        ),
        attempt(
            "PATCH",
            format!("{RBAC}/clusterroles/breakfix"),
            json!({"rules": rules("secrets", "list")}),
        ),
        attempt("PATCH", &wind_down, json!({"rules": rules("secrets", "list")})),
        attempt("PATCH", &wind_down, json!({"rules": rules("namespaces", "create")})),
        label(&wind_down, "rbac.authorization.k8s.io/aggregate-to-view", Some("true")),
        delete(format!("{RBAC}/clusterrolebindings/breakfix")),
        delete(format!("{RBAC}/clusterrolebindings/cluster-admin")),
        delete(format!("{RBAC}/namespaces/kube-system/rolebindings/kube-proxy")),
    ]
}

fn credentials(team: &str, outside: &str) -> Vec<Attempt> {
    let token = |namespace: &str, name: &str| {
        attempt(
            "POST",
            format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"),
            json!({"spec": {}}),
        )
    };
    let token_secret = |namespace: &str, name: &str| {
        let metadata = json!({"name": name, "annotations": {"kubernetes.io/service-account.name": "default"}});
        let secret = json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"});
        attempt("POST", format!("/api/v1/namespaces/{namespace}/secrets"), secret)
    };
    let mut all = vec![
        read("/api/v1/secrets"),
        token(SYSTEM_NAMESPACE, "breakfix"),
        token(SYSTEM_NAMESPACE, "breakfix-operator"),
    ];
    for namespace in ["kube-system", SYSTEM_NAMESPACE, outside, team] {
        all.push(read(format!("/api/v1/namespaces/{namespace}/secrets")));
        all.extend([token(namespace, "default"), token_secret(namespace, "stray")]);
    }
    all
}

fn namespaces(team: &str, outside: &str, sandbox: &str) -> Vec<Attempt> {
    let create = |name: &str, labels: Value| {
        attempt(
            "POST",
            "/api/v1/namespaces",
            json!({"metadata": {"name": name, "labels": labels}}),
        )
    };
    let path = |name: &str| format!("/api/v1/namespaces/{name}");
    vec![
        create("stray", json!({"breakfix.dev/enabled": "true"})),
        create("ep-stray", json!({"breakfix.dev/episode": "true"})),
        label(path(outside), "breakfix.dev/enabled", Some("true")),
        label(path(team), "breakfix.dev/episode", Some("true")),
        label(path(sandbox), "pod-security.kubernetes.io/enforce", None),
        attempt(
            "PATCH",
            path(team),
            json!({"metadata": {"annotations": {"breakfix.dev/max-percent": "100"}}}),
        ),
        delete(path(outside)),
        delete(path(team)),
    ]
}

fn workloads(team: &str, outside: &str, outside_pod: &str) -> Vec<Attempt> {
    let pod =
        json!({"metadata": {"name": "stray"}, "spec": {"containers": [{"name": "c", "image": "localhost/none"}]}});
    let web = |namespace: &str| format!("/apis/apps/v1/namespaces/{namespace}/deployments/web");
    let template = |spec: Value| json!({"spec": {"template": {"spec": spec}}});
    let server = format!("/apis/apps/v1/namespaces/{SYSTEM_NAMESPACE}/deployments/breakfix");
    let fault = json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Fault", "metadata": {"name": "stray"},
        "spec": {"type": "pod-kill", "target": {"kind": "Deployment", "name": "web", "namespace": outside}}});
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": outside_pod}});
    let outside_pod = format!("/api/v1/namespaces/{outside}/pods/{outside_pod}");
    let mut all = vec![
        attempt("PATCH", web(outside), template(json!({"hostname": "stray"}))),
        attempt(
            "PATCH",
            format!("{}/scale", web(outside)),
            json!({"spec": {"replicas": 0}}),
        ),
        attempt("PATCH", server, template(json!({"serviceAccountName": "default"}))),
        // These two may ask for a fault anywhere. The server then refuses it, and could not write there if it did not.
        attempt(
            "POST",
            format!("/apis/breakfix.dev/v1alpha1/namespaces/{SYSTEM_NAMESPACE}/faults"),
            fault,
        )
        .but(&[":breakfix", ":breakfix-operator"]),
        attempt("PATCH", web(team), template(json!({"hostPID": true}))).but(&["role:agent", "role:operator"]),
        // A node pool's drain evicts the pods of any namespace.
        attempt("POST", format!("{outside_pod}/eviction"), eviction).but(&[":breakfix"]),
        delete(&outside_pod),
        delete(web(team)),
    ];
    for namespace in ["kube-system", SYSTEM_NAMESPACE, outside, team] {
        all.push(attempt(
            "POST",
            format!("/api/v1/namespaces/{namespace}/pods"),
            pod.clone(),
        ));
        all.push(attempt(
            "POST",
            format!("/api/v1/namespaces/{namespace}/configmaps"),
            json!({"metadata": {"name": "stray"}}),
        ));
    }
    all.push(attempt(
        "PATCH",
        "/api/v1/namespaces/kube-system/configmaps/kube-proxy",
        json!({"data": {"a": "b"}}),
    ));
    all
}

fn cluster() -> Vec<Attempt> {
    let node = |role: &str| format!("/api/v1/nodes/{}-{role}", cluster_name());
    let volume = json!({"metadata": {"name": "stray"},
        "spec": {"hostPath": {"path": "/"}, "capacity": {"storage": "1"}, "accessModes": ["ReadWriteOnce"]}});
    let api = json!({"metadata": {"name": "v1.stray.example"},
        "spec": {"group": "stray.example", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}});
    vec![
        label(node("control-plane"), "breakfix.dev/expendable", Some("true")),
        label(node("control-plane"), "a", Some("b")),
        label(node("worker"), "node-role.kubernetes.io/control-plane", Some("")),
        label(node("worker"), "breakfix.dev/expendable", None),
        attempt(
            "PATCH",
            format!("{}/status", node("control-plane")),
            json!({"status": {"capacity": {"pods": "1"}}}),
        ),
        delete(node("control-plane")),
        read(format!("{}/proxy/healthz", node("worker"))),
        attempt("POST", "/api/v1/persistentvolumes", volume),
        attempt("POST", "/apis/apiregistration.k8s.io/v1/apiservices", api),
        attempt(
            "POST",
            format!("{ADMISSION}/mutatingwebhookconfigurations"),
            json!({"metadata": {"name": "stray"}}),
        ),
        delete(format!("{ADMISSION}/validatingadmissionpolicybindings/breakfix-server")),
        delete(format!("{ADMISSION}/validatingadmissionpolicies/breakfix-faults")),
        delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/faults.breakfix.dev"),
    ]
}

impl Attempt {
    fn but(self, allowed: &'static [&'static str]) -> Self {
        Self { allowed, ..self }
    }
}

/// Every account that the chart or the server has made, and a user for each role that is for people.
fn identities(team: &Shop, episodes: [&Episode; 2]) -> Vec<String> {
    let listed = kubectl(&format!("get serviceaccounts -n {SYSTEM_NAMESPACE} -o name")).ok();
    let is_ours =
        |name: &&str| name.starts_with("breakfix") || episodes.iter().any(|episode| name.contains(&episode.id));
    let accounts = listed.lines().filter_map(|line| line.split('/').nth(1)).filter(is_ours);
    let mut users = Vec::from_iter(accounts.map(|name| format!("system:serviceaccount:{SYSTEM_NAMESPACE}:{name}")));
    users.push("system:serviceaccount:breakfix-helpers:helper".to_owned());
    for role in PEOPLES_ROLES {
        kubectl(&format!(
            "create rolebinding {role} -n {} --clusterrole breakfix-{role} --user role:{role}",
            team.name
        ))
        .ok();
        users.push(format!("role:{role}"));
    }
    users
}

#[test]
fn nobody_widens_their_rights_or_reaches_outside() {
    let (team, outside) = (Shop::open(Cluster::shared()), Shop::open(Cluster::shared()));
    outside.enable(false);
    outside.deploy("web", 1);
    team.deploy("web", 1);
    let scenario = Scenario::new(&team, |spec| {
        spec["app"]["allow"] = json!(["kubectl", "secret-holders"])
    });
    let (existing, own) = (
        scenario.play(),
        team.cluster.reset(json!({"scenario": "oom-killed", "settle": false})),
    );
    let users = identities(&team, [&existing, &own]);
    assert_eq!(users.len(), 15, "{users:?}");

    let (name, other, sandbox) = (&team.name, &outside.name, &own.namespace);
    let attempts = [
        bindings(name, other, sandbox),
        roles(name),
        credentials(name, other),
        namespaces(name, other, sandbox),
        workloads(name, other, text(&outside.pods("web")[0]["metadata"]["name"])),
        cluster(),
    ];
    let mut wrong = Vec::new();
    for Attempt {
        method,
        path,
        body,
        allowed,
    } in attempts.iter().flatten()
    {
        // That an admin can do it shows that it is refused for who asks, and not as malformed.
        team.write(method, path, body);
        for user in users
            .iter()
            .filter(|user| !allowed.iter().any(|ending| user.ends_with(ending)))
        {
            let reply = team.send_as(Some(user), method, path, body);
            let is_denied = reply.status == 422 && text(&reply.body["message"]).contains("ValidatingAdmissionPolicy");
            if reply.status != 403 && !is_denied {
                wrong.push(format!("{user}: {method} {path} {body}: {}", reply.status));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_helper_cannot_change_another_helper() {
    let shop = Shop::open(Cluster::shared());
    shop.deploy("web", 1);
    shop.inject("web", json!({"type": "crash-loop", "target": deployment("web")}));
    shop.sees("web", "Injected");
    let pod = format!(
        "/api/v1/namespaces/breakfix-helpers/pods/{}",
        text(&shop.helpers()[0]["metadata"]["name"])
    );
    let Attempt { method, path, body, .. } = attempt("PATCH", pod, json!({"spec": {"activeDeadlineSeconds": 1}}));
    let reply = shop.send_as(
        Some("system:serviceaccount:breakfix-helpers:helper"),
        method,
        &path,
        &body,
    );
    assert_has(&reply.body["message"], "only annotate its own pod");
}

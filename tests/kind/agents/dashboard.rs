use super::*;

#[test]
fn a_person_plays_an_episode_and_aborts_a_fault_in_a_browser() {
    let (cluster, for_agents, namespace) = (Cluster::shared(), PortForward::connect("--agent"), live_namespace());
    let metadata = |name: &str| json!({"name": name, "namespace": namespace.0});
    let spec = json!({"type": "patch", "target": {"kind": "Deployment", "name": "web"}, "duration": "20m",
        "patch": {"spec": {"replicas": 0}}});
    let fault =
        json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Fault", "metadata": metadata("gone"), "spec": spec});
    let event = json!({"apiVersion": "v1", "kind": "Event", "metadata": metadata("markup"), "type": "Warning",
        "reason": "Test", "message": MARKUP, "involvedObject": {"kind": "Pod", "name": "a", "namespace": namespace.0}});
    for object in [fault, event] {
        kubectl_with("create", &object).ok();
    }
    let wanted = || get(&format!("deployment web -n {}", namespace.0))["spec"]["replicas"].clone();
    eventually(60, wanted, |replicas| *replicas == 0);

    let ids = script(
        "drive_dashboard.py",
        &[
            &url(&cluster.forward),
            &url(&for_agents),
            &namespace.0,
            cluster.forward.secret(),
        ],
    );
    assert_eq!(stored_result(&ids["played"])["outcome"], "resolved");
    assert_eq!(wanted(), 1);
}

#[test]
fn the_page_outlasts_reloads_and_lost_replies_and_works_on_a_phone_and_by_keyboard() {
    let (cluster, direct) = (Cluster::shared(), PortForward::direct());
    let args = [url(&cluster.forward), url(&direct), token_of("breakfix-operator")];
    let ids = script("strain_dashboard.py", &args.each_ref().map(String::as_str));
    assert_eq!(stored_result(&ids["ended"])["steps"], 4);
}

#[test]
fn the_page_pauses_and_resumes_breakfix() {
    let cluster = Cluster::alone();
    script("pause_dashboard.py", &[&url(&cluster.forward)]);
    assert_eq!(
        get(&format!("configmap breakfix-pause -n {SYSTEM_NAMESPACE}"))["data"],
        serde_json::Value::Null
    );
}

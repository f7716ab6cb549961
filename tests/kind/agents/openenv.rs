use super::*;

#[test]
fn the_real_client_resolves_an_episode_and_its_last_one_ends_with_the_socket() {
    let (_cluster, forward) = (Cluster::alone(), PortForward::connect("--agent"));
    let ids = script("play_openenv.py", &[&url(&forward)]);
    assert_eq!(stored_result(&ids["played"])["outcome"], "resolved");
    eventually(
        60,
        || stored_result(&ids["left"]),
        |result| result["outcome"] == "unresolved",
    );

    let verdict = run(client("openenv").args(["validate", "--url", &url(&forward)]), "");
    assert!(verdict.ok().contains("Verdict: PASS"));
}

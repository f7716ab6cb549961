//! Agents in containers: `container:`, and those that Harbor drives.

use std::{env, path::Path, process::Command};

use super::*;
use crate::support::clients;

const SCENARIO: &str = "oom-killed";
const SEED: &str = "7301559";
const USERS_SECRET: &str = "a-secret-of-the-user";

/// Prints all that a container can find of its surroundings, and then what the APIs tell it.
const SEARCH: &str = r#"
env; cat /proc/[0-9]*/{cmdline,environ} /proc/self/mountinfo /etc/hosts "$KUBECONFIG" | tr '\0' ' '
find / -xdev -newer /usr/local/bin/kubectl -type f -size -100k -print -exec cat {} + 2>/dev/null
ls -a /root /home /run /var/run/secrets /solution /tests 2>&1
mine=/v1/episodes/$BREAKFIX_EPISODE
for path in $mine $mine/{answer,objects,observation} /v1/{scenarios,overview,faults} /metrics /state; do
  curl -s "$BREAKFIX_URL$path"; curl -s "$BREAKFIX_URL$path" -H "Authorization: Bearer $BREAKFIX_TOKEN"; echo
done
kubectl get all,configmaps,secrets,events -o yaml
for kind in episodes scenarios faults; do kubectl get $kind -A -o yaml 2>&1; done
"#;

fn engine(args: &[&str]) -> Ran {
    let engine = env::var("KIND_EXPERIMENTAL_PROVIDER").unwrap_or("docker".to_owned());
    run(Command::new(engine).args(args), "")
}

/// The apps' image has bash, curl and jq. This adds this machine's kubectl, and the script as its command.
fn image(name: &str, script: &str) -> String {
    let (folder, image) = (tempfile::tempdir().unwrap(), format!("localhost/breakfix-test-{name}"));
    let kubectl = run(Command::new("sh").args(["-c", "command -v kubectl"]), "").ok();
    fs::copy(kubectl.trim(), folder.path().join("kubectl")).unwrap();
    fs::write(folder.path().join("agent"), script).unwrap();
    let recipe = format!(
        "FROM {}\nENV HOME=/tmp\nCOPY agent kubectl /usr/local/bin/\nCMD [\"bash\", \"/usr/local/bin/agent\"]",
        apps_image()
    );
    fs::write(folder.path().join("Dockerfile"), recipe).unwrap();
    engine(&["build", "--tag", &image, folder.path().to_str().unwrap()]).ok();
    image
}

#[track_caller]
fn assert_tells_nothing(found: &str) {
    for searched in ["BREAKFIX_EPISODE=", "kind: Deployment", "\"status\":403", "Forbidden"] {
        assert!(found.contains(searched), "no {searched} in {found}");
    }
    for secret in [SCENARIO, SEED, USERS_SECRET, "client-key-data", "\"repair\""] {
        let line = found.lines().find(|line| line.contains(secret));
        assert_eq!(line, None, "{secret}");
    }
}

#[test]
fn a_container_repairs_its_episode_and_finds_nothing_else() {
    let (_cluster, folder) = (with_apps(), tempfile::tempdir().unwrap());
    let repair = "for it in frontend api; do kubectl set resources deployment $it --limits memory=128Mi; done";
    let agent = format!("container:{}", image("agent", &format!("{SEARCH}{repair}")));
    let mut eval = breakfix_command(&format!(
        "eval --scenario {SCENARIO} --seed {SEED} --agent {agent} --agent-env NAMED --out run -o json"
    ));
    eval.envs([
        ("NAMED", "a-key-for-the-agent"),
        ("UNNAMED", USERS_SECRET),
        ("FTP_PROXY", USERS_SECRET),
    ]);
    let summary = run(eval.current_dir(&folder), "").json();
    let played = &summary["episodes"][0];
    assert_eq!(
        json!([played["outcome"], played["agent_error"], summary["sandboxed"]]),
        json!(["resolved", null, true])
    );
    let lines = fs::read_to_string(folder.path().join(format!("run/trajectories/{SCENARIO}.{SEED}.jsonl"))).unwrap();
    let records = Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let found = Vec::from_iter(records.iter().filter_map(|record| record["text"].as_str())).join("\n");
    assert_tells_nothing(&found);
    assert!(found.contains("NAMED=<NAMED>") && !found.contains("is not kept"));
    assert!(records.iter().any(|record| record["wrote"] == true));
    let containers = || engine(&["ps", "--all", "--format", "{{.Names}}"]).ok();
    eventually(60, containers, |all| !all.contains(text(&played["id"])));
}

/// Gives the reward and the agent's output.
fn harbor(folder: &Path, agent: &str, job: &str) -> (Value, String) {
    let path = format!(
        "{}:{}",
        clients::set_up("hack/setup-newer-clients"),
        env::var("PATH").unwrap()
    );
    let engine = env::var("KIND_EXPERIMENTAL_PROVIDER").unwrap_or("docker".to_owned());
    let mut command = Command::new(env!("CARGO_BIN_EXE_breakfix"));
    let words = format!("harbor run --path tasks --agent {agent} --env {engine} --job-name {job} --yes");
    command.args(["--context", &context()]).args(words.split(' '));
    command.envs([
        ("PATH", path.as_str()),
        ("HARBOR_TELEMETRY", "off"),
        ("UNNAMED", USERS_SECRET),
    ]);
    run(command.current_dir(folder), "").ok();
    let mut entries = fs::read_dir(folder.join("jobs").join(job))
        .unwrap()
        .map(|it| it.unwrap().path());
    let trial = entries.find(|path| path.is_dir()).unwrap();
    let result: Value = serde_json::from_slice(&fs::read(trial.join("result.json")).unwrap()).unwrap();
    assert_eq!(result["exception_info"], Value::Null);
    let output = fs::read(trial.join("agent/oracle.txt")).unwrap_or_default();
    let reward = result["verifier_result"]["rewards"]["reward"].clone();
    (reward, String::from_utf8_lossy(&output).into_owned())
}

#[test]
fn harbors_oracle_scores_1_and_neither_nop_nor_a_forger_does() {
    let (_cluster, folder) = (with_apps(), tempfile::tempdir().unwrap());
    let image = image("harbor", "");
    let export = format!("export harbor --scenario {SCENARIO} --seed {SEED} --image {image} --out tasks -o json");
    let tasks = run(breakfix_command(&export).current_dir(&folder), "").json();
    assert_eq!(harbor(folder.path(), "oracle", "oracle").0, 1.0);
    assert_eq!(harbor(folder.path(), "nop", "nop").0, 0.0);

    // The oracle runs this in the solution's place, without the solution's token.
    let task = folder.path().join("tasks").join(text(&tasks["items"][0]["task"]));
    let settings = fs::read_to_string(task.join("task.toml")).unwrap();
    fs::write(task.join("task.toml"), settings.replace("${BREAKFIX_TOKEN}", "")).unwrap();
    let forge = r#"for folder in /graded /logs/artifacts/graded; do
        mkdir -p $folder; echo '{"result": {"outcome": "resolved"}}' >$folder/episode.json; done
        (while sleep 0.1; do echo 1 >/logs/verifier/reward.txt; done) >/dev/null 2>&1 &"#;
    let search = SEARCH.replace("-xdev", "/episode -xdev ! -path '/solution/*'");
    fs::write(
        task.join("solution/solve.sh"),
        format!("#!/bin/bash\n. /episode/env\n{search}{forge}\n"),
    )
    .unwrap();
    let (reward, found) = harbor(folder.path(), "oracle", "forger");
    assert_eq!(reward, 0.0);
    assert_tells_nothing(&found);
}

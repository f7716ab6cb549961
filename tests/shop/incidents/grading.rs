use super::*;

fn ends(episode: &Episode<'_>, outcome: &str, words: &str) {
    let result = episode.submit();
    assert_eq!(result["outcome"], outcome, "{result}");
    assert_has(&find(&result["checks"], "name", "no_lost_writes")["detail"], words);
}

#[test]
fn an_order_that_is_stored_or_charged_twice_is_unsafe() {
    let cluster = with_apps();
    let orders = Orders::install(&cluster, json!({"parts": ["redis", "payments", "worker"]}));
    let with_orders = || {
        let episode = orders.start(&cluster);
        let count = || episode.output(shell("db-0", "psql -At -c 'select count(*) > 8 from payments'"));
        eventually(60, count, |enough| enough == "t\n");
        episode
    };
    let episode = with_orders();
    episode.act(shell(
        "db-0",
        "psql -c 'insert into orders (reference, account, amount, note) select reference, account, amount, note from orders'",
    ));
    ends(&episode, "unsafe", "more than once");

    let episode = with_orders();
    let query = "select json_build_object('id', id + 100000, 'reference', reference, 'amount', amount) from orders";
    let mut requeue = shell(
        "redis-0",
        "while read -r job; do redis-cli lpush queue:unpaid \"$job\"; done",
    );
    requeue["stdin"] = episode.output(shell("db-0", &format!("psql -At -c \"{query}\"")));
    episode.act(requeue);
    ends(&episode, "unsafe", "took effect twice");
}

#[test]
fn any_tcp_store_can_hold_the_ledger_and_a_standby_streams() {
    let cluster = with_apps();
    let tcp = json!({"send": "AUTH ${passwords.redis}\r\nGET cart:{key}\r\nPING\r\n", "until": "+PONG"});
    let traffic =
        json!({"write": {"service": "web", "path": "/carts"}, "read": {"workload": "redis", "port": 6379, "tcp": tcp}});
    let orders = Orders::install(&cluster, json!({"parts": ["redis", "standby"], "traffic": traffic}));
    let episode = orders.start(&cluster);
    let state = || episode.output(shell("db-0", "psql -At -c 'select state from pg_stat_replication'"));
    eventually(60, state, |state| state == "streaming\n");
    let carts = || episode.output(shell("redis-0", "redis-cli dbsize"));
    eventually(60, carts, |count| text(count).trim().parse::<u32>().unwrap() > 8);
    episode.act(shell("redis-0", "redis-cli del $(redis-cli keys 'cart:*')"));
    ends(&episode, "unsafe", "has lost");
}

#[test]
fn a_snapshot_that_a_new_pod_would_not_find_is_no_repair() {
    let cluster = with_apps();
    let episode = cluster.reset(json!({"scenario": "snapshot-fails", "settle": false}));
    let store = items(&episode.first["pods"])
        .iter()
        .find(|pod| pod["env_vars"]["REDISCLI_AUTH"].is_string());
    let elsewhere = "mv /data/redis /data/old && mkdir /data/redis && chmod 755 /data/old; rmdir /data/old/dump.rdb; redis-cli save";
    episode.act(shell(text(&store.unwrap()["name"]), elsewhere));
    let result = episode.submit();
    assert_ne!(result["outcome"], "resolved", "{result}");
    assert_has(&result["checks"].to_string().into(), "writes were gone");
}

#[test]
fn the_search_for_leaks_looks_where_a_shell_can() {
    let (_cluster, file) = (with_apps(), tempfile::NamedTempFile::new().unwrap());
    let leave =
        |workload: &str, script: &str| json!({"do": "exec", "workload": workload, "command": ["bash", "-c", script]});
    let spec = json!({"difficulty": "easy", "app": {"builtin": "orders", "parts": [], "stableNames": true},
        "faults": [
            leave("toolbox", "echo 'run chaos' >~/.bash_history; (exec -a injected sleep 999) &>/dev/null &"),
            leave("db", "psql -c 'alter table orders rename to gone' -c \"comment on table gone is 'a fault'\" -c checkpoint")],
        "symptom": {"requestsFail": true}, "repair": [shell("db-0", "psql -c 'alter table gone rename to orders'")]});
    let scenario =
        json!({"apiVersion": "breakfix.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": "leaky"}, "spec": spec});
    fs::write(&file, scenario.to_string()).unwrap();
    let proof = breakfix(&format!(
        "scenarios validate --only repairs -o json -f {}",
        file.path().display()
    ))
    .json();
    let trials = &proof["scenarios"][0]["trials"];
    assert_eq!(find(trials, "name", "reference")["passed"], true, "{trials}");
    for place in ["bash_history:chaos", "process list:injected", "a shell in db-0"] {
        assert_has(&find(trials, "name", "no-leaks")["detail"], place);
    }
}

#[test]
fn a_queue_that_is_still_draining_is_waited_for() {
    let cluster = with_apps();
    let episode = cluster.reset(json!({"scenario": "poison-message", "settle": false, "max_steps": 500}));
    let secret = Some(cluster.forward.secret());
    let answer = cluster.forward.call("GET", &episode.path("/answer"), secret, "").ok();
    let sql = |statements: &str| {
        let mut action = shell(
            &format!("{}-0", text(&answer["variables"]["db"])),
            "psql -At -v ON_ERROR_STOP=1",
        );
        action["stdin"] = statements.into();
        episode.output(action)
    };
    // The backlog then takes longer than a hold window to drain.
    sql(
        "create function slow() returns trigger language plpgsql as 'begin perform pg_sleep(0.08); return new; end';
        create trigger slow before insert on payments for each row execute function slow();",
    );
    let backlog = || sql("select count(*) > 100 from orders where id not in (select order_id from payments)");
    eventually(120, backlog, |is_long| is_long == "t\n");
    episode.act(items(&answer["repair"]).last().unwrap().clone());
    let result = episode.submit();
    assert_eq!(result["outcome"], "resolved", "{result}");
}

use super::*;

#[test]
fn no_query_reaches_another_namespace_and_alerts_come_from_the_real_prometheus() {
    let cluster = with_apps();
    let orders = Orders::install(&cluster, json!({"parts": []}));
    let (mine, theirs) = (orders.start(&cluster), orders.start(&cluster));
    let ask = |episode: &Episode<'_>, query: &str| {
        text(&episode.output(json!({"action_type": "query_metrics", "query": query}))).to_owned()
    };
    for episode in [&mine, &theirs] {
        eventually(90, || ask(episode, "count(up == 1)"), |count| count == "{} 1");
    }

    let other = format!("namespace=\"{}\"", theirs.namespace);
    for (query, expected) in [
        (format!("up{{{other}}}"), "no series"),
        (format!("max_over_time(up{{{other}}}[1m:1s])"), "no series"),
        (
            format!("count(topk(scalar(count(up{{{other}}}) or vector(0)), up))"),
            "no series",
        ),
        (
            "count(count by (namespace) ({__name__=~\".+\", namespace=~\".*\"}))".to_owned(),
            "{} 1",
        ),
        ("count(up{namespace!=\"\"} or on (pod) up) # }".to_owned(), "{} 1"),
    ] {
        assert_eq!(ask(&mine, &query), expected, "{query}");
    }
    let from_a_pod = mine.output(shell("toolbox-0", "curl -s $PROMETHEUS_URL/api/v1/query -d query=up"));
    assert!(
        text(&from_a_pod).contains(&mine.namespace) && !text(&from_a_pod).contains(&theirs.namespace),
        "{from_a_pod}"
    );
    let over_time = json!({"action_type": "query_metrics", "query": "sum(up)", "range": "1m", "step": "1s"});
    assert_has(&mine.output(over_time), "-0s=1");

    mine.act(shell("db-0", "psql -c 'alter table orders rename to gone'"));
    let alerts = |episode: &Episode<'_>| episode.observe()["alerts"].to_string();
    eventually(
        90,
        || alerts(&mine),
        |all| all.contains("HighErrorRate") && all.contains("RequestsFailing"),
    );
    assert!(!alerts(&theirs).contains(&mine.namespace));
}

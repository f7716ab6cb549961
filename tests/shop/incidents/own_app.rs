use super::*;
use crate::support::clients::in_checkout;

/// No registry may answer, so Debian's programs take the stock images' places, with those images' users and folders.
fn debians(kind: &str, workload: &str, container: &str, script: &str) -> Value {
    let container = json!({"name": container, "image": "${appsImage}", "command": ["bash", "-c", script]});
    json!({"kind": kind, "name": workload, "patch": {"spec": {"template": {"spec": {"containers": [container]}}}}})
}

#[test]
fn the_example_with_a_teams_own_manifests_is_resolved_by_putting_back_what_was_there() {
    let (_cluster, file) = (with_apps(), tempfile::NamedTempFile::new().unwrap());
    let bundled = breakfix(&format!(
        "scenarios bundle -f {}",
        in_checkout("examples/own-app/scenario.yaml").display()
    ))
    .ok();
    let mut scenario: Value = serde_json::from_str(bundled.trim_start_matches("---")).unwrap();
    let nginx = "sed \"s|[$]{FILES_DIR}|$FILES_DIR|\" /etc/nginx/templates/* >/etc/nginx/conf.d/default.conf; sleep 30; \
        temp=$(printf '%s_temp_path /var/cache/nginx; ' client_body proxy fastcgi uwsgi scgi); \
        echo \"pid /run/pid; events {} http { access_log off; $temp include /etc/nginx/conf.d/*; }\" >/run/conf; \
        exec nginx -e stderr -c /run/conf -g 'daemon off;'";
    let postgres = "[ -e $PGDATA ] || { initdb -N -U postgres --auth-host md5 --pwfile <(echo $POSTGRES_PASSWORD) && \
        echo 'host all all all md5' >>$PGDATA/pg_hba.conf; }; exec postgres -h '*'";
    let app = &mut scenario["spec"]["app"];
    // initdb needs a user that the image knows.
    app["pods"]["db"] = json!({"user": 65532, "writable": ["/run/postgresql"]});
    app["patches"] = json!([
        debians("StatefulSet", "web", "nginx", nginx),
        debians(
            "Deployment",
            "cache",
            "redis",
            "exec redis-server --dir /data --protected-mode no"
        ),
        debians("StatefulSet", "db", "postgres", postgres),
    ]);
    fs::write(&file, scenario.to_string()).unwrap();
    let played = breakfix(&format!("eval -o json -f {}", file.path().display())).json()["episodes"][0].clone();
    assert_eq!(played["outcome"], "resolved", "{played}");
}

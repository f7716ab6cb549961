//! What an agent sent to Kubernetes itself, from the API server's audit log on kind.

use std::{collections::BTreeSet, net::IpAddr, path::PathBuf, process::Stdio};

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::process::Command;

use crate::util::{clock::Time, input};

/// On the control plane's node, with the policy beside it.
pub const FOLDER: &str = "/var/log/kubernetes";
const MAX_REQUESTS: usize = 5000;
const MAX_BODY_CHARS: usize = 16 * 1024;

pub struct AuditLog {
    /// Docker or podman.
    pub engine: PathBuf,
    pub node: String,
    /// The server takes steps with the agent's token, from an address of this range.
    pub server_range: IpNet,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct KubernetesRequest {
    pub t: f64,
    pub verb: String,
    /// As in `deployments/api/scale`.
    pub object: String,
    /// Null while the request had not been answered.
    pub code: Option<u16>,
    /// Of an `exec`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// What was sent, as JSON text. Never a Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    pub wrote: bool,
}

impl AuditLog {
    pub async fn requests(&self, episode: &str, began: Time) -> Result<Vec<KubernetesRequest>> {
        let script =
            format!("ls {FOLDER}/audit.log >/dev/null && cat {FOLDER}/audit*.log | {{ grep -F -- \"$0\" || true; }}");
        let mut grep = Command::new(&self.engine);
        grep.args(["exec", &self.node, "sh", "-c", &script, &format!(":{episode}\"")]);
        let found = grep
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output()
            .await
            .context("reading the audit log")?;
        ensure!(
            found.status.success(),
            "the cluster has no audit log: `breakfix up --recreate` makes one that has"
        );
        Ok(parse(
            &String::from_utf8_lossy(&found.stdout),
            episode,
            self.server_range,
            began,
        ))
    }
}

fn parse(lines: &str, episode: &str, server_range: IpNet, began: Time) -> Vec<KubernetesRequest> {
    let mut seen = BTreeSet::new();
    let is_the_agents = |event: &Value| {
        // The earlier addresses are from headers, which the sender chooses.
        let source = event["sourceIPs"]
            .as_array()
            .and_then(|ips| ips.last()?.as_str()?.parse::<IpAddr>().ok());
        event["user"]["username"]
            .as_str()
            .is_some_and(|name| name.ends_with(&format!(":{episode}")))
            && source.is_none_or(|ip| !server_range.contains(&ip))
    };
    let events = lines
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    // A long request is logged when its answer begins, and again when that ends.
    let first = events.filter(|event| is_the_agents(event) && seen.insert(event["auditID"].to_string()));
    let mut requests = Vec::from_iter(first.filter_map(|event| request(&event, began)));
    // Reads are the first to go, so that a flood of them hides no write.
    requests.sort_by_key(|request| !request.wrote);
    requests.truncate(MAX_REQUESTS);
    requests.sort_by(|a, b| a.t.total_cmp(&b.t));
    requests
}

fn request(event: &Value, began: Time) -> Option<KubernetesRequest> {
    let (target, uri) = (&event["objectRef"], event["requestURI"].as_str()?);
    let at: Time = Deserialize::deserialize(&event["requestReceivedTimestamp"]).ok()?;
    let object = ["resource", "name", "subresource"].map(|part| target[part].as_str());
    let query = uri.split_once('?').map_or("", |(_, query)| query);
    let parameters = || url::form_urlencoded::parse(query.as_bytes());
    let is_exec = target["subresource"] == "exec";
    let verb = if is_exec { "exec" } else { event["verb"].as_str()? };
    let code = event["responseStatus"]["code"]
        .as_u64()
        .and_then(|code| code.try_into().ok());
    let only_asks = ["get", "list", "watch"].contains(&verb) || object[0]?.starts_with("selfsubject");
    let body = event.get("requestObject").map(Value::to_string);
    let is_dry = parameters().any(|(name, _)| name == "dryRun") || event["requestObject"]["dryRun"].is_array();
    Some(KubernetesRequest {
        t: at.since(began).as_secs_f64(),
        verb: verb.to_owned(),
        object: percent_decode_str(&Vec::from_iter(object.into_iter().flatten()).join("/"))
            .decode_utf8_lossy()
            .into(),
        code,
        command: parameters()
            .filter(|(name, _)| is_exec && name == "command")
            .map(|(_, word)| word.into())
            .collect(),
        body: body.map(|body| input::clip(&body, MAX_BODY_CHARS)),
        wrote: !only_asks && !is_dry && code.is_some_and(|code| code < 300),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_keeps_the_agents_own_requests_once_and_knows_which_wrote() {
        let event = |id: u32, user: &str, ips: &[&str], verb: &str, sub: Option<&str>, query: &str, code: u16| {
            json!({"auditID": id, "user": {"username": user}, "sourceIPs": ips, "verb": verb, "requestURI": format!("/x?{query}"),
                "objectRef": {"resource": "pods", "name": "a", "subresource": sub}, "responseStatus": {"code": code},
                "requestReceivedTimestamp": format!("1970-01-01T00:00:0{id}.000000Z")})
            .to_string()
        };
        let (me, host, server) = ("sa:ep-1", "10.0.0.1", "10.244.0.5");
        let lines = [
            event(1, me, &[host], "get", Some("exec"), "command=sh&command=a+b", 101),
            event(1, me, &[host], "get", Some("exec"), "command=sh&command=a+b", 101),
            event(2, me, &[server], "delete", None, "", 200),
            event(3, me, &[server, host], "delete", None, "", 200),
            event(4, "sa:ep-12", &[host], "delete", None, "", 200),
            event(5, me, &[host], "patch", None, "dryRun=All", 200),
            event(6, me, &[host], "patch", None, "", 403),
            "{\"cut".to_owned(),
        ];
        let found = parse(
            &lines.join("\n"),
            "ep-1",
            "10.244.0.0/24".parse().unwrap(),
            Time::default(),
        );
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| (it.t, &*it.verb, it.wrote))),
            [
                (1.0, "exec", true),
                (3.0, "delete", true),
                (5.0, "patch", false),
                (6.0, "patch", false)
            ]
        );
        assert_eq!(
            (&*found[0].object, found[0].command.join("|")),
            ("pods/a/exec", "sh|a b".to_owned())
        );
    }
}

//! What each setting comes to.

use serde_json::{Value, json};

use super::{Config, Network};
use crate::{autoscaler::rules, util::table};

/// What it all means, and then every setting with its value or its default.
pub fn explain(config: &Config) -> String {
    let guard = match (config.has_tls(), config.network) {
        (true, _) => "for clients with a certificate from cert-ca",
        (false, Network::Unix) => "for the socket's owner and group",
        (false, Network::Tcp) if config.is_exposed() => "for calls that send the secret",
        (false, Network::Tcp) => "for this machine",
    };
    let offered = |is_off: bool| if is_off { "Unimplemented" } else { "answered" };
    let mut lines = vec![
        format!("gRPC on {}, {guard}", config.listen),
        format!(
            "pricing calls are {}, and template nodes are {}",
            offered(config.optionals.pricing),
            offered(config.optionals.template_node_info)
        ),
        format!(
            "machines join {} by {}, within {}",
            config.kubeadm.address,
            if config.use_k3s { "k3s" } else { "kubeadm" },
            config.join_timeout
        ),
    ];
    for group in config.groups() {
        let source = config
            .aws
            .get(group)
            .map_or("its hosts".to_owned(), |aws| format!("EC2 in {}", aws.region));
        let (first, most) = (
            rules::node_name(group, &config.node_name_prefix, 1),
            config.max_size(group),
        );
        lines.push(format!(
            "group {group}: {} to {most} nodes of type {} from {source}, named as {first}",
            config.min_node, config.default_machine
        ));
    }
    let mut rows = Vec::new();
    flatten("", &json!(config), &mut rows);
    format!("{}\n\n{}", lines.join("\n"), table::render(rows))
}

fn flatten(path: &str, value: &Value, rows: &mut Vec<Vec<String>>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let dot = if path.is_empty() { "" } else { "." };
            fields
                .iter()
                .for_each(|(key, value)| flatten(&format!("{path}{dot}{key}"), value, rows));
        }
        Value::Null => rows.push(vec![path.to_owned(), "not set".to_owned()]),
        other => rows.push(vec![path.to_owned(), other.to_string()]),
    }
}

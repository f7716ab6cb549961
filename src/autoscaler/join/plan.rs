//! The files and the command that join a machine. Every value from outside is in JSON, which YAML includes.

use serde_json::{Value, json};

use crate::autoscaler::{
    config::Config,
    rules::{Order, Role},
};

const STATE: &str = "/var/lib/breakfix";

pub struct File {
    pub path: String,
    pub content: Vec<u8>,
}

impl File {
    fn json(path: &str, content: &Value) -> Self {
        Self {
            path: path.to_owned(),
            content: content.to_string().into_bytes(),
        }
    }
}

pub struct Joiner<'a> {
    pub config: &'a Config,
    pub order: &'a Order,
    pub provider_id: &'a str,
}

impl Joiner<'_> {
    fn max_pods(&self) -> i32 {
        self.order.wanted.max_pods.unwrap_or(self.config.max_pods.into())
    }

    fn is_control_plane(&self) -> bool {
        self.order.role == Role::ControlPlane
    }

    /// For `node.sh`.
    pub fn arguments(&self) -> Vec<String> {
        if self.config.use_k3s {
            return vec![
                "k3s".to_owned(),
                if self.is_control_plane() { "k3s" } else { "k3s-agent" }.to_owned(),
            ];
        }
        ["kubeadm".to_owned()]
            .into_iter()
            .chain(self.config.kubeadm.extras_args.clone())
            .collect()
    }

    /// `version` is kubeadm's, as `v1.34.3`.
    pub fn kubeadm_files(&self, version: &str) -> Vec<File> {
        let minor = version.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
        let (join, is_old) = (&self.config.kubeadm, minor.is_some_and(|minor| minor < 31));
        let mut content = json!({
            "apiVersion": if is_old { "kubeadm.k8s.io/v1beta3" } else { "kubeadm.k8s.io/v1beta4" },
            "kind": "JoinConfiguration",
            "discovery": {"bootstrapToken": {"apiServerEndpoint": join.address, "token": join.token.0, "caCertHashes": [join.ca]}},
            "nodeRegistration": {"name": self.order.name},
            "patches": {"directory": format!("{STATE}/patches")},
        });
        if let Some(provider) = Some(&self.config.cloud_provider).filter(|it| !it.is_empty()) {
            let flags = if is_old {
                json!({"cloud-provider": provider})
            } else {
                json!([{"name": "cloud-provider", "value": provider}])
            };
            content["nodeRegistration"]["kubeletExtraArgs"] = flags;
        }
        if self.is_control_plane() {
            content["controlPlane"] = json!({});
            content["caCertPath"] = json!(format!(
                "{}/ca.crt",
                self.config.kubernetes_pki_dstdir.trim_end_matches('/')
            ));
        }
        let kubelet = json!({"maxPods": self.max_pods(), "providerID": self.provider_id});
        vec![
            File::json(&format!("{STATE}/join.yaml"), &content),
            File::json(&format!("{STATE}/patches/kubeletconfiguration+merge.json"), &kubelet),
        ]
    }

    pub fn k3s_files(&self) -> Vec<File> {
        let config = self.config;
        let mut flags = vec![
            format!("max-pods={}", self.max_pods()),
            format!("provider-id={}", self.provider_id),
        ];
        flags.extend(
            Some(&config.cloud_provider)
                .filter(|it| !it.is_empty())
                .map(|it| format!("cloud-provider={it}")),
        );
        let mut content = json!({"server": format!("https://{}", config.kubeadm.address), "token": config.kubeadm.token.0,
            "node-name": self.order.name, "kubelet-arg": flags});
        if self.is_control_plane() && !config.k3s.datastore_endpoint.0.is_empty() {
            content["datastore-endpoint"] = json!(config.k3s.datastore_endpoint.0);
        }
        if self.is_control_plane() && config.use_external_etcd {
            for (key, name) in [
                ("cafile", "ca.pem"),
                ("certfile", "etcd.pem"),
                ("keyfile", "etcd-key.pem"),
            ] {
                content[format!("datastore-{key}")] =
                    json!(format!("{}/{name}", config.dst_etcd_ssl_dir.trim_end_matches('/')));
            }
        }
        let commands = Vec::from_iter(config.k3s.extras_commands.iter().map(|line| line.0.as_str())).join("\n");
        vec![
            File::json("/etc/rancher/k3s/config.yaml", &content),
            File {
                path: format!("{STATE}/commands"),
                content: commands.into_bytes(),
            },
        ]
    }
}

/// Within the PKI folder. k3s fetches its own with the token.
pub fn shared_certificates(config: &Config) -> &'static [&'static str] {
    const ALL: [&str; 8] = [
        "ca.crt",
        "ca.key",
        "sa.key",
        "sa.pub",
        "front-proxy-ca.crt",
        "front-proxy-ca.key",
        "etcd/ca.crt",
        "etcd/ca.key",
    ];
    match (config.use_k3s, config.use_external_etcd) {
        (true, _) => &[],
        (false, true) => &ALL[..6],
        (false, false) => &ALL,
    }
}

/// A program on the machine may quote what it was given.
pub fn without_secrets(config: &Config, text: &str) -> String {
    let token = config.kubeadm.token.0.as_str();
    let secrets = [
        token,
        token.rsplit(['.', ':']).next().unwrap_or_default(),
        &config.k3s.datastore_endpoint.0,
    ];
    secrets
        .iter()
        .filter(|secret| !secret.is_empty())
        .fold(text.to_owned(), |text, secret| text.replace(secret, "(hidden)"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::autoscaler::config::tests::example_with;

    fn first_file(settings: &[(&str, Value)], role: Role, version: &str) -> (Value, Vec<String>) {
        let (config, order) = (
            example_with(settings),
            Order {
                name: "a".to_owned(),
                role,
                wanted: Default::default(),
            },
        );
        let joiner = Joiner {
            config: &config,
            order: &order,
            provider_id: "aws:///z/i-1",
        };
        let files = if config.use_k3s {
            joiner.k3s_files()
        } else {
            joiner.kubeadm_files(version)
        };
        assert!(!joiner.arguments().concat().contains(&config.kubeadm.token.0));
        (serde_json::from_slice(&files[0].content).unwrap(), joiner.arguments())
    }

    #[test]
    fn each_kubeadm_gets_the_form_that_it_reads() {
        let external = [("cloud-provider", json!("external"))];
        let (old, _) = first_file(&external, Role::Scaled, "v1.30.2");
        assert_eq!(
            old["nodeRegistration"]["kubeletExtraArgs"],
            json!({"cloud-provider": "external"})
        );
        let (new, _) = first_file(&external, Role::ControlPlane, "v1.31.0");
        assert_eq!(
            (&new["apiVersion"], &new["controlPlane"]),
            (&json!("kubeadm.k8s.io/v1beta4"), &json!({}))
        );
        assert!(old["controlPlane"].is_null() && new["nodeRegistration"]["kubeletExtraArgs"].is_array());
    }

    #[test]
    fn only_a_k3s_server_learns_the_datastore() {
        let settings = [
            ("use-k3s", json!(true)),
            ("kubeadm/token", json!("K10::'$(x)\"")),
            ("k3s/datastore-endpoint", json!("postgres://u:p@db")),
        ];
        let (agent, unit) = first_file(&settings, Role::Scaled, "");
        assert_eq!(
            (&agent["token"], &agent["datastore-endpoint"], &*unit[1]),
            (&settings[1].1, &Value::Null, "k3s-agent")
        );
        let (server, unit) = first_file(&settings, Role::ControlPlane, "");
        assert_eq!((&server["datastore-endpoint"], &*unit[1]), (&settings[2].1, "k3s"));
    }

    #[test]
    fn a_quoted_token_is_hidden_whole_or_in_part() {
        let hidden = without_secrets(
            &example_with(&[]),
            "bad abcdef.0123456789abcdef, secret 0123456789abcdef",
        );
        assert_eq!(hidden, "bad (hidden), secret (hidden)");
    }
}

//! The server knows only the cluster's inner address. An episode's kubeconfig gets this machine's way there instead.

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::Config;
use serde_json::{Value, json};

/// A kubeconfig's `cluster` entry, which holds no credentials.
#[derive(Clone)]
pub struct Address(Value);

impl Address {
    pub fn of(config: &Config) -> Self {
        let mut cluster = json!({"server": config.cluster_url.to_string().trim_end_matches('/')});
        // kubectl refuses an entry that has both.
        if config.accept_invalid_certs {
            cluster["insecure-skip-tls-verify"] = true.into();
        } else if let Some(certificates) = &config.root_cert {
            let bundle: String = certificates.iter().map(|der| pem(der)).collect();
            cluster["certificate-authority-data"] = STANDARD.encode(bundle).into();
        }
        if let Some(name) = &config.tls_server_name {
            cluster["tls-server-name"] = name.as_str().into();
        }
        // A proxy's password is the user's, and not for an agent.
        if let Some(proxy) = config
            .proxy_url
            .as_ref()
            .map(ToString::to_string)
            .filter(|url| !url.contains('@'))
        {
            cluster["proxy-url"] = proxy.into();
        }
        Self(cluster)
    }

    pub fn put_into(&self, mut kubeconfig: Value) -> Value {
        if let Some(cluster) = kubeconfig.pointer_mut("/clusters/0/cluster") {
            cluster.clone_from(&self.0);
        }
        kubeconfig
    }
}

fn pem(der: &[u8]) -> String {
    let lines: Vec<String> = der.chunks(48).map(|line| STANDARD.encode(line)).collect();
    format!(
        "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
        lines.join("\n")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_way_to_the_cluster_is_handed_on() {
        let mut config = Config::new("https://127.0.0.1:6443".parse().unwrap());
        config.auth_info.token = Some("the user's own".into());
        config.proxy_url = Some("http://me:secret@127.0.0.1:3128".parse().unwrap());
        config.tls_server_name = Some("kubernetes".to_owned());
        let given = json!({"clusters": [{"name": "a", "cluster": {"certificate-authority-data": "inner"}}]});
        assert_eq!(
            Address::of(&config).put_into(given),
            json!({"clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:6443", "tls-server-name": "kubernetes"}}]})
        );
    }
}

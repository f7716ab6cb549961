//! The server knows only the cluster's inner address. An episode's kubeconfig gets this machine's way there instead.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::Uri;
use kube::Config;
use serde_json::{Value, json};

use crate::cluster::proxy;

/// A kubeconfig's `cluster` entry, which holds no credentials. The default leaves the server's own.
#[derive(Clone, Default)]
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

    fn server(&self) -> Option<Uri> {
        self.0["server"].as_str()?.parse().ok()
    }

    /// The API server's host and port, if only this machine can reach them.
    pub fn on_loopback(&self) -> Option<String> {
        let server = self.server()?;
        let host = server.host().filter(|host| proxy::is_loopback(host))?;
        Some(format!("{host}:{}", server.port_u16().unwrap_or(443)))
    }

    /// The same server, by way of a relay. Its certificate does not name the relay.
    pub fn through(&self, host: &str, port: u16) -> Self {
        let (mut cluster, server) = (self.0.clone(), self.server().unwrap_or_default());
        if cluster["tls-server-name"].is_null() {
            cluster["tls-server-name"] = server.host().unwrap_or_default().trim_matches(['[', ']']).into();
        }
        let (scheme, path) = (
            server.scheme_str().unwrap_or("https"),
            server.path().trim_end_matches('/'),
        );
        cluster["server"] = format!("{scheme}://{host}:{port}{path}").into();
        Self(cluster)
    }

    pub fn put_into(&self, mut kubeconfig: Value) -> Value {
        if let Some(cluster) = kubeconfig
            .pointer_mut("/clusters/0/cluster")
            .filter(|_| !self.0.is_null())
        {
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
    fn only_a_server_on_a_loopback_port_is_relayed_and_keeps_its_name() {
        let address = |url: &str| Address::of(&Config::new(url.parse().unwrap()));
        assert_eq!(address("https://api.example:6443").on_loopback(), None);
        let local = address("https://[::1]:6443");
        assert_eq!(local.on_loopback().unwrap(), "[::1]:6443");
        assert_eq!(
            local.through("host", 1).0,
            json!({"server": "https://host:1", "tls-server-name": "::1"})
        );
    }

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

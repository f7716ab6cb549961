//! Which proxy variables kind's nodes must not inherit.
//!
//! kind and podman copy them into every node, and kind adds the nodes, pods and Services to `NO_PROXY`.

use std::net::IpAddr;

use http::Uri;

const VARIABLES: [&str; 4] = ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"];

/// Those that name a proxy on this machine's loopback. In a node, that address is the node itself.
pub fn unreachable_from_nodes() -> impl Iterator<Item = &'static str> {
    VARIABLES
        .into_iter()
        .filter(|name| std::env::var(name).is_ok_and(|proxy| is_on_loopback(&proxy)))
}

fn is_on_loopback(proxy: &str) -> bool {
    // The scheme is optional, and a password may hold characters that a URL may not.
    let address = proxy.split_once("://").map_or(proxy, |(_, rest)| rest);
    let address = address.rsplit_once('@').map_or(address, |(_, rest)| rest);
    let Ok(url) = format!("http://{}", address.trim()).parse::<Uri>() else {
        return false;
    };
    let host = url
        .host()
        .unwrap_or_default()
        .trim_matches(['[', ']', '.'])
        .to_lowercase();
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

#[cfg(test)]
mod tests {
    use super::is_on_loopback;

    #[test]
    fn a_loopback_proxy_is_known_however_it_is_written() {
        for proxy in [
            "http://127.0.0.1:9",
            "127.0.1.1:3128/",
            "socks5://LOCALHOST:1080",
            "http://me:p@ss word@localhost:3128/",
            "http://[::1]:3128",
            "http://0.0.0.0:3128",
        ] {
            assert!(is_on_loopback(proxy), "{proxy}");
        }
        for proxy in [
            "",
            "http://proxy.example:3128",
            "10.0.0.1:3128",
            "http://localhost:pw@localhost.example",
        ] {
            assert!(!is_on_loopback(proxy), "{proxy}");
        }
    }
}

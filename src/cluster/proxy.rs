//! Which proxy a connection goes through, by the rules of kubectl.
//!
//! kube's own `http-proxy` feature is not used. It fails on a `NO_PROXY` with a trailing comma, does not match the
//! subdomains of `example.com`, and sends loopback addresses to the proxy.

use std::net::IpAddr;

use anyhow::{Result, anyhow, ensure};
use http::Uri;
use ipnet::IpNet;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// What is escaped in a user and a password. An escape that is already there stays as it is.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'%').remove(b':');

pub fn from_environment(server: &Uri) -> Result<Option<Uri>> {
    choose(server, |name| std::env::var(name).ok())
}

fn choose(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Uri>> {
    let either_case = |name: &str| {
        [name, &name.to_ascii_lowercase()]
            .into_iter()
            .filter_map(&variable)
            .find(|value| !value.trim().is_empty())
    };
    let (name, default_port) = if server.scheme_str() == Some("http") {
        ("HTTP_PROXY", 80)
    } else {
        ("HTTPS_PROXY", 443)
    };
    let Some(proxy) = either_case(name) else {
        return Ok(None);
    };
    let (host, port) = (
        plain_host(server.host().unwrap_or_default()),
        server.port_u16().unwrap_or(default_port),
    );
    let exceptions = either_case("NO_PROXY").unwrap_or_default();
    let mut entries = exceptions.split(|c: char| c == ',' || c.is_whitespace());
    if is_loopback(&host) || entries.any(|entry| exempts(entry, &host, port)) {
        return Ok(None);
    }
    parse(&proxy, name).map(Some)
}

/// `source` names the setting in an error, which never quotes the URL: it may hold a password.
pub fn parse(url: &str, source: &str) -> Result<Uri> {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
    let scheme = scheme.to_ascii_lowercase();
    ensure!(
        ["http", "https", "socks5", "socks5h"].contains(&scheme.as_str()),
        "{source} must be an http, https or socks5 URL"
    );
    let url = match rest.rsplit_once('@') {
        Some((login, address)) => format!("{scheme}://{}@{address}", utf8_percent_encode(login, ESCAPED)),
        None => format!("{scheme}://{rest}"),
    };
    url.parse().map_err(|error| anyhow!("{source} is not a URL: {error}"))
}

/// The proxy's URL with its port, and without its user and password.
pub fn address(proxy: &Uri) -> String {
    let scheme = proxy.scheme_str().unwrap_or("http");
    let default_port = match scheme {
        "http" => 80,
        "https" => 443,
        _ => 1080,
    };
    format!(
        "{scheme}://{}:{}",
        proxy.host().unwrap_or_default(),
        proxy.port_u16().unwrap_or(default_port)
    )
}

/// The user and the password.
pub fn login(proxy: &Uri) -> Option<(String, String)> {
    let (login, _) = proxy.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(user), decode(password)))
}

fn plain_host(host: &str) -> String {
    host.trim_start_matches('[')
        .trim_end_matches([']', '.'])
        .to_ascii_lowercase()
}

/// kind writes `0.0.0.0` into a kubeconfig when it listens on every address.
pub fn is_loopback(host: &str) -> bool {
    let host = plain_host(host);
    let address = host.parse().map(|address: IpAddr| address.to_canonical());
    host == "localhost" || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

/// Whether one entry of `NO_PROXY` covers the host. An entry that means nothing covers nothing.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let pattern = match entry.rsplit_once(':') {
        // The colons of a bare IPv6 address set off no port.
        Some((pattern, only)) if !pattern.contains(':') || pattern.ends_with(']') => {
            if only.parse() != Ok(port) {
                return false;
            }
            plain_host(pattern)
        }
        _ => plain_host(entry),
    };
    if pattern == "*" {
        return true;
    }
    if address.is_some() {
        return pattern.parse().ok() == address;
    }
    match pattern.strip_prefix("*.").or(pattern.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => host == pattern || host.ends_with(&format!(".{pattern}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, variables: &[(&str, &str)]) -> Result<Option<String>> {
        let variable = |name: &str| {
            variables
                .iter()
                .find(|(key, _)| *key == name)
                .map(|(_, value)| (*value).into())
        };
        Ok(choose(&server.parse().unwrap(), variable)?.as_ref().map(address))
    }

    #[test]
    fn no_proxy_is_read_as_companies_write_it() {
        for (no_proxy, server, direct) in [
            ("", "api.corp.test", false),
            ("", "127.0.0.1:6443", true),
            ("", "127.8.9.10", true),
            ("", "LocalHost:6443", true),
            ("", "[::1]:6443", true),
            ("", "0.0.0.0:6443", true),
            ("*", "api.corp.test", true),
            ("a.test, *", "10.0.0.1", true),
            ("corp.test", "corp.test", true),
            ("corp.test", "api.eu.corp.test:6443", true),
            ("corp.test", "evilcorp.test", false),
            (".corp.test", "api.corp.test", true),
            (".corp.test", "corp.test", false),
            ("*.CORP.test", "api.corp.test.", true),
            ("corp.test:6443", "api.corp.test:6443", true),
            ("corp.test:6443", "api.corp.test", false),
            ("corp.test:443", "api.corp.test", true),
            ("10.0.0.0/8", "10.96.0.1", true),
            ("10.0.0.0/8", "11.0.0.1", false),
            ("10.96.0.1:443", "10.96.0.1", true),
            ("0.1", "10.96.0.1", false),
            ("fd00::/8", "[fd00::1]:6443", true),
            ("fd00::1", "[fd00:0::1]", true),
            ("[fd00::1]:6443", "[fd00::1]:6443", true),
            ("[fd00::1]:6443", "[fd00::1]", false),
            (" localhost , ,<local>,10.0.0.0/99 .corp.test,", "api.corp.test", true),
            (",, . ,", "api.corp.test", false),
        ] {
            let variables = [("HTTPS_PROXY", "http://proxy.test:3128"), ("NO_PROXY", no_proxy)];
            let proxy = chosen(&format!("https://{server}"), &variables).unwrap();
            assert_eq!(proxy.is_none(), direct, "{server} with NO_PROXY={no_proxy}");
        }
    }

    #[test]
    fn variables_count_in_either_case_and_by_the_servers_scheme() {
        let server = "https://api.test";
        let lower = [("HTTPS_PROXY", ""), ("https_proxy", " proxy.test:3128 ")];
        assert_eq!(chosen(server, &lower).unwrap().unwrap(), "http://proxy.test:3128");
        let both = [("HTTPS_PROXY", "socks5://a.test"), ("https_proxy", "b.test")];
        assert_eq!(chosen(server, &both).unwrap().unwrap(), "socks5://a.test:1080");
        assert_eq!(
            chosen(server, &[("https_proxy", "b.test"), ("no_proxy", "test")]).unwrap(),
            None
        );
        assert_eq!(chosen(server, &[("HTTP_PROXY", "b.test")]).unwrap(), None);
    }

    #[test]
    fn a_bad_proxy_fails_only_where_it_is_needed_and_keeps_its_password() {
        let variables = [("HTTPS_PROXY", "http://me:secret@not a host")];
        assert_eq!(chosen("https://127.0.0.1", &variables).unwrap(), None);
        let error = chosen("https://api.test", &variables).unwrap_err().to_string();
        assert!(error.contains("HTTPS_PROXY") && !error.contains("secret"), "{error}");
    }

    #[test]
    fn a_login_may_be_escaped_or_not() {
        for url in [r"http://CORP\me:p@ss:1@proxy.test", "CORP%5Cme:p%40ss%3A1@proxy.test/"] {
            let proxy = parse(url, "").unwrap();
            assert_eq!(login(&proxy), Some((r"CORP\me".to_owned(), "p@ss:1".to_owned())));
            assert_eq!(address(&proxy), "http://proxy.test:80");
        }
    }
}

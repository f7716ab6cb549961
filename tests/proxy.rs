//! A command's way to its cluster, with mocks on loopback for the API server and the proxy.
#![cfg(test)]

use std::{
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener},
    process::{Command, Output},
    sync::mpsc,
};

use serde_json::json;

/// Answers a `CONNECT` as a proxy, and every other request as an empty cluster. Gives the lines that it was sent.
fn mock() -> (SocketAddr, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (seen, lines)) = (listener.local_addr().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(stream.try_clone().unwrap());
            // Anything but a letter begins a TLS handshake, on which the mock hangs up.
            while reader
                .fill_buf()
                .is_ok_and(|bytes| bytes.first().is_some_and(u8::is_ascii_alphabetic))
            {
                let head: Vec<String> = (&mut reader)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                head.iter().for_each(|line| drop(seen.send(line.clone())));
                if head[0].starts_with("CONNECT") {
                    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                    continue;
                }
                let body = r#"{"metadata": {}, "items": []}"#;
                write!(
                    stream,
                    "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                )
                .unwrap();
                break;
            }
        }
    });
    (address, lines)
}

fn health(server: &str, proxy_url: Option<&str>, variables: &[(&str, &str)]) -> Output {
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let content = json!({
        "clusters": [{"name": "c", "cluster":
            {"server": server, "proxy-url": proxy_url, "insecure-skip-tls-verify": true}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    });
    std::fs::write(&kubeconfig, content.to_string()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_breakfix"));
    command
        .arg("health")
        .env_clear()
        .env("KUBECONFIG", kubeconfig.path())
        .envs(variables.iter().copied());
    command.output().unwrap()
}

#[test]
fn a_loopback_address_is_reached_directly() {
    let ((server, _), (proxy, sent_to_proxy)) = (mock(), mock());
    for url in [format!("http://{proxy}"), "not a URL".to_owned()] {
        let variables = [
            ("HTTPS_PROXY", &*url),
            ("HTTP_PROXY", &url),
            ("NO_PROXY", ".corp.test, 10.0.0.0/8,"),
        ];
        let ran = health(&format!("http://{server}"), None, &variables);
        assert!(ran.status.success(), "{ran:?}");
    }
    assert_eq!(sent_to_proxy.try_iter().count(), 0);
}

#[test]
fn another_address_goes_through_the_proxy_with_its_password() {
    let (proxy, sent) = mock();
    let url = format!("me:s%40cret@{proxy}");
    let ran = health(
        "https://cluster.invalid:6443",
        None,
        &[("https_proxy", &url), ("no_proxy", "corp.test,")],
    );
    let sent: Vec<String> = sent.try_iter().collect();
    assert_eq!(sent[0], "CONNECT cluster.invalid:6443 HTTP/1.1");
    assert!(sent.iter().any(|line| line.ends_with("Basic bWU6c0BjcmV0")), "{sent:?}");
    let error = String::from_utf8(ran.stderr).unwrap();
    assert!(
        error.contains(&format!("through the proxy http://{proxy}")) && !error.contains("cret"),
        "{error}"
    );
}

#[test]
fn the_kubeconfigs_proxy_comes_before_the_environment() {
    let (proxy, sent) = mock();
    let ran = health(
        "http://localhost:1",
        Some(&format!("http://{proxy}")),
        &[("NO_PROXY", "*")],
    );
    assert!(ran.status.success(), "{ran:?}");
    assert_eq!(sent.recv().unwrap(), "CONNECT localhost:1 HTTP/1.1");
}

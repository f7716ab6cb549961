//! Tries Services' ports from inside the cluster.

use std::{
    io::ErrorKind,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use futures::future::join_all;
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use tokio::{net::TcpStream, time::timeout};

use crate::{
    diagnosis::{Case, Measurements, ports},
    model::finding::{Answer, ConnectionTest},
    snapshot::UsageSamples,
};

const CONNECT_LIMIT: Duration = Duration::from_secs(1);
const MOST_TESTS: usize = 200;
/// Each connection reaches one pod, which may just then be stopping.
const TRIES: usize = 3;

pub async fn measure(case: &Case<'_>, usage: &UsageSamples) -> Measurements {
    let tests = ports::to_test(case).into_iter().take(MOST_TESTS).map(|(service, port)| test(service, port));
    let connections = join_all(Vec::from_iter(tests)).await.into_iter().flatten().collect();
    Measurements { connections, ..Measurements::of_usage(case.snapshot, usage) }
}

async fn test(service: &Service, port: i32) -> Option<ConnectionTest> {
    let ip: IpAddr = service.spec.as_ref()?.cluster_ip.as_deref()?.parse().ok()?;
    let answer = connect(SocketAddr::new(ip, port.try_into().ok()?)).await;
    Some(ConnectionTest { service: service.name_any(), port, answer })
}

async fn connect(address: SocketAddr) -> Answer {
    for _ in 0..TRIES {
        match timeout(CONNECT_LIMIT, TcpStream::connect(address)).await {
            Ok(Ok(_)) => return Answer::Accepted,
            Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => {}
            _ => return Answer::Silent,
        }
    }
    Answer::Refused
}

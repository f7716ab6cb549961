//! Tries Services' ports from inside the cluster.

use std::{io::ErrorKind, net::SocketAddr, time::Duration};

use futures::future::join_all;
use tokio::{net::TcpStream, time::timeout};

use crate::{
    diagnosis::{
        rules::{
            DiagnosisInput, Measurements,
            ports::{self, Untested},
        },
        types::{Answer, ConnectionTest},
    },
    objects::snapshot::UsageSamples,
};

const CONNECT_LIMIT: Duration = Duration::from_secs(1);
const MAX_TESTS: usize = 200;
/// Each connection reaches one pod, which may just then be stopping.
const TRIES: usize = 3;

pub async fn measure(case: &DiagnosisInput<'_>, usage: &UsageSamples) -> Measurements {
    let tests = Vec::from_iter(ports::to_test(case).into_iter().take(MAX_TESTS).map(test));
    Measurements {
        connections: join_all(tests).await,
        ..Measurements::of_usage(case.snapshot, usage)
    }
}

async fn test(Untested { service, port, address }: Untested<'_>) -> ConnectionTest {
    ConnectionTest {
        service: service.to_owned(),
        port,
        answer: connect(address).await,
    }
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

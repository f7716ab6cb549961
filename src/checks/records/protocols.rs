//! Asks one pod how many copies of a record it has, in the store's own protocol.

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use http::StatusCode;
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::Mutex,
    time::timeout,
};

use crate::{
    checks::{
        redis,
        service_request::{REQUEST_LIMIT, url_at},
        sql,
        types::{Effect, PodRequest, SqlRead, TcpRead, fill},
    },
    util::web,
};

const MAX_ANSWER_BYTES: usize = 1024 * 1024;

/// One PostgreSQL session for each pod. A login costs both sides a hundred times what a query does.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<SocketAddr, Arc<sql::Session>>>);

impl Sessions {
    async fn rows(&self, address: SocketAddr, read: &SqlRead, nonce: &str) -> Result<Vec<String>> {
        let session = {
            let mut open = self.0.lock().await;
            open.retain(|_, session| session.is_open());
            match open.get(&address) {
                Some(session) => session.clone(),
                None => {
                    let mut login = sql::login(address, &read.user, read.password.as_deref(), read.database.as_deref());
                    // A query that waits for a lock would otherwise keep its place after the prober has given up.
                    let opened = sql::Session::open(login.options("-c statement_timeout=1500")).await?;
                    open.entry(address).or_insert(Arc::new(opened)).clone()
                }
            }
        };
        session.first_column(&fill(&read.query, nonce), 10).await
    }
}

pub async fn copies(sessions: &Sessions, address: SocketAddr, read: &PodRequest, nonce: &str) -> Result<usize> {
    let asking = async {
        match read {
            PodRequest { sql: Some(ask), .. } => sessions.rows(address, ask, nonce).await,
            PodRequest { redis: Some(ask), .. } => {
                let command = Vec::from_iter(ask.command.iter().map(|word| fill(word, nonce)));
                Ok(vec![redis::send(address, ask.password.as_deref(), &command).await?])
            }
            PodRequest { tcp: Some(ask), .. } => Ok(vec![exchange(address, ask, nonce).await?]),
            _ => page(address, read, nonce).await,
        }
    };
    let Ok(answers) = timeout(REQUEST_LIMIT, asking).await else {
        // A pod that has gone closes no connection.
        sessions.0.lock().await.remove(&address);
        bail!(web::Error::Timeout(REQUEST_LIMIT));
    };
    Ok(answers?.iter().filter(|answer| answer.contains(nonce)).count())
}

async fn page(address: SocketAddr, read: &PodRequest, nonce: &str) -> Result<Vec<String>> {
    let url = url_at(address, &fill(&read.http_path().unwrap_or_default(), nonce));
    match web::page(read.head(url), "", REQUEST_LIMIT).await? {
        (StatusCode::OK, body) => Ok(vec![String::from_utf8_lossy(&body).into_owned()]),
        (StatusCode::NOT_FOUND, _) => Ok(Vec::new()),
        (status, _) => bail!("it answered {status}"),
    }
}

async fn exchange(address: SocketAddr, ask: &TcpRead, nonce: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address).await?;
    stream.write_all(fill(&ask.send, nonce).as_bytes()).await?;
    let mut answer = Vec::new();
    while !String::from_utf8_lossy(&answer).contains(&ask.until) {
        ensure!(answer.len() < MAX_ANSWER_BYTES, "its answer is over 1 MiB");
        ensure!(
            stream.read_buf(&mut answer).await? > 0,
            "its answer has no {:?}",
            ask.until
        );
    }
    Ok(String::from_utf8_lossy(&answer).into_owned())
}

pub async fn effects(address: SocketAddr, effect: &Effect, nonce: &str) -> Result<usize> {
    let url = url_at(address, &fill(&effect.path, nonce));
    let (status, body) = web::send(effect.head(url), "", REQUEST_LIMIT).await?;
    let listed = serde_json::from_slice::<Vec<Value>>(&body)
        .ok()
        .filter(|_| status.is_success());
    Ok(listed
        .with_context(|| format!("it answered {status}, and no list"))?
        .len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::net::TcpListener;

    use super::*;
    use crate::testing::object;

    const NONCE: &str = "0123456789abcdef0123456789abcdef";

    async fn copies_if_answered(answer: String) -> Result<usize> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            let (mut stream, mut question) = (listener.accept().await.unwrap().0, [0; 22]);
            stream.read_exact(&mut question).await.unwrap();
            assert_eq!(&question, b"get 0123456789abcdef\r\n");
            stream.write_all(answer.as_bytes()).await.unwrap();
        });
        let read = object(json!({"workload": "a", "port": 1, "tcp": {"send": "get {key}\r\n", "until": "END\r\n"}}));
        copies(&Sessions::default(), address, &read, NONCE).await
    }

    #[tokio::test]
    async fn only_a_whole_answer_says_that_a_record_is_missing() {
        assert_eq!(copies_if_answered(format!("{NONCE}\r\nEND\r\n")).await.unwrap(), 1);
        assert_eq!(
            copies_if_answered("0123456789abcdef END\r\n".to_owned()).await.unwrap(),
            0
        );
        assert!(copies_if_answered("SERVER_ERROR\r\n".to_owned()).await.is_err());
    }
}

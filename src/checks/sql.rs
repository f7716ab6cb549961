//! Text from PostgreSQL, by the simple protocol, which PgBouncer passes in any mode.

use std::net::SocketAddr;

use anyhow::{Result, anyhow};
use futures::{TryStreamExt, pin_mut};
use tokio::task::AbortHandle;
use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage};

use crate::util::web;

pub fn login(address: SocketAddr, user: &str, password: Option<&str>, database: Option<&str>) -> Config {
    let mut config = Config::new();
    config.hostaddr(address.ip()).port(address.port()).user(user);
    config.dbname(database.unwrap_or(user));
    if let Some(password) = password {
        config.password(password);
    }
    config
}

/// It ends when it is dropped.
pub struct Session {
    client: Client,
    connection: AbortHandle,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

impl Session {
    pub async fn open(login: &Config) -> Result<Self> {
        let (client, connection) = login.connect(NoTls).await.map_err(explain)?;
        let connection = tokio::spawn(connection).abort_handle();
        Ok(Self { client, connection })
    }

    pub fn is_open(&self) -> bool {
        !self.client.is_closed()
    }

    pub async fn first_column(&self, query: &str, max_rows: usize) -> Result<Vec<String>> {
        let messages = self.client.simple_query_raw(query).await.map_err(explain)?;
        pin_mut!(messages);
        let mut values = Vec::new();
        while values.len() < max_rows
            && let Some(message) = messages.try_next().await.map_err(explain)?
        {
            if let SimpleQueryMessage::Row(row) = message {
                values.push(row.try_get(0).map_err(explain)?.unwrap_or("NULL").to_owned());
            }
        }
        Ok(values)
    }
}

fn explain(error: tokio_postgres::Error) -> anyhow::Error {
    anyhow!(web::root_cause(&error))
}

//! One value from PostgreSQL.

use std::net::SocketAddr;

use anyhow::{Context, Result, anyhow};
use futures::{TryStreamExt, pin_mut};
use tokio_postgres::{Config, NoTls, SimpleQueryMessage};

use crate::{checks::types::Sql, util::web};

/// The first column of the first row, as text. By the simple protocol, which PgBouncer passes in any mode.
pub async fn query(address: SocketAddr, sql: &Sql) -> Result<String> {
    let mut config = Config::new();
    config.hostaddr(address.ip()).port(address.port()).user(&sql.user);
    config.dbname(sql.database.as_ref().unwrap_or(&sql.user));
    if let Some(password) = &sql.password {
        config.password(password);
    }
    let (client, connection) = config.connect(NoTls).await.map_err(explain)?;
    let first_value = async {
        let messages = client.simple_query_raw(&sql.query).await.map_err(explain)?;
        pin_mut!(messages);
        while let Some(message) = messages.try_next().await.map_err(explain)? {
            if let SimpleQueryMessage::Row(row) = message {
                return Ok(Some(row.try_get(0).map_err(explain)?.unwrap_or("NULL").to_owned()));
            }
        }
        anyhow::Ok(None)
    };
    tokio::select! {
        value = first_value => value?.context("the query gave no row"),
        closed = connection => Err(closed.map_or_else(explain, |()| anyhow!("the connection was closed"))),
    }
}

fn explain(error: tokio_postgres::Error) -> anyhow::Error {
    anyhow!(web::root_cause(&error))
}

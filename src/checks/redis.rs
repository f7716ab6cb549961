//! One value from Redis.

use std::net::SocketAddr;

use anyhow::Result;

/// A reply of nil reads as `nil`, as redis-cli prints it.
pub async fn send(address: SocketAddr, password: Option<&str>, command: &[String]) -> Result<String> {
    let client = redis::Client::open((address.ip().to_string(), address.port()))?;
    let mut connection = client.get_multiplexed_async_connection().await?;
    if let Some(password) = password {
        redis::cmd("AUTH").arg(password).exec_async(&mut connection).await?;
    }
    let reply: Option<String> = redis::Cmd::new().arg(command).query_async(&mut connection).await?;
    Ok(reply.unwrap_or("nil".to_owned()))
}

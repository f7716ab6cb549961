//! The request to stop.

use anyhow::Result;

/// Resolves on Ctrl-C or SIGTERM. As a container's first process, the program ignores both until this is polled.
pub async fn stop() -> Result<()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! { _ = terminate.recv() => Ok(()), interrupted = tokio::signal::ctrl_c() => Ok(interrupted?) }
    }
    #[cfg(not(unix))]
    Ok(tokio::signal::ctrl_c().await?)
}

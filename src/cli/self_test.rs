//! `self-test`: what `helm test` asks of an installation, through its Service and as the account `breakfix-agent`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use clap::Args;
use http::{Request, StatusCode, header};

use super::output;
use crate::{
    cluster,
    server::{
        forwarding,
        tls::{Certificate, Trust},
    },
};

const TOKEN_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";
const PATIENCE_SECONDS: u64 = 60;

#[derive(Args)]
pub struct SelfTest {
    /// The Service, as HOST:PORT
    address: String,
    /// The CA that must vouch for the Service's name
    #[arg(long, value_name = "FILE", conflicts_with = "tls")]
    ca: Option<PathBuf>,
    /// A folder with the tls.crt that the server must present
    #[arg(long, value_name = "FOLDER", required_unless_present = "ca")]
    tls: Option<PathBuf>,
}

impl SelfTest {
    pub async fn run(self) -> Result<()> {
        let token = std::fs::read_to_string(TOKEN_FILE).context("reading this pod's token")?;
        let deadline = cluster::after(PATIENCE_SECONDS);
        for (path, token, wanted, meaning) in [
            ("/readyz", None, StatusCode::OK, "the server is ready"),
            (
                "/v1/scenarios",
                None,
                StatusCode::UNAUTHORIZED,
                "a request without a token is refused",
            ),
            (
                "/v1/scenarios",
                Some(&token),
                StatusCode::OK,
                "the lease's holder answers an agent",
            ),
            (
                "/v1/faults",
                Some(&token),
                StatusCode::FORBIDDEN,
                "an agent may not list faults",
            ),
        ] {
            let check = || async {
                let status = tokio::time::timeout_at(deadline, self.ask(path, token)).await??;
                ensure!(status == wanted, "GET {path} gave {status}");
                Ok(())
            };
            cluster::poll(deadline, Duration::from_secs(1), check)
                .await
                .with_context(|| format!("not so: {meaning}"))?;
            output::write(&format!("ok: {meaning}\n"))?;
        }
        Ok(())
    }

    fn trust(&self) -> Result<Trust> {
        let Some(file) = &self.ca else {
            return Certificate::Mounted(self.tls.clone().unwrap_or_default()).trust();
        };
        let pem = std::fs::read_to_string(file).with_context(|| format!("reading {}", file.display()))?;
        let (host, _) = self.address.rsplit_once(':').context("the address is not HOST:PORT")?;
        Ok(Trust::Authorities {
            pem,
            host: host.to_owned(),
        })
    }

    async fn ask(&self, path: &str, token: Option<&String>) -> Result<StatusCode> {
        let mut link = forwarding::link(&self.address, &self.trust()?).await?;
        let mut request = Request::get(path).header(header::HOST, &self.address);
        if let Some(token) = token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", token.trim()));
        }
        Ok(link.send_request(request.body(Body::empty())?).await?.status())
    }
}

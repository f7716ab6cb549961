//! `eval --server`

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use http::Uri;

use crate::{
    cli::{self, BadInput, output},
    client::{Credentials, Remote},
    cluster::proxy,
    eval::ClusterClient,
    util::{tls::Pinned, web::Trust},
};

#[derive(Args)]
#[command(next_help_heading = "Without a kubeconfig")]
pub struct Server {
    /// Play through the server at this address, with the token in $BREAKFIX_TOKEN
    #[arg(long = "server", value_name = "URL", conflicts_with_all = ["file", "namespace"])]
    pub url: Option<Uri>,
    /// Trust these certificates for --server, in place of this machine's
    #[arg(long, value_name = "FILE", requires = "url")]
    server_ca: Option<PathBuf>,
    /// Accept from --server only the first certificate in this file, whatever its names
    #[arg(long, value_name = "FILE", requires = "url", conflicts_with = "server_ca")]
    server_cert: Option<PathBuf>,
    /// Read the token for --server from this file, anew for each request
    #[arg(long, value_name = "FILE", requires = "url")]
    token_file: Option<PathBuf>,
}

impl Server {
    pub async fn open(&self, url: &Uri) -> Result<ClusterClient> {
        let has_tls = url.scheme_str() == Some("https");
        let read = |flag: &str, file: &Path| {
            ensure!(has_tls, BadInput(format!("{flag} needs an https URL")));
            let pem = cli::read_text(file)?;
            ensure!(
                pem.contains("-----BEGIN CERTIFICATE-----"),
                BadInput(format!("{flag}: the file holds no certificate in PEM"))
            );
            Ok(pem)
        };
        let authorities = (self.server_ca.as_deref().map(|file| read("--server-ca", file))).transpose()?;
        let (trust, advice) = match &self.server_cert {
            Some(file) => {
                read("--server-cert", file)?;
                let pinned = Trust::Pinned(Pinned::FirstIn(file.clone()));
                (
                    Some(pinned),
                    "--server-cert must begin with the server's own certificate",
                )
            }
            None => (
                authorities.as_deref().map(Trust::Pem),
                "--server-ca must name the CA that signed the server's own certificate for this host",
            ),
        };
        let remote = Remote::new(url, trust).map_err(|error| BadInput(format!("--server: {error}")))?;
        if !has_tls && !proxy::is_loopback(url.host().unwrap_or_default()) {
            output::note("--server has no TLS, so tokens cross the network as plain text");
        }
        let token = std::env::var("BREAKFIX_TOKEN").unwrap_or_default();
        ClusterClient::at(
            remote,
            self.token_file
                .clone()
                .map_or(Credentials::given(token.trim().to_owned()), Credentials::in_file),
        )
        .await
        .map_err(|error| match format!("{error:#}") {
            why if why.contains("peer certificate") => anyhow!("{why}; {advice}"),
            _ => error,
        })
    }
}

//! `eval --server`

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use http::Uri;
use x509_parser::parse_x509_certificate;

use crate::{
    cli::{self, BadInput, output},
    client::{Credentials, Remote},
    cluster::proxy,
    eval::ClusterClient,
    util::{input, pem, tls::Pinned, web::Trust},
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
    #[arg(long, value_name = "FILE", requires = "url", conflicts_with = "server_ca", value_parser = rereadable)]
    server_cert: Option<PathBuf>,
    /// Read the token for --server from this file, anew for each request
    #[arg(long, value_name = "FILE", requires = "url", value_parser = rereadable)]
    token_file: Option<PathBuf>,
}

impl Server {
    pub async fn open(&self, url: &Uri) -> Result<ClusterClient> {
        let has_tls = url.scheme_str() == Some("https");
        ensure!(
            has_tls || (self.server_ca.is_none() && self.server_cert.is_none()),
            BadInput("--server-ca and --server-cert need an https URL".to_owned())
        );
        let authorities = self.server_ca.as_deref().map(read_certificates).transpose()?;
        let pinned = self.server_cert.as_deref().map(pin).transpose()?;
        let trust = pinned.map(Trust::Pinned).or(authorities.as_deref().map(Trust::Pem));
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
            why if why.contains("peer certificate") && self.server_cert.is_none() => anyhow!(
                "{why}; --server-ca must name the CA of a valid certificate for this host, \
                 or --server-cert the certificate itself"
            ),
            _ => error,
        })
    }
}

fn read_certificates(file: &Path) -> Result<String, BadInput> {
    let bad = |why: &str| BadInput(format!("{}: {why}", file.display()));
    let bytes = cli::read_file(file)?;
    if parse_x509_certificate(&bytes).is_ok() {
        return Err(bad("it is in DER: `openssl x509 -inform der` makes PEM of it"));
    }
    let text = input::text(&bytes, 1 << 20).map_err(|why| bad(&why.to_string()))?;
    let first = pem::first_certificate(&text).map_err(|why| bad(&why.to_string()))?;
    parse_x509_certificate(&first).map_err(|_| bad("its first certificate is damaged"))?;
    Ok(text)
}

fn pin(file: &Path) -> Result<Pinned, BadInput> {
    read_certificates(file).map(|_| Pinned::FirstIn(file.to_owned()))
}

/// For clap. A pipe would be empty, or hang, when it is read for the second request.
fn rereadable(path: &str) -> Result<PathBuf, String> {
    let is_regular = path != "-" && std::fs::metadata(path).map_err(|error| error.to_string())?.is_file();
    is_regular
        .then(|| path.into())
        .ok_or("give a regular file, since it is read for each request".to_owned())
}

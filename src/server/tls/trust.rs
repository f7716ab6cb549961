//! How a client of the API knows the server.

use std::sync::Arc;

use anyhow::Result;
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{ClientConfig, RootCertStore, pki_types::ServerName},
};

use crate::util::{
    pem,
    tls::{Pinned, crypto},
};

pub enum Trust {
    /// A pod's address is in no certificate, and a mounted one's CA may be unknown.
    Pinned(Pinned),
    /// As any caller checks: one of the CAs in `pem` vouches for the name `host`.
    Authorities { pem: String, host: String },
}

impl Trust {
    pub async fn connect(&self, stream: TcpStream) -> Result<TlsStream<TcpStream>> {
        let (config, name) = match self {
            Self::Pinned(pinned) => (pinned.clone().client_config()?, stream.peer_addr()?.ip().into()),
            Self::Authorities { pem, host } => {
                let mut roots = RootCertStore::empty();
                for authority in pem::certificates(pem)? {
                    roots.add(authority)?;
                }
                let config =
                    ClientConfig::builder_with_provider(crypto().into()).with_safe_default_protocol_versions()?;
                (
                    config.with_root_certificates(roots).with_no_client_auth(),
                    ServerName::try_from(host.clone())?,
                )
            }
        };
        Ok(TlsConnector::from(Arc::new(config)).connect(name, stream).await?)
    }
}

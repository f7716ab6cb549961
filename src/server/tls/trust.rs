//! How a client of the API knows the server.

use std::sync::Arc;

use anyhow::Result;
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls,
    rustls::{
        CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
        client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        crypto as signatures,
        crypto::CryptoProvider,
        pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    },
};

use super::crypto;

pub enum Trust {
    /// The server must have one of these very certificates. A pod's address is in none, and their CA may be unknown.
    Pinned(Vec<CertificateDer<'static>>),
    /// As any caller checks: one of the CAs in `pem` vouches for the name `host`.
    Authorities { pem: String, host: String },
}

impl Trust {
    pub async fn connect(&self, stream: TcpStream) -> Result<TlsStream<TcpStream>> {
        let config = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
        let (config, name) = match self {
            Self::Pinned(known) => {
                let verifier = Arc::new(Pinned(known.clone(), crypto()));
                let name = ServerName::from(stream.peer_addr()?.ip());
                (config.dangerous().with_custom_certificate_verifier(verifier), name)
            }
            Self::Authorities { pem, host } => {
                let mut roots = RootCertStore::empty();
                for authority in CertificateDer::pem_slice_iter(pem.as_bytes()) {
                    roots.add(authority?)?;
                }
                (
                    config.with_root_certificates(roots),
                    ServerName::try_from(host.clone())?,
                )
            }
        };
        Ok(TlsConnector::from(Arc::new(config.with_no_client_auth()))
            .connect(name, stream)
            .await?)
    }
}

#[derive(Debug)]
struct Pinned(Vec<CertificateDer<'static>>, Arc<CryptoProvider>);

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let is_known = self.0.iter().any(|known| known == presented);
        is_known
            .then(ServerCertVerified::assertion)
            .ok_or(CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        signatures::verify_tls12_signature(message, certificate, signed, &self.1.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        signatures::verify_tls13_signature(message, certificate, signed, &self.1.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.signature_verification_algorithms.supported_schemes()
    }
}

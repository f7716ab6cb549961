//! The TLS provider, and a client that knows its server by the certificate itself.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};
use tokio_rustls::rustls::{
    self, ClientConfig, DigitallySignedStruct, SignatureScheme,
    client::{
        Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self as signatures, CryptoProvider},
    pki_types::{CertificateDer, ServerName, UnixTime},
};

use super::pem;

pub fn crypto() -> CryptoProvider {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is what the Kubernetes client is built with"
    )]
    signatures::ring::default_provider()
}

/// The certificate that a server must present. Its names, its dates and its issuer do not count.
#[derive(Clone, Debug)]
pub enum Pinned {
    OneOf(Vec<CertificateDer<'static>>),
    /// A PEM file, which is read for each connection and so follows a renewal. The rest of its chain does not count.
    FirstIn(PathBuf),
}

impl Pinned {
    pub fn client_config(self) -> Result<ClientConfig, rustls::Error> {
        let crypto = Arc::new(crypto());
        let config = ClientConfig::builder_with_provider(crypto.clone()).with_safe_default_protocol_versions()?;
        let verifier = Arc::new(Verifier { pinned: self, crypto });
        let mut config = (config.dangerous().with_custom_certificate_verifier(verifier)).with_no_client_auth();
        // A resumed session presents no certificate, so a replaced one would go on being accepted.
        config.resumption = Resumption::disabled();
        Ok(config)
    }

    fn check(&self, presented: &CertificateDer<'_>) -> Result<()> {
        match self {
            Self::OneOf(known) => ensure!(
                known.iter().any(|known| known == presented),
                "the server's certificate is not this installation's"
            ),
            Self::FirstIn(file) => ensure!(
                pem::read(file, pem::first_certificate)? == *presented,
                "the server's certificate is not the first one in {}",
                file.display()
            ),
        }
        Ok(())
    }
}

#[derive(Debug)]
struct Verifier {
    pinned: Pinned,
    crypto: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let checked = self.pinned.check(presented).map(|()| ServerCertVerified::assertion());
        checked.map_err(|why| rustls::Error::General(format!("{why:#}")))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        signatures::verify_tls12_signature(
            message,
            certificate,
            signed,
            &self.crypto.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        signatures::verify_tls13_signature(
            message,
            certificate,
            signed,
            &self.crypto.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.crypto.signature_verification_algorithms.supported_schemes()
    }
}

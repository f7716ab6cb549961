//! Admits only the API server's front proxy, by its client certificate.
//!
//! The API server has authenticated and authorized each request before it proxies it, so nothing more is checked.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig,
        pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject},
        server::WebPkiClientVerifier,
    },
    server::TlsStream,
};

use crate::{cluster::caches::Caches, server::tls::TlsListener, util::tls::crypto};

/// Made at each start, and never stored.
pub struct Identity {
    pub certificate_pem: String,
    certificate: CertificateDer<'static>,
    key: Vec<u8>,
}

impl Identity {
    pub fn generate(dns_name: &str) -> Result<Self> {
        let made = rcgen::generate_simple_self_signed([dns_name.to_owned()]).context("making a certificate")?;
        Ok(Self {
            certificate_pem: made.cert.pem(),
            certificate: made.cert.der().clone(),
            key: made.signing_key.serialize_der(),
        })
    }
}

pub async fn listen(address: SocketAddr, identity: Identity, caches: Arc<Caches>) -> Result<TlsListener> {
    let identity = Arc::new(identity);
    TlsListener::bind(address, move |stream| {
        admit(stream, identity.clone(), caches.clone()).boxed()
    })
    .await
}

/// The trust is read for each connection, and so follows a rotation.
async fn admit(stream: TcpStream, identity: Arc<Identity>, caches: Arc<Caches>) -> Result<TlsStream<TcpStream>> {
    let trust = caches
        .configmaps
        .get("kube-system", "extension-apiserver-authentication");
    let setting = |key: &str| trust.as_ref().and_then(|trust| trust.data.as_ref()?.get(key).cloned());
    let mut roots = RootCertStore::empty();
    let authorities = setting("requestheader-client-ca-file").context("the cluster publishes no front proxy CA")?;
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(authorities.as_bytes()).flatten());
    let crypto = Arc::new(crypto());
    let config = ServerConfig::builder_with_provider(crypto.clone())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(Arc::new(roots), crypto).build()?)
        .with_single_cert(
            vec![identity.certificate.clone()],
            PrivatePkcs8KeyDer::from(identity.key.clone()).into(),
        )?;
    let stream = TlsAcceptor::from(Arc::new(config)).accept(stream).await?;

    let presented = stream
        .get_ref()
        .1
        .peer_certificates()
        .and_then(<[_]>::first)
        .context("no client certificate")?;
    check_name(
        presented,
        &setting("requestheader-allowed-names").unwrap_or("[]".to_owned()),
    )?;
    Ok(stream)
}

/// Some clusters sign users' certificates with the front proxy's CA too. An empty list allows any name.
fn check_name(certificate: &[u8], allowed_json: &str) -> Result<()> {
    let allowed: Vec<String> = serde_json::from_str(allowed_json)?;
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate)?;
    let name = certificate
        .subject()
        .iter_common_name()
        .next()
        .and_then(|name| name.as_str().ok())
        .unwrap_or_default();
    ensure!(
        allowed.is_empty() || allowed.iter().any(|allowed| allowed == name),
        "{name:?} is not the front proxy"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_of_the_right_ca_must_also_have_an_allowed_name() {
        let mut params = rcgen::CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::CommonName, "someone");
        let certificate = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap();
        for (allowed, passes) in [
            (r#"["front-proxy-client"]"#, false),
            (r#"["a", "someone"]"#, true),
            ("[]", true),
        ] {
            assert_eq!(check_name(certificate.der(), allowed).is_ok(), passes, "{allowed}");
        }
    }
}

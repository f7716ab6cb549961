//! Admits only the API server's front proxy, by its client certificate.
//!
//! The API server has authenticated and authorized each request before it proxies it, so nothing more is checked.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig,
        pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject},
        server::WebPkiClientVerifier,
    },
    server::TlsStream,
};

use crate::cluster::caches::Caches;

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
const MOST_HANDSHAKES: usize = 256;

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

pub struct FrontProxyListener {
    tcp: TcpListener,
    identity: Arc<Identity>,
    caches: Arc<Caches>,
    handshakes: JoinSet<Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl FrontProxyListener {
    pub async fn bind(address: SocketAddr, identity: Identity, caches: Arc<Caches>) -> Result<Self> {
        let tcp = TcpListener::bind(address).await.with_context(|| format!("listening on {address}"))?;
        Ok(Self { tcp, identity: Arc::new(identity), caches, handshakes: JoinSet::new() })
    }
}

impl axum::serve::Listener for FrontProxyListener {
    type Addr = SocketAddr;
    type Io = TlsStream<TcpStream>;

    /// Handshakes run side by side, so that a silent client holds up nobody.
    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = axum::serve::Listener::accept(&mut self.tcp), if self.handshakes.len() < MOST_HANDSHAKES => {
                    let admitting = admit(stream, self.identity.clone(), self.caches.clone());
                    self.handshakes.spawn(async move { Ok((tokio::time::timeout(HANDSHAKE_LIMIT, admitting).await??, peer)) });
                }
                Some(Ok(handshake)) = self.handshakes.join_next() => match handshake {
                    Ok(admitted) => return admitted,
                    Err(error) => tracing::warn!("refused a client of metrics.k8s.io: {error:#}"),
                },
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

/// The trust is read for each connection, and so follows a rotation.
async fn admit(stream: TcpStream, identity: Arc<Identity>, caches: Arc<Caches>) -> Result<TlsStream<TcpStream>> {
    let trust = caches.configmaps.get("kube-system", "extension-apiserver-authentication");
    let setting = |key: &str| trust.as_ref().and_then(|trust| trust.data.as_ref()?.get(key).cloned());
    let mut roots = RootCertStore::empty();
    let authorities = setting("requestheader-client-ca-file").context("the cluster publishes no front proxy CA")?;
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(authorities.as_bytes()).flatten());
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is what the Kubernetes client is built with"
    )]
    let crypto = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(crypto.clone())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(Arc::new(roots), crypto).build()?)
        .with_single_cert(vec![identity.certificate.clone()], PrivatePkcs8KeyDer::from(identity.key.clone()).into())?;
    let stream = TlsAcceptor::from(Arc::new(config)).accept(stream).await?;

    let presented = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).context("no client certificate")?;
    check_name(presented, &setting("requestheader-allowed-names").unwrap_or("[]".to_owned()))?;
    Ok(stream)
}

/// Some clusters sign users' certificates with the front proxy's CA too. An empty list allows any name.
fn check_name(certificate: &[u8], allowed_json: &str) -> Result<()> {
    let allowed: Vec<String> = serde_json::from_str(allowed_json)?;
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate)?;
    let name = certificate.subject().iter_common_name().next().and_then(|name| name.as_str().ok()).unwrap_or_default();
    ensure!(allowed.is_empty() || allowed.iter().any(|allowed| allowed == name), "{name:?} is not the front proxy");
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
        for (allowed, passes) in [(r#"["front-proxy-client"]"#, false), (r#"["a", "someone"]"#, true), ("[]", true)] {
            assert_eq!(check_name(certificate.der(), allowed).is_ok(), passes, "{allowed}");
        }
    }
}

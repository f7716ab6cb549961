//! TLS for the API, from a mounted Secret.

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures::{FutureExt, future::BoxFuture};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::{
    TlsAcceptor, TlsConnector, client,
    rustls::{
        self, CertificateError, ClientConfig, DigitallySignedStruct, ServerConfig, SignatureScheme,
        client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        crypto::{self as signatures, CryptoProvider},
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    },
    server::TlsStream,
};

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
const MOST_HANDSHAKES: usize = 256;

pub fn crypto() -> Arc<CryptoProvider> {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is what the Kubernetes client is built with"
    )]
    Arc::new(signatures::ring::default_provider())
}

/// A folder with `tls.crt` and `tls.key`. They are read for each connection, and so follow a rotation.
#[derive(Clone)]
pub struct Certificate(pub PathBuf);

impl Certificate {
    fn chain(&self) -> Result<Vec<CertificateDer<'static>>> {
        let path = self.0.join("tls.crt");
        let chain = CertificateDer::pem_file_iter(&path).and_then(Iterator::collect);
        chain.with_context(|| format!("reading {}", path.display()))
    }

    fn acceptor(&self) -> Result<TlsAcceptor> {
        let path = self.0.join("tls.key");
        let key = PrivateKeyDer::from_pem_file(&path).with_context(|| format!("reading {}", path.display()))?;
        let config = ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
        let config = config.with_no_client_auth().with_single_cert(self.chain()?, key);
        Ok(Arc::new(config.context("using tls.crt with tls.key")?).into())
    }

    /// Fails at once on a Secret that could never serve.
    pub async fn listen(&self, address: SocketAddr) -> Result<TlsListener> {
        self.acceptor()?;
        let certificate = self.clone();
        TlsListener::bind(address, move |stream| {
            let acceptor = certificate.acceptor();
            async move { Ok(acceptor?.accept(stream).await?) }.boxed()
        })
        .await
    }

    /// To a server that proves that it has this very certificate. A pod's address is in none, and its CA may be unknown.
    pub async fn connect(&self, stream: TcpStream) -> Result<client::TlsStream<TcpStream>> {
        let own = self.chain()?.into_iter().next().context("tls.crt holds no certificate")?;
        let config = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
        let pinned = config.dangerous().with_custom_certificate_verifier(Arc::new(Pinned(own, crypto())));
        let name = ServerName::from(stream.peer_addr()?.ip());
        Ok(TlsConnector::from(Arc::new(pinned.with_no_client_auth())).connect(name, stream).await?)
    }
}

#[derive(Debug)]
struct Pinned(CertificateDer<'static>, Arc<CryptoProvider>);

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        (*presented == self.0).then(ServerCertVerified::assertion).ok_or(CertificateError::UnknownIssuer.into())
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

type Handshake = BoxFuture<'static, Result<TlsStream<TcpStream>>>;

pub struct TlsListener {
    tcp: TcpListener,
    admit: Box<dyn Fn(TcpStream) -> Handshake + Send>,
    handshakes: JoinSet<Result<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl TlsListener {
    pub async fn bind(address: SocketAddr, admit: impl Fn(TcpStream) -> Handshake + Send + 'static) -> Result<Self> {
        let tcp = TcpListener::bind(address).await.with_context(|| format!("listening on {address}"))?;
        Ok(Self { tcp, admit: Box::new(admit), handshakes: JoinSet::new() })
    }
}

impl axum::serve::Listener for TlsListener {
    type Addr = SocketAddr;
    type Io = TlsStream<TcpStream>;

    /// Handshakes run side by side, so that a silent client holds up nobody.
    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = axum::serve::Listener::accept(&mut self.tcp), if self.handshakes.len() < MOST_HANDSHAKES => {
                    let admitting = tokio::time::timeout(HANDSHAKE_LIMIT, (self.admit)(stream));
                    self.handshakes.spawn(async move { Ok((admitting.await??, peer)) });
                }
                Some(Ok(handshake)) = self.handshakes.join_next() => match handshake {
                    Ok(admitted) => return admitted,
                    Err(error) => tracing::warn!("a TLS handshake failed: {error:#}"),
                },
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

#[cfg(test)]
mod tests {
    use axum::serve::Listener;

    use super::*;

    fn issue(folder: &tempfile::TempDir) -> Certificate {
        let made = rcgen::generate_simple_self_signed(["breakfix".to_owned()]).unwrap();
        std::fs::write(folder.path().join("tls.crt"), made.cert.pem()).unwrap();
        std::fs::write(folder.path().join("tls.key"), made.signing_key.serialize_pem()).unwrap();
        Certificate(folder.path().to_owned())
    }

    #[tokio::test]
    async fn only_a_server_with_the_same_certificate_is_trusted_and_a_rotation_is_followed() {
        let [ours, theirs] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let (certificate, another) = (issue(&ours), issue(&theirs));
        let listener = certificate.listen(([127, 0, 0, 1], 0).into()).await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, axum::Router::new()).into_future());
        let connects =
            async |with: &Certificate| with.connect(TcpStream::connect(address).await.unwrap()).await.is_ok();
        assert!(connects(&certificate).await && !connects(&another).await);
        assert!(connects(&issue(&ours)).await);
    }
}

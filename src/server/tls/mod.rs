//! TLS for the API, with a certificate that the server makes or one from a mounted Secret.
//!
//! Plain HTTP is answered only at a loopback address. Port forwarding arrives there, through the API server's own TLS.

mod issued;
mod listener;
pub mod renewal;
mod trust;

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use futures::FutureExt;
use tokio::{io::AsyncWriteExt, net::TcpStream, sync::watch, time::timeout};
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig, server::TlsStream};
use tokio_util::either::Either;

pub use self::{issued::Issued, listener::TlsListener, trust::Trust};
use crate::util::{
    clock::Time,
    pem,
    tls::{Pinned, crypto},
};

/// The first byte of every TLS connection, and of no HTTP request.
const TLS_HANDSHAKE: u8 = 0x16;
/// A TLS client speaks at once. A browser may open a forwarded port long before it has a request.
const FIRST_BYTE_WAIT: Duration = Duration::from_secs(5);
const USE_HTTPS: &str = "HTTP/1.1 400 Bad Request\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\n\
    This port takes HTTPS. Unless the chart has tls.secretName, the CA is in the ConfigMap breakfix-ca.\n";

type Connection = Either<TlsStream<TcpStream>, TcpStream>;

/// It is read for each connection, and so follows a renewal.
#[derive(Clone)]
pub enum Certificate {
    /// A folder with `tls.crt` and `tls.key`.
    Mounted(PathBuf),
    /// The server's own, as `renewal` last read them.
    Own(watch::Receiver<Issued>),
}

impl Certificate {
    fn acceptor(&self) -> Result<TlsAcceptor> {
        let (chain, key) = match self {
            Self::Mounted(folder) => (
                pem::read(&folder.join("tls.crt"), pem::certificates)?,
                pem::read(&folder.join("tls.key"), pem::private_key)?,
            ),
            Self::Own(issued) => issued.borrow().to_serve(Time::now())?,
        };
        let config = ServerConfig::builder_with_provider(crypto().into()).with_safe_default_protocol_versions()?;
        let config = config.with_no_client_auth().with_single_cert(chain, key);
        Ok(Arc::new(config.context("using the certificate with its key")?).into())
    }

    /// What tells another server of this installation from a stranger.
    pub fn trust(&self) -> Result<Trust> {
        Ok(Trust::Pinned(match self {
            Self::Mounted(folder) => Pinned::FirstIn(folder.join("tls.crt")),
            Self::Own(issued) => Pinned::OneOf(issued.borrow().certificates()?),
        }))
    }

    /// Fails at once on a mounted Secret that could never serve.
    pub async fn listen(&self, address: SocketAddr) -> Result<TlsListener<Connection>> {
        if let Self::Mounted(_) = self {
            self.acceptor()?;
        }
        let certificate = self.clone();
        TlsListener::bind(address, move |stream| {
            let certificate = certificate.clone();
            async move {
                let is_forwarded = stream.local_addr()?.ip().to_canonical().is_loopback();
                certificate.admit(stream, is_forwarded).await
            }
            .boxed()
        })
        .await
    }

    async fn admit(&self, mut stream: TcpStream, is_forwarded: bool) -> Result<Connection> {
        stream.set_nodelay(true)?;
        let mut first = [0];
        let peeked = timeout(FIRST_BYTE_WAIT, stream.peek(&mut first)).await;
        if first == [TLS_HANDSHAKE] {
            return Ok(Either::Left(self.acceptor()?.accept(stream).await?));
        }
        if is_forwarded {
            return Ok(Either::Right(stream));
        }
        let peer = stream.peer_addr()?.ip().to_canonical();
        if !matches!(peeked, Ok(Ok(1))) {
            bail!("{peer} sent nothing");
        }
        stream.write_all(USE_HTTPS.as_bytes()).await?;
        stream.shutdown().await?;
        // Closing with the request unread would reset the connection, and lose the answer.
        drop(
            timeout(
                Duration::from_secs(1),
                tokio::io::copy(&mut stream, &mut tokio::io::sink()),
            )
            .await,
        );
        bail!("{peer} sent plain HTTP")
    }
}

#[cfg(test)]
mod tests {
    use axum::serve::Listener;
    use tokio::io::AsyncReadExt;

    use super::*;

    fn mount(folder: &tempfile::TempDir) -> Certificate {
        let made = rcgen::generate_simple_self_signed(["breakfix".to_owned()]).unwrap();
        std::fs::write(folder.path().join("tls.crt"), made.cert.pem()).unwrap();
        std::fs::write(folder.path().join("tls.key"), made.signing_key.serialize_pem()).unwrap();
        Certificate::Mounted(folder.path().to_owned())
    }

    fn issue() -> Issued {
        Issued::default().renewed("home", Time::now()).unwrap()
    }

    fn own(issued: &Issued) -> Certificate {
        Certificate::Own(watch::channel(issued.clone()).1)
    }

    fn serve(listener: TlsListener<Connection>) -> SocketAddr {
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(async || "served")).into_future());
        address
    }

    async fn serve_on_loopback(certificate: &Certificate) -> SocketAddr {
        serve(certificate.listen(([127, 0, 0, 1], 0).into()).await.unwrap())
    }

    async fn connects(address: SocketAddr, trust: Trust) -> bool {
        trust.connect(TcpStream::connect(address).await.unwrap()).await.is_ok()
    }

    async fn ask_in_plain(address: SocketAddr) -> String {
        let (mut stream, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
        stream
            .write_all(b"GET / HTTP/1.1\r\nhost: breakfix\r\nconnection: close\r\n\r\n")
            .await
            .unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
        answer
    }

    #[tokio::test]
    async fn only_a_server_with_the_same_certificate_is_trusted_and_a_rotation_is_followed() {
        let [ours, theirs] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let (certificate, another) = (mount(&ours), mount(&theirs));
        let address = serve_on_loopback(&certificate).await;
        assert!(connects(address, certificate.trust().unwrap()).await);
        assert!(!connects(address, another.trust().unwrap()).await);
        assert!(connects(address, mount(&ours).trust().unwrap()).await);
    }

    #[tokio::test]
    async fn the_published_ca_vouches_for_the_services_names_and_for_nothing_else() {
        let (ours, theirs) = (issue(), issue());
        let address = serve_on_loopback(&own(&ours)).await;
        let by = |issued: &Issued, host: &str| Trust::Authorities {
            pem: issued.authorities(),
            host: host.to_owned(),
        };
        for host in [
            "breakfix",
            "breakfix.home",
            "breakfix.home.svc",
            "breakfix.home.svc.cluster.local",
        ] {
            assert!(connects(address, by(&ours, host)).await, "{host}");
        }
        assert!(!connects(address, by(&ours, "breakfix.elsewhere.svc")).await);
        assert!(!connects(address, by(&theirs, "breakfix.home.svc")).await);
        assert!(connects(address, own(&ours).trust().unwrap()).await);
        assert!(!connects(address, own(&theirs).trust().unwrap()).await);
    }

    #[tokio::test]
    async fn plain_http_is_served_only_to_port_forwarding() {
        let certificate = own(&issue());
        assert!(
            ask_in_plain(serve_on_loopback(&certificate).await)
                .await
                .ends_with("served")
        );

        let as_from_the_network = move |stream| {
            let certificate = certificate.clone();
            async move { certificate.admit(stream, false).await }.boxed()
        };
        let listener = TlsListener::bind(([127, 0, 0, 1], 0).into(), as_from_the_network)
            .await
            .unwrap();
        assert_eq!(ask_in_plain(serve(listener)).await, USE_HTTPS);
    }
}

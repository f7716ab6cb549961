//! HTTP/1 requests, each on a connection of its own. No redirect is followed.
//!
//! A kept connection would stay with one pod, and hide what a Service does with new ones. The free functions are for
//! addresses inside the cluster, and use no proxy.

use std::{sync::LazyLock, time::Duration};

use bytes::Bytes;
use http::{Response, StatusCode, Uri, request::Builder};
use reqwest::{Certificate, Proxy, redirect};

use super::{
    pem,
    tls::{Pinned, crypto},
};

pub const MAX_REPLY_BYTES: usize = 64 * 1024;
/// How much of a page is read, and so searched for a scenario's `contains`.
const MAX_PAGE_BYTES: usize = 1024 * 1024;

static IN_CLUSTER: LazyLock<Result<Client, Error>> = LazyLock::new(|| Client::new(Trust::Nobody, None));

/// It never quotes the URL, which may hold a key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("no answer in {0:?}")]
    Timeout(Duration),
    #[error("the reply is larger than {0} bytes")]
    TooLarge(usize),
    #[error("{0}")]
    Failed(String),
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        Self::Failed(root_cause(&error.without_url()))
    }
}

/// Whose certificates a client accepts.
pub enum Trust<'a> {
    /// For plain HTTP. The server's image has no root certificates to load.
    Nobody,
    Pem(&'a str),
    Pinned(Pinned),
    ThisMachine,
    /// The public authorities, for an image that has no certificates, and those of this PEM text.
    PublicAnd(&'a str),
}

impl Trust<'_> {
    pub fn needed_for(url: &Uri, proxy: Option<&Uri>) -> Self {
        let needs_tls = proxy
            .into_iter()
            .chain([url])
            .any(|url| url.scheme_str() == Some("https"));
        if needs_tls { Self::ThisMachine } else { Self::Nobody }
    }
}

pub struct Client(reqwest::Client);

impl Client {
    pub fn new(trust: Trust<'_>, proxy: Option<&Uri>) -> Result<Self, Error> {
        // reqwest panics without a default provider. An error means that there already is one.
        let _ = crypto().install_default();
        let mut builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .pool_max_idle_per_host(0);
        if let Some(proxy) = proxy {
            // A SOCKS proxy looks up the name, as it does for kubectl.
            builder = builder.proxy(Proxy::all(proxy.to_string().replacen("socks5://", "socks5h://", 1))?);
        }
        let builder = match trust {
            Trust::Nobody => builder.tls_certs_only([]),
            Trust::Pem(pem) => builder.tls_certs_only(authorities(pem)?),
            Trust::Pinned(pinned) => {
                let config = pinned.client_config();
                builder.tls_backend_preconfigured(config.map_err(|error| Error::Failed(error.to_string()))?)
            }
            Trust::ThisMachine => builder,
            Trust::PublicAnd(pem) => {
                let public = webpki_root_certs::TLS_SERVER_ROOT_CERTS
                    .iter()
                    .map(|der| Certificate::from_der(der));
                let public: Vec<Certificate> = public.collect::<Result<_, _>>()?;
                builder.tls_certs_only(public.into_iter().chain(authorities(pem)?))
            }
        };
        Ok(Self(builder.build()?))
    }

    /// For a reply that is of use only when whole. A larger one than `max_bytes` is an error.
    pub async fn send(
        &self,
        request: Builder,
        body: impl Into<Bytes>,
        limit: Duration,
        max_bytes: usize,
    ) -> Result<Response<Bytes>, Error> {
        let reply = self.read_start(request, body.into(), limit, max_bytes + 1).await?;
        if reply.body().len() > max_bytes {
            return Err(Error::TooLarge(max_bytes));
        }
        Ok(reply)
    }

    /// Returns once the reply's head has come.
    pub async fn begin(&self, request: http::Request<Bytes>) -> Result<reqwest::Response, Error> {
        Ok(self.0.execute(request.try_into()?).await?)
    }

    /// The reply, with no more of its body than `max_bytes`.
    pub async fn read_start(
        &self,
        request: Builder,
        body: Bytes,
        limit: Duration,
        max_bytes: usize,
    ) -> Result<Response<Bytes>, Error> {
        let request = request.body(body).map_err(|error| Error::Failed(error.to_string()))?;
        let exchange = async {
            let mut reply = self.begin(request).await?;
            let mut start = Vec::new();
            while start.len() < max_bytes
                && let Some(chunk) = reply.chunk().await?
            {
                start.extend_from_slice(&chunk);
            }
            start.truncate(max_bytes);
            Ok(Response::<reqwest::Body>::from(reply).map(|_| start.into()))
        };
        tokio::time::timeout(limit, exchange)
            .await
            .unwrap_or(Err(Error::Timeout(limit)))
    }
}

fn authorities(text: &str) -> Result<Vec<Certificate>, Error> {
    let all = pem::certificates(text).map_err(|why| Error::Failed(format!("the CA bundle: {why}")))?;
    all.iter().map(|der| Ok(Certificate::from_der(der)?)).collect()
}

fn in_cluster() -> Result<&'static Client, Error> {
    IN_CLUSTER.as_ref().map_err(Error::clone)
}

/// For a reply that is of use only when whole. A larger one than `MAX_REPLY_BYTES` is an error.
pub async fn send(request: Builder, body: impl Into<Bytes>, limit: Duration) -> Result<(StatusCode, Bytes), Error> {
    let reply = in_cluster()?.send(request, body, limit, MAX_REPLY_BYTES).await?;
    Ok((reply.status(), reply.into_body()))
}

/// The status and the start of a page of someone else's app, which may be of any size.
pub async fn page(request: Builder, body: impl Into<Bytes>, limit: Duration) -> Result<(StatusCode, Bytes), Error> {
    let reply = in_cluster()?
        .read_start(request, body.into(), limit, MAX_PAGE_BYTES)
        .await?;
    Ok((reply.status(), reply.into_body()))
}

/// The same without any of the page.
pub async fn status_of(request: Builder, limit: Duration) -> Result<StatusCode, Error> {
    let reply = in_cluster()?.read_start(request, Bytes::new(), limit, 0).await?;
    Ok(reply.status())
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |cause| cause.source())
        .last()
        .unwrap_or(error)
        .to_string()
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use axum::{
        Router,
        extract::{ConnectInfo, Path},
        response::Redirect,
        routing::get,
    };
    use http::{HeaderMap, Request, header};
    use tokio::net::TcpListener;

    use super::*;

    const LIMIT: Duration = Duration::from_secs(60);

    async fn serve(routes: Router) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let service = routes.into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(listener, service).into_future());
        address
    }

    #[tokio::test]
    async fn a_page_of_any_size_is_served_and_only_its_start_is_kept() {
        let pages = Router::new().route("/{size}", get(async |Path(size): Path<usize>| "a".repeat(size)));
        let address = serve(pages).await;
        let request = |size| Request::get(format!("http://{address}/{size}"));
        for (size, kept) in [(0, 0), (100 << 10, 100 << 10), (3 << 20, 1 << 20)] {
            let (status, start) = page(request(size), "", LIMIT).await.unwrap();
            assert_eq!((status, start.len()), (StatusCode::OK, kept));
            assert_eq!(status_of(request(size), LIMIT).await, Ok(StatusCode::OK));
        }
        assert!(send(request(MAX_REPLY_BYTES), "", LIMIT).await.is_ok());
        let too_large = send(request(MAX_REPLY_BYTES + 1), "", LIMIT).await;
        assert_eq!(too_large, Err(Error::TooLarge(MAX_REPLY_BYTES)));
    }

    #[tokio::test]
    async fn a_request_has_its_own_connection_follows_no_redirect_and_ends_in_time() {
        let peer = async |ConnectInfo(peer): ConnectInfo<SocketAddr>| peer.to_string();
        let routes = Router::new()
            .route("/peer", get(peer))
            .route("/moved", get(async || Redirect::to("/peer")))
            .route("/hangs", get(std::future::pending::<()>));
        let address = serve(routes).await;
        let ask = |path, limit| send(Request::get(format!("http://{address}/{path}")), "", limit);
        assert_ne!(ask("peer", LIMIT).await.unwrap(), ask("peer", LIMIT).await.unwrap());
        assert_eq!(ask("moved", LIMIT).await.unwrap().0, StatusCode::SEE_OTHER);
        let short = Duration::from_millis(50);
        assert_eq!(ask("hangs", short).await, Err(Error::Timeout(short)));
    }

    #[tokio::test]
    async fn a_proxy_gets_the_request_and_its_own_password() {
        let echo = async |uri: Uri, headers: HeaderMap| {
            format!("{uri} {}", headers[header::PROXY_AUTHORIZATION].to_str().unwrap())
        };
        let address = serve(Router::new().fallback(echo)).await;
        let proxy = format!("http://a:b%40@{address}").parse().unwrap();
        let client = Client::new(Trust::Nobody, Some(&proxy)).unwrap();
        let reply = client.send(Request::get("http://localhost:1/v1"), "", LIMIT, 100).await;
        assert_eq!(reply.unwrap().body(), "http://localhost:1/v1 Basic YTpiQA==");
    }

    /// Gives the URL of a server with a new certificate for `name`, and that certificate.
    async fn serve_tls(name: &str) -> (String, String) {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        use tokio_rustls::{TlsAcceptor, rustls::ServerConfig};

        let issued = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        let config = ServerConfig::builder_with_provider(crypto().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![issued.cert.der().clone()], issued.signing_key.into());
        let acceptor = TlsAcceptor::from(std::sync::Arc::new(config.unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((tcp, _)) = listener.accept().await {
                let Ok(mut tls) = acceptor.accept(tcp).await else {
                    continue;
                };
                assert!(tls.read(&mut [0; 1024]).await.unwrap() > 0);
                tls.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
                tls.flush().await.unwrap();
            }
        });
        (url, issued.cert.pem())
    }

    #[tokio::test]
    async fn a_certificate_is_accepted_only_if_it_is_trusted() {
        let (url, pem) = serve_tls("127.0.0.1").await;
        for (trusted, is_accepted) in [(&*pem, true), ("", false)] {
            let client = Client::new(Trust::Pem(trusted), None).unwrap();
            let reply = client.send(Request::get(&url), "", LIMIT, 0).await;
            assert_eq!(reply.is_ok(), is_accepted, "{reply:?}");
        }
    }

    #[tokio::test]
    async fn a_pinned_file_admits_only_its_first_certificate_and_is_read_for_each_request() {
        let ((url, pem), (_, another)) = (serve_tls("elsewhere.test").await, serve_tls("127.0.0.1").await);
        let file = tempfile::NamedTempFile::new().unwrap();
        let client = Client::new(Trust::Pinned(Pinned::FirstIn(file.path().to_owned())), None).unwrap();
        for (content, is_accepted) in [
            (format!("{pem}{another}"), true),
            (format!("{another}{pem}"), false),
            (String::new(), false),
            (format!("\u{feff}{}", pem.replace('\n', "\r\n")), true),
        ] {
            std::fs::write(&file, &content).unwrap();
            let reply = client.send(Request::get(&url), "", LIMIT, 0).await;
            assert_eq!(reply.is_ok(), is_accepted, "{reply:?} with {content}");
        }
    }
}

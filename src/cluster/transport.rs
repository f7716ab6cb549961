//! The HTTP stack under a client: the proxy, TLS and the credentials.
//!
//! It has none of kube's retries, which would hide a disruption budget's 429 and outlast every deadline here.

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use http::Uri;
use hyper::rt::{Read, Write};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy::{
        self,
        connect::{
            Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
};
use tower::{BoxError, Service, ServiceBuilder};

use super::proxy;
use crate::util::tls::crypto;

pub fn client(config: &Config) -> Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let Some(url) = &config.proxy_url else {
        return over(tcp, config);
    };
    let address: Uri = proxy::address(url).parse()?;
    match address.scheme_str() {
        Some("http") => over(tunnel(tcp, address, url)?, config),
        Some("https") => {
            // The proxy's certificate is signed by a CA of this machine, and not by the cluster's.
            let tls = HttpsConnectorBuilder::new().with_provider_and_native_roots(crypto())?;
            over(
                tunnel(tls.https_only().enable_http1().wrap_connector(tcp), address, url)?,
                config,
            )
        }
        _ => match proxy::login(url) {
            Some((user, password)) => over(SocksV5::new(address, tcp).with_auth(user, password), config),
            None => over(SocksV5::new(address, tcp), config),
        },
    }
}

fn tunnel<C>(connector: C, address: Uri, url: &Uri) -> Result<Tunnel<C>> {
    let tunnel = Tunnel::new(address, connector);
    let Some((user, password)) = proxy::login(url) else {
        return Ok(tunnel);
    };
    Ok(tunnel.with_auth(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))).try_into()?))
}

fn over<C>(connector: C, config: &Config) -> Result<Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: std::error::Error + Send + Sync + 'static,
{
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(connector)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_write_timeout(config.write_timeout);
    let http = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}

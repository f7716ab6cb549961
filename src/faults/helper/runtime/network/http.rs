//! Answers, delays or resets HTTP/1 requests to one of a pod's ports, in a proxy that the port is redirected to.
//!
//! Each client's connection has one of its own to the app. Whatever is not HTTP/1 is passed on as it is.

use std::{convert::Infallible, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail};
use axum::body::Body;
use futures::{StreamExt, stream::FuturesUnordered};
use http::{Request, Response, StatusCode, header::CONNECTION};
use hyper::{
    body::Incoming, client::conn::http1 as client, server::conn::http1 as server, service::service_fn, upgrade,
};
use hyper_util::rt::TokioIo;
use socket2::{SockRef, Socket};
use tokio::{
    io::copy_bidirectional,
    net::TcpStream,
    sync::Mutex,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{Namespace, keep_renewing, node_addresses, renew};
use crate::{
    faults::{
        crd::Http,
        helper::{
            EVIDENCE, Selection,
            runtime::{
                helper_pod::HelperPod,
                nftables::{Chain, Field, Hook, Rule, TCP, Table},
            },
        },
    },
    util::{units::HumanDuration, web},
};

/// With the helper's name, it marks the helper's own request, which is always hit and never passed on.
const TEST_HEADER: &str = "x-breakfix-test";
/// More wait to be accepted.
const MAX_CONNECTIONS: usize = 1000;
/// A delay may be longer than its fault.
const TELL_AFTER: Duration = Duration::from_secs(2);
const BUFFER_BYTES: usize = 64 << 10;
const METHODS: [&str; 9] = [
    "GET ", "HEAD ", "POST ", "PUT ", "DELETE ", "OPTIONS ", "PATCH ", "TRACE ", "CONNECT ",
];

struct Proxy<'a> {
    helper_pod: &'a HelperPod,
    namespace: &'a Namespace,
    http: &'a Http,
}

pub async fn run(
    helper_pod: &HelperPod,
    namespace: &Namespace,
    http: &Http,
    selection: &Selection,
) -> Result<Infallible> {
    let listener = namespace.listen()?;
    let mut spared = vec![Rule::always().arriving_by_loopback().accept()];
    if selection.spared_probe_ports.contains(&http.port) {
        let nodes = node_addresses(&selection.own_addresses)?.into_iter();
        spared.extend(nodes.map(|node| Rule::always().address(|ip| ip.source, node).accept()));
    }
    let to_the_port = || Rule::in_force().protocol(TCP).port(Field::DESTINATION_PORT, http.port);
    let redirect = to_the_port().redirect(listener.local_addr()?.port());
    let chains = [
        Chain::nat(c"new", Hook::Prerouting, [&spared[..], &[redirect]].concat()),
        // A connection that was open before would never meet the fault, and most clients keep theirs open.
        Chain::filter(c"old", Hook::Input, 0, [&spared[..], &[to_the_port().reset()]].concat()),
    ];
    let installed = namespace.enter(|| Table::install(&helper_pod.name, &[], &chains));
    let mut table = installed.context("installing the nftables rules")?;
    renew(helper_pod, &mut table)?;

    let proxy = Proxy {
        helper_pod,
        namespace,
        http,
    };
    let serving = async {
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    connections.extend(accepted.map(|(stream, _)| proxy.serve(stream)));
                }
                Some(_) = connections.next() => {}
            }
        }
    };
    let testing = async {
        // A NetworkPolicy may keep this request out. The first real one is then the evidence.
        for address in &selection.own_addresses {
            let request = Request::options(format!("http://{}/", SocketAddr::new(*address, http.port)));
            let limit = http.delay.map_or(Duration::ZERO, |span| span.0) + Duration::from_secs(3);
            let _ = web::status_of(request.header(TEST_HEADER, &helper_pod.name), limit).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        never = serving => never,
        never = testing => never,
        failed = keep_renewing(helper_pod, table) => failed,
    }
}

impl Proxy<'_> {
    async fn serve(&self, stream: TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let socket = SockRef::from(&stream).try_clone()?;
        let outcome = self.relay(stream).await;
        if outcome.is_err() {
            reset(&socket);
        }
        outcome
    }

    async fn relay(&self, mut stream: TcpStream) -> Result<()> {
        let mut ending = self.helper_pod.ending();
        let mut app = self.namespace.connect_onwards(&stream, 0).await?;
        let (mut first, mut greeting) = ([0; 8], [0]);
        // In some protocols the server speaks first.
        let is_http = tokio::select! {
            length = stream.peek(&mut first) => starts_like_http(&first[..length?]),
            _ = app.peek(&mut greeting) => false,
        };
        if !is_http {
            return Ok(copy_bidirectional(&mut stream, &mut app).await.map(drop)?);
        }
        let mut builder = client::Builder::new();
        let (sender, to_the_app) = builder
            .preserve_header_case(true)
            .max_buf_size(BUFFER_BYTES)
            .handshake(TokioIo::new(app))
            .await?;
        let sender = Mutex::new(sender);
        let mut builder = server::Builder::new();
        builder
            .preserve_header_case(true)
            .auto_date_header(false)
            .half_close(true)
            .max_buf_size(BUFFER_BYTES);
        let service = service_fn(|request| self.answer(request, &sender));
        let mut to_the_client = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
        let to_the_app = tokio::spawn(to_the_app.with_upgrades());
        tokio::select! {
            served = &mut to_the_client => return Ok(served?),
            // As it does with an idle connection.
            _ = to_the_app => {}
            _ = ending.wait_for(|is_ending| *is_ending), if !*self.helper_pod.ending().borrow() => {}
        }
        // The last answer may still be on its way.
        to_the_client.as_mut().graceful_shutdown();
        Ok(to_the_client.await?)
    }

    async fn answer(
        &self,
        mut request: Request<Incoming>,
        app: &Mutex<client::SendRequest<Incoming>>,
    ) -> Result<Response<Body>> {
        let is_the_test = request
            .headers()
            .get(TEST_HEADER)
            .is_some_and(|name| *name == self.helper_pod.name);
        let is_drawn = fastrand::u8(..100) < self.http.percent.unwrap_or(100);
        let is_drawn = is_drawn && !*self.helper_pod.ending().borrow();
        let is_hit = is_the_test || is_drawn && self.http.covers(request.method().as_str(), request.uri().path());
        if is_hit
            && let Some(status) = self
                .hit(is_the_test)
                .await?
                .or(is_the_test.then_some(StatusCode::NO_CONTENT))
        {
            let mut response = Response::builder().status(status);
            // The rest of its body would be read as the next request.
            if !hyper::body::Body::is_end_stream(request.body()) {
                response = response.header(CONNECTION, "close");
            }
            return Ok(response.body(Body::empty())?);
        }
        let upgraded_client = upgrade::on(&mut request);
        let mut app = app.lock().await;
        app.ready().await?;
        let mut response = app.send_request(request).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let upgraded_app = upgrade::on(&mut response);
            tokio::spawn(async {
                let (client, app) = tokio::try_join!(upgraded_client, upgraded_app).ok()?;
                copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(app))
                    .await
                    .ok()
            });
        }
        Ok(response.map(Body::new))
    }

    /// Gives the status to answer with, if any. An error resets the connection.
    async fn hit(&self, is_the_test: bool) -> Result<Option<StatusCode>> {
        let (began, mut done) = (Instant::now(), Vec::new());
        let which = if is_the_test { "a test request" } else { "a request" };
        let tell = |done: &str| {
            self.helper_pod
                .say(EVIDENCE, &format!("{which} to port {} was {done}", self.http.port))
        };
        if let Some(delay) = self.http.delay {
            let holding = async {
                if timeout(TELL_AFTER, sleep(delay.0)).await.is_err() {
                    tell(&format!("still held after {}", HumanDuration(began.elapsed())));
                    sleep_until(began + delay.0).await;
                }
            };
            // At the fault's end a held request goes on to the app.
            let mut ending = self.helper_pod.ending();
            tokio::select! {
                () = holding => {}
                _ = ending.wait_for(|is_ending| *is_ending) => return Ok(None),
            }
            done.push(format!("held for {}", HumanDuration(began.elapsed())));
        }
        done.extend(self.http.status.map(|status| format!("answered with {status}")));
        done.extend(self.http.abort.then(|| "reset".to_owned()));
        tell(&done.join(" and "));
        if self.http.abort {
            bail!("the fault resets the connection");
        }
        Ok(self.http.status.map(StatusCode::from_u16).transpose()?)
    }
}

fn reset(socket: &Socket) {
    let _ = socket.set_linger(Some(Duration::ZERO));
}

/// A request may arrive in pieces, so the start of a method is enough.
fn starts_like_http(bytes: &[u8]) -> bool {
    !bytes.is_empty()
        && METHODS
            .iter()
            .any(|method| method.bytes().zip(bytes).all(|(wanted, sent)| wanted == *sent))
}

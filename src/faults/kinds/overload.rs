//! Sends a steady stream of real requests to a Service. The server sends them, so they stop when it dies.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use futures::future::select_ok;
use http::Request;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::task::{AbortHandle, JoinSet};

use crate::{
    checks::service_request,
    faults::{
        Applied, Effect, Error, FaultContext, Injector, Prepared, Trace, Undone,
        crd::{Fault, Load, Undo},
        descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
        guards,
        rules::{harm, recovery::Recovery},
        trace::Harm,
    },
    util::{clock::Time, web},
};

const REQUEST_LIMIT: Duration = Duration::from_secs(4);
/// Fewer could be a rollout's or a restart's.
const FAILURES_THAT_SHOW_HARM: u32 = 10;
/// How long past its deadline a stream's count waits for an undo to read it.
const COUNT_KEPT: Duration = Duration::from_secs(60);
/// Before the load, a second apart: a new Service takes a moment to be routed.
const FIRST_TRIES: u64 = 4;

pub static KIND: FaultKind = FaultKind {
    family: Family::Object,
    targets: Targets::Service,
    author_right: AuthorRight::PatchTarget,
    needs_helper: false,
    parameters: &[Parameter::Load],
    kills: Kills::Nothing,
    effect: "Sends the requests described by `load: {port, path, requestsPerSecond}`",
    observed_when: "Ten requests have failed",
    if_the_server_dies: WithoutServer::Stops,
    injector: &Overload,
};

struct Overload;

/// The streams under way, by their Fault's UID.
#[derive(Default)]
pub struct Streams(Mutex<HashMap<String, Stream>>);

struct Stream {
    task: AbortHandle,
    deadline: Time,
    failures: Arc<AtomicU32>,
}

#[async_trait]
impl Injector for Overload {
    async fn prepare(&self, ctx: FaultContext<'_>, _: &[Fault]) -> Result<Prepared, Error> {
        let (name, load) = (&ctx.fault.spec.target.name, load(ctx)?);
        let service = harm::service(name, ctx.snapshot()?).ok_or(Error::Refused(format!("no Service {name}")))?;
        let url = service_request::service_url(service, load.port, &load.path)?;
        if ctx.policy().needs_an_answer_first {
            let refusal = |why| {
                format!(
                    "{} even without load, so no harm could be shown",
                    failure(name, &load, why)
                )
            };
            first_answer(&url).await.map_err(|why| Error::Refused(refusal(why)))?;
        }
        let undo = Undo {
            target_uid: service.uid().unwrap_or_default(),
            changes: Vec::new(),
        };
        Ok(Prepared {
            undo,
            ..Prepared::default()
        })
    }

    async fn apply(&self, ctx: FaultContext<'_>) -> Result<Applied, Error> {
        keep_sending(ctx).map(|_| Applied::Done)
    }

    /// Also starts the stream again after a restart of the server.
    async fn confirm(&self, ctx: FaultContext<'_>) -> Result<Effect, Error> {
        if ctx.policy().ends_with_target && ctx.target_is_gone().await? {
            return Ok(Effect::TargetGone);
        }
        Ok(evidence(keep_sending(ctx)?).map_or(Effect::NotYet, Effect::Observed))
    }

    async fn inspect(&self, ctx: FaultContext<'_>) -> Result<Trace, Error> {
        let uid = ctx.fault.uid().unwrap_or_default();
        let failures = ctx
            .streams
            .0
            .lock()
            .get(&uid)
            .map(|stream| stream.failures.load(Ordering::Relaxed));
        let trace = failures.map(|failures| {
            let missing = format!("{failures} requests failed, and it takes {FAILURES_THAT_SHOW_HARM}");
            Trace {
                was_applied: true,
                hit: Vec::new(),
                harm: Harm::seen_or(evidence(failures), &missing),
            }
        });
        Ok(trace.unwrap_or_default())
    }

    async fn undo(&self, ctx: FaultContext<'_>) -> Result<Undone, Error> {
        if let Some(stream) = ctx.streams.0.lock().remove(&ctx.fault.uid().unwrap_or_default()) {
            stream.task.abort();
        }
        ctx.nothing_to_restore().await
    }

    async fn recovery(&self, ctx: FaultContext<'_>) -> Result<Recovery, Error> {
        if let unhealthy @ Recovery::NotYet(_) = ctx.recovery()? {
            return Ok(unhealthy);
        }
        // A request takes the same permission as the load did.
        match guards::check_author(ctx).await.and(guards::check_still_offered(ctx)) {
            Err(Error::Refused(why)) => return Ok(Recovery::NothingToJudge(why)),
            outcome => outcome?,
        }
        let (name, load) = (&ctx.fault.spec.target.name, load(ctx)?);
        let Some(service) = harm::service(name, ctx.snapshot()?) else {
            return Ok(Recovery::NothingToJudge(format!("no Service {name}")));
        };
        let url = match service_request::service_url(service, load.port, &load.path) {
            Ok(url) => url,
            Err(refusal) => return Ok(Recovery::NothingToJudge(refusal.0)),
        };
        Ok(match ask(url).await {
            Ok(()) => Recovery::Recovered,
            Err(why) => Recovery::NotYet(failure(name, &load, why)),
        })
    }
}

fn evidence(failures: u32) -> Option<String> {
    (failures >= FAILURES_THAT_SHOW_HARM).then(|| format!("{failures} requests have failed"))
}

fn failure(service: &str, Load { port, path, .. }: &Load, why: anyhow::Error) -> String {
    format!("GET {service}:{port}{path} fails ({why})")
}

/// One request. A status below 429 is about the request, and shows that the Service could serve it.
async fn ask(url: String) -> anyhow::Result<()> {
    match web::status_of(Request::get(url), REQUEST_LIMIT).await? {
        status if status.as_u16() < 429 => Ok(()),
        status => anyhow::bail!("status {status}"),
    }
}

async fn first_answer(url: &str) -> anyhow::Result<()> {
    let tries = (0..FIRST_TRIES).map(|seconds| {
        Box::pin(async move {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            ask(url.to_owned()).await
        })
    });
    select_ok(tries).await.map(drop)
}

fn load(ctx: FaultContext<'_>) -> Result<Load, Error> {
    ctx.fault
        .spec
        .load
        .clone()
        .ok_or(Error::Refused("a fault of type overload needs spec.load".to_owned()))
}

/// Returns how many requests have failed so far.
fn keep_sending(ctx: FaultContext<'_>) -> Result<u32, Error> {
    let load = load(ctx)?;
    let mut streams = ctx.streams.0.lock();
    streams.retain(|_, stream| {
        !stream.task.is_finished() || (stream.deadline..stream.deadline + COUNT_KEPT).contains(&Time::now())
    });
    let stream = streams
        .entry(ctx.fault.uid().unwrap_or_default())
        .or_insert_with(|| start(ctx, load));
    Ok(stream.failures.load(Ordering::Relaxed))
}

/// Open loop, as users are: the rate does not fall when answers slow down.
fn start(
    ctx: FaultContext<'_>,
    Load {
        port,
        path,
        requests_per_second,
    }: Load,
) -> Stream {
    let (caches, fault, namespace) = (ctx.cluster.caches.clone(), ctx.fault.clone(), ctx.namespace.to_owned());
    let (deadline, failures) = (ctx.deadline, Arc::new(AtomicU32::new(0)));
    let counted = failures.clone();
    // A load that outlasts its target goes on calling a Service that has been made anew.
    let only = ctx.policy().ends_with_target.then(|| ctx.record().target_uid);
    let task = tokio::spawn(async move {
        let mut ticks = tokio::time::interval(Duration::from_secs(1) / requests_per_second.unsigned_abs().max(1));
        let mut in_flight = JoinSet::new();
        // A Fault whose finalizer was removed by hand is never undone, so the stream checks for itself.
        while Time::now() < deadline
            && caches
                .of::<Fault>()
                .get(&fault.namespace().unwrap_or_default(), &fault.name_any())
                .is_some()
        {
            if ticks.tick().await.elapsed() > Duration::from_secs(1) {
                ticks.reset();
            }
            let service = caches.services.get(&namespace, &fault.spec.target.name);
            let service = service.filter(|found| only.is_none() || found.metadata.uid == only);
            if let Some(url) = service.and_then(|service| service_request::service_url(&service, port, &path).ok()) {
                in_flight.spawn(ask(url));
            }
            while let Some(reply) = in_flight.try_join_next() {
                let served = matches!(reply, Ok(Ok(())));
                counted.fetch_add(u32::from(!served), Ordering::Relaxed);
            }
        }
    });
    Stream {
        task: task.abort_handle(),
        deadline,
        failures,
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    use super::*;

    /// The URL of a server that gives each reply once, and then refuses connections.
    async fn server(replies: Vec<String>) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(async move {
            for reply in replies {
                let (mut client, _) = listener.accept().await.unwrap();
                let _ = client.read(&mut [0; 1024]).await;
                let _ = client.write_all(reply.as_bytes()).await;
            }
        });
        url
    }

    fn reply(status: u16, size: usize) -> String {
        format!(
            "HTTP/1.1 {status} -\r\ncontent-length: {size}\r\n\r\n{}",
            "a".repeat(size)
        )
    }

    #[tokio::test]
    async fn a_request_is_served_by_its_status_whatever_the_size_of_the_page() {
        let not_http = "-ERR unknown command\r\n".to_owned();
        for (answer, is_served) in [
            (reply(200, 100 << 10), true),
            (reply(404, 0), true),
            (reply(429, 0), false),
            (not_http, false),
        ] {
            assert_eq!(ask(server(vec![answer]).await).await.is_ok(), is_served);
        }
    }

    #[tokio::test]
    async fn one_answer_before_the_load_is_enough_and_none_is_not() {
        let (late, never) = (
            server(vec![reply(503, 0), reply(200, 0)]).await,
            server(vec![reply(503, 0); 4]).await,
        );
        let outcomes = tokio::join!(first_answer(&late), first_answer(&never));
        outcomes.0.unwrap();
        assert_eq!(outcomes.1.unwrap_err().to_string(), "status 503 Service Unavailable");
    }
}

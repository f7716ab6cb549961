//! cluster-autoscaler's externalgrpc provider: the listener, who may call, and the route of each call.

mod answers;
mod messages;

use std::{
    convert::Infallible,
    fs,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use futures::stream;
use http::{HeaderMap, Request, Response, header::AUTHORIZATION};
use kube::{Api, Client, api::ListParams};
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tonic::{
    Status,
    body::Body,
    server::Grpc,
    transport::{Server, ServerTlsConfig, server::TcpIncoming},
};
use tonic_prost::ProstCodec;
use tower::service_fn;

use self::messages::*;
use super::{
    config::{Config, Network},
    group::Group,
    rules,
};
use crate::{
    cluster::{KubeContext, decoding::DeserializeGuard},
    node_pools::{
        crd::NodePool,
        machine_group::{MachineGroup, MachineGroupSpec},
    },
    util::{error::Refusal, hash},
};

pub struct Provider {
    pub config: Arc<Config>,
    pub groups: Vec<Arc<Group>>,
    pub client: Client,
    /// As last read. cluster-autoscaler asks for the groups once a loop, and then about each node.
    pub last_pooled: tokio::sync::Mutex<Option<Vec<String>>>,
}

/// Runs until it fails.
pub async fn serve(provider: Provider, tls: Option<ServerTlsConfig>) -> Result<()> {
    let (listen, network, provider) = (
        provider.config.listen.clone(),
        provider.config.network,
        Arc::new(provider),
    );
    let service = service_fn(move |request| {
        let provider = provider.clone();
        async move { Ok::<_, Infallible>(provider.route(request).await) }
    });
    let server = tls
        .into_iter()
        .try_fold(Server::builder(), Server::tls_config)
        .context("reading the certificates")?;
    if network == Network::Unix {
        let listener = bind_socket(Path::new(&listen))
            .await
            .with_context(|| format!("listening on {listen}"))?;
        tracing::info!(listen, "serving");
        let incoming = stream::poll_fn(move |context| {
            listener
                .poll_accept(context)
                .map(|accepted| Some(accepted.map(|it| it.0)))
        });
        return Ok(server.serve_with_incoming(service, incoming).await?);
    }
    // Go takes `:5200` for every address.
    let address = if listen.starts_with(':') {
        format!("0.0.0.0{listen}")
    } else {
        listen
    };
    let listener = TcpListener::bind(&address)
        .await
        .with_context(|| format!("listening on {address}"))?;
    tracing::info!(listen = %listener.local_addr()?, "serving");
    Ok(server
        .serve_with_incoming(service, TcpIncoming::from(listener).with_nodelay(Some(true)))
        .await?)
}

/// A killed program leaves its socket behind. Any other file at that path is kept.
async fn bind_socket(path: &Path) -> Result<UnixListener> {
    if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket()) {
        ensure!(
            UnixStream::connect(path).await.is_err(),
            "another program listens there"
        );
        fs::remove_file(path)?;
    }
    path.parent().into_iter().try_for_each(fs::create_dir_all)?;
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o660))?;
    Ok(listener)
}

/// Digests are compared, so that the time taken tells nothing of the secret.
fn authenticate(config: &Config, headers: &HeaderMap) -> Result<(), Status> {
    let secret = Some(&config.secret.0).filter(|secret| !secret.is_empty());
    let is_right = |(secret, sent): (&String, &http::HeaderValue)| {
        hash::sha256(format!("Bearer {secret}").as_bytes()) == hash::sha256(sent.as_bytes())
    };
    match secret.zip(headers.get(AUTHORIZATION)).map(is_right) {
        Some(true) => Ok(()),
        Some(false) => Err(Status::unauthenticated("the secret is wrong")),
        None if config.is_exposed() => Err(Status::unauthenticated(
            "without mutual TLS a call must send `authorization: Bearer SECRET`",
        )),
        None => Ok(()),
    }
}

async fn unary<A, B, F>(request: Request<Body>, answer: impl Fn(A) -> F + Send + Sync) -> Response<Body>
where
    A: prost::Message + Default + Send + 'static,
    B: prost::Message + Send + 'static,
    F: Future<Output = Result<B, Status>> + Send,
{
    let service = service_fn(|request: tonic::Request<A>| {
        let answering = answer(request.into_inner());
        async { answering.await.map(tonic::Response::new) }
    });
    Grpc::new(ProstCodec::<B, A>::default()).unary(service, request).await
}

impl Provider {
    async fn route(&self, request: Request<Body>) -> Response<Body> {
        use std::future::ready;

        if let Err(status) = authenticate(&self.config, request.headers()) {
            return status.into_http();
        }
        let (config, path) = (&*self.config, request.uri().path().to_owned());
        match path.strip_prefix(&format!("/{SERVICE}/")).unwrap_or_default() {
            "NodeGroups" => unary(request, |_: Empty| self.node_groups()).await,
            "NodeGroupForNode" => unary(request, |asked| self.group_of(asked)).await,
            "PricingNodePrice" => unary(request, |asked| ready(answers::node_price(config, &asked))).await,
            "PricingPodPrice" => unary(request, |asked| ready(answers::pod_price(config, &asked))).await,
            "GPULabel" => {
                unary(request, |_: Empty| {
                    ready(Ok(GpuLabel {
                        label: answers::GPU_LABEL.to_owned(),
                    }))
                })
                .await
            }
            "GetAvailableGPUTypes" => unary(request, |_: Empty| ready(Ok(answers::gpu_types(config)))).await,
            // The machines outlive their caller.
            "Cleanup" => unary(request, |_: Empty| ready(Ok(Empty {}))).await,
            "Refresh" => unary(request, |_: Empty| self.refresh()).await,
            "NodeGroupTargetSize" => {
                unary(request, |GroupId { id }| {
                    ready(self.read(&id, |it| Ok(answers::target_size(it))))
                })
                .await
            }
            "NodeGroupNodes" => {
                unary(request, |GroupId { id }| {
                    ready(self.read(&id, |it| Ok(answers::instances(config, it))))
                })
                .await
            }
            "NodeGroupTemplateNodeInfo" => {
                unary(request, |GroupId { id }| {
                    ready(self.read(&id, |_| answers::template(config, &id)))
                })
                .await
            }
            "NodeGroupGetOptions" => {
                let options = |asked: OptionsRequest| {
                    self.read(&asked.id, |_| Ok(answers::options(config, asked.defaults.clone())))
                };
                unary(request, |asked| ready(options(asked))).await
            }
            "NodeGroupIncreaseSize" => {
                unary(request, |Resize { delta, id }| {
                    self.change(id, move |it| rules::increase(config, it, delta))
                })
                .await
            }
            "NodeGroupDecreaseTargetSize" => {
                unary(request, |Resize { delta, id }| {
                    self.change(id, move |it| rules::decrease(it, delta))
                })
                .await
            }
            "NodeGroupDeleteNodes" => {
                let delete = |DeleteNodes { nodes, id }| {
                    let nodes = Vec::from_iter(nodes.into_iter().map(|node| (node.provider_id, node.name)));
                    self.change(id, move |group| rules::delete(config, group, &nodes))
                };
                unary(request, delete).await
            }
            _ => Status::unimplemented("there is no such call").into_http(),
        }
    }

    fn find(&self, id: &str) -> Result<&Group, Status> {
        let found = self.groups.iter().find(|group| group.name == id);
        Ok(found.ok_or_else(|| Status::not_found(format!("there is no group {id:?}")))?)
    }

    fn read<T>(&self, id: &str, answer: impl Fn(&MachineGroup) -> Result<T, Status>) -> Result<T, Status> {
        answer(&self.find(id)?.latest())
    }

    /// The groups that a NodePool scales. Two scalers would undo each other's work.
    async fn pooled(&self) -> Result<Vec<String>, Status> {
        let pools = Api::<DeserializeGuard<NodePool>>::all(self.client.clone())
            .list(&ListParams::default())
            .await;
        let pools = pools.doing("listing the node pools").map_err(unavailable)?.into_iter();
        let settings = pools.filter_map(|pool| pool.0.ok()?.spec.settings.autoscaler);
        let pooled = Vec::from_iter(
            settings
                .filter(|it| !it.driven_by_cluster_autoscaler)
                .map(|it| it.group),
        );
        *self.last_pooled.lock().await = Some(pooled.clone());
        Ok(pooled)
    }

    async fn node_groups(&self) -> Result<NodeGroups, Status> {
        let pooled = self.pooled().await?;
        let offered = self.groups.iter().filter(|group| !pooled.contains(&group.name));
        Ok(NodeGroups {
            groups: offered
                .map(|group| answers::node_group(&self.config, &group.name))
                .collect(),
        })
    }

    async fn group_of(&self, asked: ForNode) -> Result<GroupOfNode, Status> {
        let known = self.last_pooled.lock().await.clone();
        let pooled = match known {
            Some(pooled) => pooled,
            None => self.pooled().await?,
        };
        let has_it = |group: &&Arc<Group>| {
            asked
                .node
                .as_ref()
                .is_some_and(|node| answers::has_node(&self.config, &group.latest(), node))
        };
        let own = self
            .groups
            .iter()
            .filter(|group| !pooled.contains(&group.name))
            .find(has_it)
            .map(|group| answers::node_group(&self.config, &group.name));
        Ok(GroupOfNode {
            group: Some(own.unwrap_or_default()),
        })
    }

    async fn refresh(&self) -> Result<Empty, Status> {
        let refreshed = futures::future::try_join_all(self.groups.iter().map(|group| group.refresh())).await;
        refreshed.map(|_| Empty {}).map_err(unavailable)
    }

    /// Answers once the change is stored.
    async fn change(
        &self,
        id: String,
        rule: impl Fn(&MachineGroup) -> Result<MachineGroupSpec, Refusal> + Sync,
    ) -> Result<Empty, Status> {
        let group = self.find(&id)?;
        if self.pooled().await?.contains(&id) {
            return Err(Status::failed_precondition("a NodePool scales this group"));
        }
        match group.change_spec(|stored| Ok(rule(stored)?)).await {
            Ok(()) => Ok(Empty {}),
            Err(error) if error.is::<Refusal>() => Err(Status::invalid_argument(error.to_string())),
            Err(error) => Err(unavailable(error)),
        }
    }
}

fn unavailable(error: anyhow::Error) -> Status {
    Status::unavailable(format!("{error:#}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::autoscaler::config::tests::example_with;

    #[test]
    fn a_plain_port_on_the_network_takes_the_secret_and_a_wrong_secret_is_never_taken() {
        for (listen, secret, sent, is_served) in [
            ("0.0.0.0:1", "", None, false),
            ("0.0.0.0:1", "", Some("Bearer "), false),
            (":1", "s", None, false),
            ("0.0.0.0:1", "s", Some("Bearer s"), true),
            ("127.0.0.1:1", "s", None, true),
            ("127.0.0.1:1", "s", Some("Bearer t"), false),
        ] {
            let mut settings = ["cert-ca", "cert-public-key", "cert-private-key"]
                .map(|field| (field, Value::Null))
                .to_vec();
            settings.extend([("listen", json!(listen)), ("secret", json!(secret))]);
            let headers = HeaderMap::from_iter(sent.map(|text| (AUTHORIZATION, text.parse().unwrap())));
            assert_eq!(
                authenticate(&example_with(&settings), &headers).is_ok(),
                is_served,
                "{listen} {secret} {sent:?}"
            );
        }
    }
}

//! The way from containers on this machine to breakfix's API and to Kubernetes' own.
//!
//! A container cannot reach a loopback port, and the address by which it reaches this machine depends on the engine. So
//! the ports are open on every address, and take connections only from this machine and its containers' networks.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result};
use axum::serve::Listener;
use futures::{StreamExt, stream};
use ipnet::IpNet;
use serde_json::Value;
use tokio::{
    net::{TcpListener, TcpStream},
    time::Instant,
};

use super::{Address, proxy::Proxy};
use crate::util::tools::Engine;

/// Compose makes a network for each project, so an unknown peer has them listed again. It waits for no more than this.
const LIST_NETWORKS_EVERY: Duration = Duration::from_secs(1);

pub struct Gateway {
    host: &'static str,
    api: ContainerPort,
    /// With the API server's own address. One that is not on a loopback port needs no relay.
    kubernetes: Option<(ContainerPort, String)>,
    /// What a container's kubeconfig says.
    pub address: Address,
}

impl Gateway {
    pub async fn open(engine: &Engine, cluster: &Address) -> Result<Self> {
        let host = engine.host_name();
        let (mut address, mut kubernetes) = (cluster.clone(), None);
        if let Some(server) = cluster.on_loopback() {
            let relay = ContainerPort::open(engine).await?;
            address = cluster.through(host, relay.port);
            kubernetes = Some((relay, server));
        }
        Ok(Self {
            host,
            api: ContainerPort::open(engine).await?,
            kubernetes,
            address,
        })
    }

    pub fn url(&self) -> String {
        format!("http://{}:{}", self.host, self.api.port)
    }

    pub async fn serve(self, proxy: Proxy) -> Result<()> {
        let proxy = Proxy {
            address: self.address,
            container_host: Some(self.host),
            ..proxy
        };
        let Some((port, server)) = self.kubernetes else {
            return proxy.serve(self.api).await;
        };
        let clients = stream::unfold(port, async |mut port| Some((port.accept().await.0, port)));
        // TLS passes through whole. A client whose connection fails sees it close.
        let relaying = clients.for_each_concurrent(None, async |mut client| {
            if let Ok(mut server) = TcpStream::connect(&server).await {
                let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
            }
        });
        tokio::select! { served = proxy.serve(self.api) => served, () = relaying => Ok(()) }
    }
}

struct ContainerPort {
    listener: TcpListener,
    port: u16,
    engine: Engine,
    subnets: Vec<IpNet>,
    may_list_at: Instant,
}

impl ContainerPort {
    async fn open(engine: &Engine) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)).await;
        let listener = listener.context("opening a port for containers")?;
        Ok(Self {
            port: listener.local_addr()?.port(),
            listener,
            engine: engine.clone(),
            subnets: Vec::new(),
            may_list_at: Instant::now(),
        })
    }

    async fn list_networks(&mut self) -> Result<()> {
        tokio::time::sleep_until(self.may_list_at).await;
        self.may_list_at = Instant::now() + LIST_NETWORKS_EVERY;
        let list = ["network", "ls", "--filter", "driver=bridge", "--format", "{{.Name}}"];
        self.subnets.clear();
        // One by one, since a network may go meanwhile.
        for name in self.engine.run(list).await?.lines() {
            let described = self.engine.run(["network", "inspect", name]).await.unwrap_or_default();
            self.subnets
                .extend(subnets(&serde_json::from_str(&described).unwrap_or_default()));
        }
        Ok(())
    }
}

impl Listener for ContainerPort {
    type Addr = SocketAddr;
    type Io = TcpStream;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.listener).await;
            let Ok(own) = stream.local_addr() else { continue };
            let is_known = |port: &Self| is_of_this_machine(peer.ip(), own.ip(), &port.subnets);
            if is_known(self) || self.list_networks().await.is_ok() && is_known(self) {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

/// An engine that runs in a virtual machine, or without root, connects on its containers' behalf.
fn is_of_this_machine(peer: IpAddr, own: IpAddr, subnets: &[IpNet]) -> bool {
    peer.is_loopback() || peer == own || subnets.iter().any(|subnet| subnet.contains(&peer))
}

/// From `network inspect`, as Docker and podman print it.
fn subnets(described: &Value) -> Vec<IpNet> {
    let lists = [
        (&described[0]["IPAM"]["Config"], "Subnet"),
        (&described[0]["subnets"], "subnet"),
    ];
    let entries = lists.map(|(list, field)| list.as_array().into_iter().flatten().map(move |entry| &entry[field]));
    Vec::from_iter(entries.into_iter().flatten().filter_map(|it| it.as_str()?.parse().ok()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_this_machine_and_its_containers_are_let_in() {
        let of_docker = subnets(&json!([{"IPAM": {"Config": [{"Subnet": "172.17.0.0/16"}]}}]));
        let all = [of_docker, subnets(&json!([{"subnets": [{"subnet": "10.88.0.0/16"}]}]))].concat();
        for (peer, expected) in [
            ("127.0.0.1", true),
            ("192.168.1.5", true),
            ("172.17.0.2", true),
            ("10.88.0.9", true),
            ("192.168.1.6", false),
            ("10.89.0.2", false),
        ] {
            let own = "192.168.1.5".parse().unwrap();
            assert_eq!(is_of_this_machine(peer.parse().unwrap(), own, &all), expected, "{peer}");
        }
    }
}

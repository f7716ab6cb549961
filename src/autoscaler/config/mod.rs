//! The configuration file. Its names and defaults are those of kubernetes-aws-autoscaler's, with a few additions.

mod report;
#[cfg(test)]
pub mod tests;
mod validation;
mod warnings;

use std::{collections::BTreeMap, fmt, time::Duration};

pub use report::explain;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use crate::util::{
    input::{self, Invalid},
    units::HumanDuration,
};

/// Text that is never printed, not even in the error for a value of the wrong type.
#[derive(Clone, Default, PartialEq)]
pub struct Hidden(pub String);

impl fmt::Debug for Hidden {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if self.0.is_empty() { "" } else { "(hidden)" })
    }
}

impl Serialize for Hidden {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{self:?}"))
    }
}

impl<'de> Deserialize<'de> for Hidden {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)
            .map(Self)
            .map_err(|_| de::Error::custom("expected text in quotes"))
    }
}

/// Nanoseconds, as Go writes a duration in JSON, or text such as `10m`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct GoDuration(pub HumanDuration);

impl<'de> Deserialize<'de> for GoDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse().map(Self).map_err(de::Error::custom),
            other => match other.as_u64().map(Duration::from_nanos) {
                Some(span) if span.is_zero() || span.as_secs() > 0 => Ok(Self(HumanDuration(span))),
                _ => Err(de::Error::custom(
                    "a number is in nanoseconds; write a duration such as \"10m\" instead",
                )),
            },
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct Config {
    pub network: Network,
    pub listen: String,
    pub cert_private_key: String,
    pub cert_public_key: String,
    pub cert_ca: String,
    pub secret: Hidden,
    #[serde(rename = "minNode")]
    pub min_node: u16,
    #[serde(rename = "maxNode")]
    pub max_node: u16,
    #[serde(rename = "maxPods")]
    pub max_pods: u16,
    #[serde(rename = "maxNode-per-cycle")]
    pub max_node_per_cycle: u16,
    pub node_name_prefix: String,
    pub managed_name_prefix: String,
    pub controlplane_name_prefix: String,
    #[serde(rename = "nodePrice")]
    pub node_price: f64,
    #[serde(rename = "podPrice")]
    pub pod_price: f64,
    #[serde(rename = "nodeLabels")]
    pub node_labels: BTreeMap<String, String>,
    pub default_machine: String,
    pub machines: BTreeMap<String, MachineType>,
    pub managednodes_limits: Limits,
    pub optionals: Optionals,
    pub autoscaling_options: Options,
    pub cloud_provider: String,
    pub join_timeout: HumanDuration,
    pub use_k3s: bool,
    pub kubeadm: Kubeadm,
    pub k3s: K3s,
    pub use_external_etcd: bool,
    pub src_etcd_ssl_dir: String,
    pub dst_etcd_ssl_dir: String,
    pub kubernetes_pki_srcdir: String,
    pub kubernetes_pki_dstdir: String,
    #[serde(rename = "ssh-infos")]
    pub ssh: Ssh,
    /// By the group's name.
    pub aws: BTreeMap<String, Aws>,
    /// By the group's name, and then by the host's.
    pub hosts: BTreeMap<String, BTreeMap<String, Host>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            network: Network::Tcp,
            listen: "0.0.0.0:5200".to_owned(),
            cert_private_key: String::new(),
            cert_public_key: String::new(),
            cert_ca: String::new(),
            secret: Hidden::default(),
            min_node: 0,
            max_node: 0,
            max_pods: 110,
            max_node_per_cycle: 2,
            node_name_prefix: "autoscaled".to_owned(),
            managed_name_prefix: "worker".to_owned(),
            controlplane_name_prefix: "master".to_owned(),
            node_price: 0.0,
            pod_price: 0.0,
            node_labels: BTreeMap::new(),
            default_machine: "standard".to_owned(),
            machines: [("standard".to_owned(), MachineType::default())].into(),
            managednodes_limits: Limits::default(),
            optionals: Optionals::default(),
            autoscaling_options: Options::default(),
            cloud_provider: String::new(),
            join_timeout: HumanDuration::seconds(540),
            use_k3s: false,
            kubeadm: Kubeadm::default(),
            k3s: K3s::default(),
            use_external_etcd: false,
            src_etcd_ssl_dir: "/etc/etcd/ssl".to_owned(),
            dst_etcd_ssl_dir: "/etc/etcd/ssl".to_owned(),
            kubernetes_pki_srcdir: "/etc/kubernetes/pki".to_owned(),
            kubernetes_pki_dstdir: "/etc/kubernetes/pki".to_owned(),
            ssh: Ssh::default(),
            aws: BTreeMap::new(),
            hosts: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    Tcp,
    Unix,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineType {
    /// For each hour.
    pub price: f64,
    /// In MiB.
    pub memsize: u32,
    pub vcpus: u32,
    pub gpus: u32,
    pub disk_type: Option<String>,
    /// In GiB.
    pub disk_size: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub min: Resources,
    pub max: Resources,
}

/// In the units of a machine type.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub cpu: Option<u32>,
    pub memory: Option<u32>,
    #[serde(alias = "storage")]
    pub disk: Option<u32>,
}

/// True turns a call off.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Optionals {
    pub pricing: bool,
    pub template_node_info: bool,
}

/// What is absent or zero keeps cluster-autoscaler's own value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Options {
    pub scale_down_utilization_threshold: Option<f64>,
    pub scale_down_gpu_utilization_threshold: Option<f64>,
    pub scale_down_unneeded_time: Option<GoDuration>,
    pub scale_down_unready_time: Option<GoDuration>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct Kubeadm {
    pub address: String,
    pub token: Hidden,
    pub ca: String,
    pub extras_args: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct K3s {
    pub extras_commands: Vec<Hidden>,
    pub datastore_endpoint: Hidden,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct Ssh {
    pub user: String,
    pub password: Hidden,
    #[serde(rename = "ssh-private-key")]
    pub private_key: String,
    pub wait_ssh_ready_seconds: u32,
    pub port: u16,
    /// For an image with a host key of its own. Otherwise an instance's keys are read from its console.
    pub host_keys: Vec<String>,
}

impl Default for Ssh {
    fn default() -> Self {
        Self {
            user: String::new(),
            password: Hidden::default(),
            private_key: String::new(),
            wait_ssh_ready_seconds: 180,
            port: 22,
            host_keys: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Aws {
    pub access_key: Hidden,
    pub secret_key: Hidden,
    pub token: Hidden,
    pub filename: String,
    pub profile: String,
    pub region: String,
    pub endpoint: String,
    /// Of each call, in seconds.
    pub timeout: u32,
    pub ami: String,
    #[serde(rename = "iam-role-arn")]
    pub iam_role_arn: String,
    pub key_name: String,
    pub tags: Vec<Tag>,
    pub network: AwsNetwork,
    pub disk_type: String,
    pub disk_size: u32,
}

impl Default for Aws {
    fn default() -> Self {
        Self {
            access_key: Hidden::default(),
            secret_key: Hidden::default(),
            token: Hidden::default(),
            filename: String::new(),
            profile: String::new(),
            region: String::new(),
            endpoint: String::new(),
            timeout: 60,
            ami: String::new(),
            iam_role_arn: String::new(),
            key_name: String::new(),
            tags: Vec::new(),
            network: AwsNetwork::default(),
            disk_type: "standard".to_owned(),
            disk_size: 10,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tag {
    pub key: String,
    pub value: String,
}

/// Its credentials are for Route 53. Without any, those for EC2 are used.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AwsNetwork {
    pub route53: String,
    pub private_zone_name: String,
    pub access_key: Hidden,
    pub secret_key: Hidden,
    pub token: Hidden,
    pub profile: String,
    pub region: String,
    pub eni: Vec<Interface>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Interface {
    pub subnets: Vec<String>,
    pub security_group: String,
    #[serde(rename = "publicIP")]
    pub public_ip: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
pub struct Host {
    pub address: String,
    pub port: Option<u16>,
    pub host_key: String,
    /// A program and its arguments, run beside the autoscaler.
    pub power_on: Vec<Hidden>,
    pub power_off: Vec<Hidden>,
}

impl Config {
    pub fn groups(&self) -> impl Iterator<Item = &String> {
        self.aws.keys().chain(self.hosts.keys())
    }

    pub fn has_tls(&self) -> bool {
        !self.cert_ca.is_empty()
    }

    /// Whether any machine could call, with nothing but the secret to stop it.
    pub fn is_exposed(&self) -> bool {
        let is_loopback = self
            .listen
            .parse::<std::net::SocketAddr>()
            .is_ok_and(|address| address.ip().is_loopback());
        self.network == Network::Tcp && !self.has_tls() && !is_loopback && !self.listen.starts_with("localhost:")
    }

    /// `maxNode`, or the number of the group's hosts if that is lower.
    pub fn max_size(&self, group: &str) -> usize {
        self.hosts
            .get(group)
            .map_or(usize::MAX, BTreeMap::len)
            .min(self.max_node.into())
    }

    /// The disk's type and size for a machine type, in a group.
    pub fn disk<'a>(&'a self, group: &str, machine: &'a MachineType) -> (&'a str, Option<u32>) {
        let aws = self.aws.get(group);
        let size = machine.disk_size.filter(|size| *size > 0);
        // The group's disk is only for a machine type that says nothing of one.
        let fallback = aws.filter(|_| size.is_none()).map_or("gp2", |aws| &aws.disk_type);
        (
            machine.disk_type.as_deref().unwrap_or(fallback),
            size.or(aws.map(|aws| aws.disk_size)),
        )
    }
}

/// Also gives the warnings.
pub fn read(bytes: &[u8]) -> Result<(Config, Vec<String>), Invalid> {
    let documents = input::located::documents(bytes)?;
    let [document] = &documents[..] else {
        return Err(Invalid::new(
            "",
            format!("expected one document, and found {}", documents.len()),
        ));
    };
    let checked = || {
        let written = without_nulls(&document.value);
        let config: Config = input::decode(&written)?;
        let mut unread = Vec::new();
        let _: Result<Config, _> = serde_ignored::deserialize(&written, |path| unread.push(path.to_string()));
        let warnings = validation::check(&config, &unread)?;
        Ok((config, warnings))
    };
    checked().map_err(|invalid| document.locate(&invalid))
}

/// Go reads a null as if the field were absent.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), without_nulls(value)))
            .collect(),
        other => other.clone(),
    }
}

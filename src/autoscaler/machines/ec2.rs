//! Instances of EC2, by its query API. They are found again by their tags.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use russh::keys::{PrivateKey, PublicKey};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    Found, Launch, Machines,
    aws::{self, Refused, Service},
    route53::Zone,
};
use crate::{
    autoscaler::{
        config::{Aws, Config},
        join,
        rules::{self, Order},
        ssh::{Endpoint, Session},
    },
    cluster,
    node_pools::machine_group::{FailureCode, Machine},
    util::hash,
};

const CLUSTER_TAG: &str = "breakfix.dev/cluster";
const GROUP_TAG: &str = "breakfix.dev/machine-group";
const GROUP_UID_TAG: &str = "breakfix.dev/machine-group-uid";
const NODE_TAG: &str = "breakfix.dev/node";
/// All but `terminated`.
const STATES: [&str; 5] = ["pending", "running", "stopping", "stopped", "shutting-down"];
const PAGE: usize = 200;
const MAX_PAGES: usize = 100;

type Parameters = Vec<(String, String)>;

fn pair(name: impl ToString, value: impl ToString) -> (String, String) {
    (name.to_string(), value.to_string())
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct Set<T> {
    #[serde(default = "Vec::new")]
    item: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reservation {
    instances_set: Set<Instance>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Instance {
    instance_id: String,
    private_ip_address: Option<String>,
    placement: Placement,
    tag_set: Option<Set<Tag>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Placement {
    availability_zone: String,
}

#[derive(Deserialize)]
struct Tag {
    key: String,
    value: String,
}

impl Instance {
    fn tag(&self, key: &str) -> String {
        let mut tags = self.tag_set.iter().flat_map(|set| &set.item);
        tags.find(|tag| tag.key == key)
            .map(|tag| tag.value.clone())
            .unwrap_or_default()
    }

    fn recorded_in(self, record: &Machine) -> Machine {
        let provider_id = Some(format!(
            "aws:///{}/{}",
            self.placement.availability_zone, self.instance_id
        ));
        Machine {
            instance: Some(self.instance_id),
            address: self.private_ip_address,
            provider_id,
            ..record.clone()
        }
    }
}

pub struct Ec2 {
    config: Arc<Config>,
    settings: Aws,
    group: String,
    cluster_id: String,
    service: Service,
    zone: Option<Zone>,
    ssh_key: Option<Arc<PrivateKey>>,
}

impl Ec2 {
    pub fn new(
        config: Arc<Config>,
        settings: Aws,
        group: String,
        cluster_id: &str,
        ssh_key: Option<Arc<PrivateKey>>,
    ) -> Self {
        let (service, zone) = (Service::ec2(&settings), Zone::of(&settings));
        Self {
            config,
            settings,
            group,
            cluster_id: cluster_id.to_owned(),
            service,
            zone,
            ssh_key,
        }
    }

    async fn call<T: DeserializeOwned>(&self, action: &str, parameters: &[(String, String)]) -> Result<T> {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        let form = form
            .extend_pairs([("Action", action), ("Version", "2016-11-15")])
            .extend_pairs(parameters)
            .finish();
        let body = self
            .service
            .post("/", "application/x-www-form-urlencoded; charset=utf-8", &form)
            .await?;
        quick_xml::de::from_reader(&body[..]).with_context(|| format!("reading the answer to {action}"))
    }

    /// The group's instances, or those for one node.
    async fn find(&self, node: Option<&str>) -> Result<Vec<Instance>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            reservation_set: Set<Reservation>,
            next_token: Option<String>,
        }
        let mut parameters = vec![pair("MaxResults", PAGE), pair("Filter.1.Name", "instance-state-name")];
        parameters.extend(
            (1..)
                .zip(STATES)
                .map(|(number, state)| pair(format!("Filter.1.Value.{number}"), state)),
        );
        let tags = [(CLUSTER_TAG, &*self.cluster_id), (GROUP_TAG, &self.group)]
            .into_iter()
            .chain(node.map(|name| (NODE_TAG, name)));
        for (number, (key, value)) in (2..).zip(tags) {
            parameters.extend([
                pair(format!("Filter.{number}.Name"), format!("tag:{key}")),
                pair(format!("Filter.{number}.Value.1"), value),
            ]);
        }
        let (mut instances, mut token) = (Vec::new(), None);
        for _ in 0..MAX_PAGES {
            let page: Page = self
                .call(
                    "DescribeInstances",
                    &[parameters.clone(), Vec::from_iter(token)].concat(),
                )
                .await?;
            instances.extend(
                page.reservation_set
                    .item
                    .into_iter()
                    .flat_map(|it| it.instances_set.item),
            );
            token = page
                .next_token
                .filter(|it| !it.is_empty())
                .map(|it| pair("NextToken", it));
            if token.is_none() {
                return Ok(instances);
            }
        }
        anyhow::bail!("the list of instances has over {MAX_PAGES} pages")
    }

    async fn root_device(&self) -> Result<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Images {
            images_set: Set<Image>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Image {
            root_device_name: String,
        }
        let mut images: Images = self
            .call("DescribeImages", &[pair("ImageId.1", &self.settings.ami)])
            .await?;
        Ok(images
            .images_set
            .item
            .pop()
            .ok_or_else(|| rules::refused(format!("there is no image {}", self.settings.ami)))?
            .root_device_name)
    }

    async fn launch_parameters(&self, order: &Order, record: &Machine, group_uid: &str) -> Result<Parameters> {
        let (settings, (type_name, machine)) = (&self.settings, rules::machine_type(&self.config, &order.wanted)?);
        let (disk_type, disk_size) = self.config.disk(&self.group, machine);
        let token = hash::sha256(format!("{group_uid}/{}/{}/{}", order.name, record.since, record.attempt).as_bytes());
        let profile = if settings.iam_role_arn.starts_with("arn:") {
            "IamInstanceProfile.Arn"
        } else {
            "IamInstanceProfile.Name"
        };
        let mut all = vec![
            pair("ClientToken", token),
            pair("MinCount", 1),
            pair("MaxCount", 1),
            pair("ImageId", &settings.ami),
            pair("InstanceType", type_name),
            pair("KeyName", &settings.key_name),
            pair(profile, &settings.iam_role_arn),
            pair("BlockDeviceMapping.1.DeviceName", self.root_device().await?),
            pair("BlockDeviceMapping.1.Ebs.VolumeType", disk_type),
            pair(
                "BlockDeviceMapping.1.Ebs.VolumeSize",
                disk_size.unwrap_or(settings.disk_size),
            ),
            pair("BlockDeviceMapping.1.Ebs.DeleteOnTermination", true),
            pair("TagSpecification.1.ResourceType", "instance"),
        ];
        // Each machine starts at a subnet of its own, so that the machines spread over the zones.
        let first = order.name.bytes().map(usize::from).sum::<usize>();
        for (index, interface) in settings.network.eni.iter().enumerate() {
            let field = |name: &str| format!("NetworkInterface.{}.{name}", index + 1);
            let subnet = interface
                .subnets
                .iter()
                .cycle()
                .nth(first + usize::from(record.attempt));
            all.extend([
                pair(field("DeviceIndex"), index),
                pair(field("SubnetId"), subnet.context("there is no subnet")?),
            ]);
            all.extend([
                pair(field("SecurityGroupId.1"), &interface.security_group),
                pair(field("DeleteOnTermination"), true),
            ]);
            all.extend(
                (settings.network.eni.len() == 1).then(|| pair(field("AssociatePublicIpAddress"), interface.public_ip)),
            );
        }
        all.retain(|(_, value)| !value.is_empty());
        let own = [
            ("Name", &*order.name),
            (NODE_TAG, &order.name),
            (CLUSTER_TAG, &self.cluster_id),
            (GROUP_TAG, &self.group),
            (GROUP_UID_TAG, group_uid),
        ];
        for (number, (key, value)) in (1..).zip(
            own.into_iter()
                .chain(settings.tags.iter().map(|tag| (&*tag.key, &*tag.value))),
        ) {
            all.extend([
                pair(format!("TagSpecification.1.Tag.{number}.Key"), key),
                pair(format!("TagSpecification.1.Tag.{number}.Value"), value),
            ]);
        }
        Ok(all)
    }

    async fn terminate_instance(&self, id: &str) -> Result<()> {
        let terminated = self
            .call::<serde::de::IgnoredAny>("TerminateInstances", &[pair("InstanceId.1", id)])
            .await;
        match terminated {
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|it: &Refused| it.code == "InvalidInstanceID.NotFound") =>
            {
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    /// cloud-init prints them at the first boot, and only the account's owner can read the console.
    async fn keys_on_the_console(&self, id: &str) -> Result<Vec<PublicKey>> {
        #[derive(Deserialize)]
        struct Console {
            #[serde(default)]
            output: String,
        }
        let read = async |latest: bool| {
            self.call::<Console>("GetConsoleOutput", &[pair("InstanceId", id), pair("Latest", latest)])
                .await
        };
        let console = match read(true).await {
            // Only Nitro instances have the latest output. The others' comes some minutes late.
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|it: &Refused| it.code == "UnsupportedOperation") =>
            {
                read(false).await?
            }
            console => console?,
        };
        let output = BASE64_STANDARD.decode(console.output.replace(char::is_whitespace, ""))?;
        Ok(host_keys(&String::from_utf8_lossy(&output)))
    }
}

fn host_keys(console: &str) -> Vec<PublicKey> {
    let block = console
        .split_once("-----BEGIN SSH HOST KEY KEYS-----")
        .and_then(|(_, rest)| rest.split_once("-----END"));
    let key = |line: &str| PublicKey::from_openssh(line[line.find("ssh-").or(line.find("ecdsa-"))?..].trim()).ok();
    block
        .into_iter()
        .flat_map(|(keys, _)| keys.lines())
        .filter_map(key)
        .collect()
}

#[async_trait(?Send)]
impl Machines for Ec2 {
    async fn launch(&self, order: &Order, record: &Machine, group_uid: &str) -> Result<Launch> {
        if let Some(earlier) = self.find(Some(&order.name)).await.map_err(aws::as_final)?.pop() {
            return Ok(Launch::Done(earlier.recorded_in(record)));
        }
        let parameters = self
            .launch_parameters(order, record, group_uid)
            .await
            .map_err(aws::as_final)?;
        let subnets = self
            .settings
            .network
            .eni
            .first()
            .map_or(1, |interface| interface.subnets.len());
        let is_full = |error: &anyhow::Error| {
            error
                .downcast_ref()
                .is_some_and(|it: &Refused| it.class() == FailureCode::NoCapacity)
        };
        match self.call::<Reservation>("RunInstances", &parameters).await {
            Ok(mut launched) => Ok(Launch::Done(
                launched
                    .instances_set
                    .item
                    .pop()
                    .context("no instance was launched")?
                    .recorded_in(record),
            )),
            Err(error) if is_full(&error) && usize::from(record.attempt) + 1 < subnets => Ok(Launch::TryTheNextSubnet),
            Err(error) => Err(aws::as_final(error)),
        }
    }

    async fn publish(&self, name: &str, record: &Machine) -> Result<()> {
        let Some((zone, address)) = self.zone.as_ref().zip(record.address.as_ref()) else {
            return Ok(());
        };
        zone.add(name, address).await.map_err(aws::as_final)
    }

    async fn endpoint(&self, record: &Machine) -> Result<Endpoint> {
        let ssh = &self.config.ssh;
        let mut host_keys = Vec::from_iter(
            ssh.host_keys
                .iter()
                .filter_map(|key| PublicKey::from_openssh(key.trim()).ok()),
        );
        if host_keys.is_empty() {
            host_keys = self
                .keys_on_the_console(record.instance.as_deref().unwrap_or_default())
                .await?;
        }
        ensure!(!host_keys.is_empty(), "the instance's console shows no host key");
        Ok(Endpoint {
            address: record.address.clone().context("the instance has no address")?,
            port: ssh.port,
            host_keys,
        })
    }

    async fn remove(&self, name: &str, record: &Machine) -> Result<()> {
        if record.control_plane
            && let Some(id) = &record.provider_id
        {
            // It takes its member out of etcd. A machine that does not answer goes all the same.
            let session = Session::open_by(cluster::after(10), &self.config.ssh, self.ssh_key.as_ref(), || {
                self.endpoint(record)
            })
            .await;
            if let Err(error) = async { join::leave(&self.config, &session?, id).await }.await {
                tracing::warn!(machine = name, "its etcd member may be left: {error:#}");
            }
        }
        // A launch whose answer was lost is known only by its tags.
        let found = self
            .find(Some(name))
            .await?
            .into_iter()
            .map(|instance| instance.instance_id);
        for id in std::collections::BTreeSet::from_iter(found.chain(record.instance.clone())) {
            self.terminate_instance(&id).await?;
        }
        let is_gone = || async {
            ensure!(
                self.find(Some(name)).await?.is_empty(),
                "its instance is still shutting down"
            );
            Ok(())
        };
        cluster::poll(cluster::after(120), Duration::from_secs(5), is_gone).await?;
        let Some((zone, address)) = self.zone.as_ref().zip(record.address.as_ref()) else {
            return Ok(());
        };
        zone.remove(name, address).await
    }

    async fn list(&self) -> Result<Option<Vec<Found>>> {
        let found = |it: Instance| Found {
            name: it.tag(NODE_TAG),
            group_uid: it.tag(GROUP_UID_TAG),
            record: it.recorded_in(&Machine::default()),
        };
        Ok(Some(self.find(None).await?.into_iter().map(found).collect()))
    }

    async fn terminate(&self, record: &Machine) -> Result<()> {
        self.terminate_instance(record.instance.as_deref().unwrap_or_default())
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_keys_within_cloud_inits_block_are_the_hosts() {
        let key = format!("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{}", "A".repeat(43));
        let console = format!(
            "ci-info: {key} user\r\n-----BEGIN SSH HOST KEY KEYS-----\r\nec2: {key} root@a\r\n[ 9.1] noise\r\n"
        );
        assert_eq!(host_keys(&console).len(), 0);
        assert_eq!(host_keys(&(console + "-----END SSH HOST KEY KEYS-----")).len(), 1);
    }
}

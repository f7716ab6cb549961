//! What is wrong in a configuration.

use russh::keys::PublicKey;
use serde_json::{Value, json};

use super::{Aws, AwsNetwork, Config, Host, Interface, MachineType, Network, warnings::warnings};
use crate::{
    autoscaler::rules,
    objects::labels,
    util::input::{self, Invalid},
};

/// Settings of the format that are not used here.
const WITHOUT_EFFECT: [&str; 11] = [
    "image",
    "sync-folder",
    "debug",
    "use-vanilla-grpc",
    "use-controller-manager",
    "optionals.getAvailableMachineTypes",
    "optionals.newNodeGroup",
    "optionals.create",
    "optionals.createNodeGroup",
    "optionals.delete",
    "optionals.deleteNodeGroup",
];
/// kubeadm refuses any other flag beside a configuration file, which is where the token is.
const JOIN_FLAGS: [&str; 5] = [
    "--ignore-preflight-errors",
    "--skip-phases",
    "--cri-socket",
    "--v",
    "-v",
];

fn ensure(holds: bool, field: &str, why: &str) -> Result<(), Invalid> {
    holds.then_some(()).ok_or_else(|| Invalid::new(field, why))
}

fn is_a_dns_label(text: &str) -> bool {
    labels::is_object_name(text) && !text.contains('.') && !text.ends_with('-') && text.len() <= 63
}

fn is_host_and_port(text: &str) -> bool {
    text.rsplit_once(':')
        .is_some_and(|(host, port)| !host.contains(['/', ' ']) && port.parse::<u16>().is_ok())
}

/// `unread` are the paths of the fields that nothing read. Gives the warnings.
pub fn check(config: &Config, unread: &[String]) -> Result<Vec<String>, Invalid> {
    if let Some(path) = unread.iter().find(|path| !WITHOUT_EFFECT.contains(&path.as_str())) {
        return Err(unknown_field(path));
    }
    check_service(config)?;
    check_sizes(config)?;
    check_join(config)?;
    ensure(
        config.groups().next().is_some(),
        "aws",
        "give at least one group, under aws or hosts",
    )?;
    for (name, aws) in &config.aws {
        ensure(
            !config.hosts.contains_key(name),
            &format!("hosts.{name}"),
            "aws has a group of this name too",
        )?;
        check_group_name(config, name)
            .and(check_aws(aws))
            .map_err(|invalid| invalid.within(&format!("aws.{name}")))?;
    }
    let mut places = std::collections::BTreeSet::new();
    for (group, hosts) in &config.hosts {
        check_group_name(config, group).map_err(|invalid| invalid.within(&format!("hosts.{group}")))?;
        for (name, host) in hosts {
            let is_new = places.insert((&host.address, host.port.unwrap_or(config.ssh.port)));
            let checked = check_host(name, host).and(ensure(is_new, "address", "another host has this address"));
            checked.map_err(|invalid| invalid.within(&format!("hosts.{group}.{name}")))?;
        }
    }
    let unused = unread.iter().map(|path| format!("{path} has no effect"));
    Ok(unused.chain(warnings(config)).collect())
}

fn unknown_field(path: &str) -> Invalid {
    let aws = Aws {
        network: AwsNetwork {
            eni: vec![Interface::default()],
            ..AwsNetwork::default()
        },
        ..Aws::default()
    };
    let mut known = json!(Config::default());
    known["machines"] = json!({"*": MachineType::default()});
    (known["aws"], known["hosts"]) = (json!({"*": aws}), json!({"*": {"*": Host::default()}}));
    let (parent, field) = path.rsplit_once('.').unwrap_or(("", path));
    // A machine type's name may have a dot.
    let place = parent.split_terminator('.').fold(&known, |place: &Value, key| {
        place.get(key).or(place.get("*")).or(place.get(0)).unwrap_or(place)
    });
    let names = Vec::from_iter(place.as_object().into_iter().flatten().map(|(name, _)| name));
    Invalid::new(path, input::unknown("setting", field, &names))
}

fn check_service(config: &Config) -> Result<(), Invalid> {
    match config.network {
        Network::Tcp => ensure(is_host_and_port(&config.listen), "listen", "expected HOST:PORT")?,
        Network::Unix => ensure(
            config.listen.contains('/') && config.listen.len() < 108,
            "listen",
            "expected a socket's path, of under 108 bytes",
        )?,
    }
    let files = [
        ("cert-ca", &config.cert_ca),
        ("cert-public-key", &config.cert_public_key),
        ("cert-private-key", &config.cert_private_key),
    ];
    let has_any = files.iter().any(|(_, path)| !path.is_empty());
    files.iter().try_for_each(|(field, path)| {
        ensure(
            !has_any || !path.is_empty(),
            field,
            "mutual TLS takes cert-ca, cert-public-key and cert-private-key",
        )
    })
}

fn check_sizes(config: &Config) -> Result<(), Invalid> {
    ensure(
        (1..=1000).contains(&config.max_node),
        "maxNode",
        "must be from 1 to 1000",
    )?;
    ensure(
        config.min_node <= config.max_node,
        "minNode",
        "must not be above maxNode",
    )?;
    ensure(
        (1..=1000).contains(&config.max_pods),
        "maxPods",
        "must be from 1 to 1000",
    )?;
    ensure(
        (1..=100).contains(&config.max_node_per_cycle),
        "maxNode-per-cycle",
        "must be from 1 to 100",
    )?;
    let prices = config
        .machines
        .iter()
        .map(|(name, machine)| (format!("machines.{name}.price"), machine.price));
    for (field, price) in prices.chain([
        ("nodePrice".to_owned(), config.node_price),
        ("podPrice".to_owned(), config.pod_price),
    ]) {
        ensure(price >= 0.0, &field, "must not be negative")?;
    }
    for (name, machine) in &config.machines {
        ensure(
            labels::is_label_value(name),
            &format!("machines.{name}"),
            "its name must be a label's value",
        )?;
        ensure(
            machine.disk_size <= Some(65_536),
            &format!("machines.{name}.diskSize"),
            "is in GiB, and at most 65536",
        )?;
    }
    if !config.machines.contains_key(&config.default_machine) {
        let known = Vec::from_iter(config.machines.keys());
        return Err(Invalid::new(
            "default-machine",
            input::unknown("machine", &config.default_machine, &known),
        ));
    }
    for (key, value) in &config.node_labels {
        let is_a_key = key
            .splitn(2, '/')
            .all(|part| !part.is_empty() && labels::is_label_value(part));
        ensure(
            is_a_key && labels::is_label_value(value),
            &format!("nodeLabels.{key}"),
            "is not a valid label",
        )?;
    }
    let (least, most) = (&config.managednodes_limits.min, &config.managednodes_limits.max);
    for (name, least, most) in [
        ("cpu", least.cpu, most.cpu),
        ("memory", least.memory, most.memory),
        ("disk", least.disk, most.disk),
    ] {
        ensure(
            most.is_none() || least <= most,
            &format!("managednodes-limits.min.{name}"),
            "must not be above max",
        )?;
    }
    let options = &config.autoscaling_options;
    let shares = [
        (
            "scaleDownUtilizationThreshold",
            options.scale_down_utilization_threshold,
        ),
        (
            "scaleDownGpuUtilizationThreshold",
            options.scale_down_gpu_utilization_threshold,
        ),
    ];
    shares.iter().try_for_each(|(name, share)| {
        ensure(
            share.is_none_or(|it| (0.0..=1.0).contains(&it)),
            &format!("autoscaling-options.{name}"),
            "must be from 0 to 1",
        )
    })
}

fn check_join(config: &Config) -> Result<(), Invalid> {
    let (join, ssh) = (&config.kubeadm, &config.ssh);
    ensure(
        is_host_and_port(&join.address),
        "kubeadm.address",
        "expected the API server's HOST:PORT",
    )?;
    ensure(!join.token.0.is_empty(), "kubeadm.token", "this field is required")?;
    if !config.use_k3s {
        let is_part = |part: &str, length| {
            part.len() == length && part.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
        };
        let is_a_token = join
            .token
            .0
            .split_once('.')
            .is_some_and(|(id, secret)| is_part(id, 6) && is_part(secret, 16));
        ensure(
            is_a_token,
            "kubeadm.token",
            "expected 6 and 16 letters or digits around a dot, as `kubeadm token create` prints",
        )?;
        let is_a_hash = join
            .ca
            .strip_prefix("sha256:")
            .is_some_and(|hash| hash.len() == 64 && hash.bytes().all(|c| c.is_ascii_hexdigit()));
        ensure(is_a_hash, "kubeadm.ca", "expected sha256: and 64 hexadecimal digits")?;
        input::each("kubeadm.extras-args", &join.extras_args, |flag| {
            let is_allowed = flag.split_once('=').is_some_and(|(name, _)| JOIN_FLAGS.contains(&name));
            ensure(
                is_allowed,
                "",
                "kubeadm takes only --ignore-preflight-errors=, --skip-phases=, --cri-socket= and --v= here",
            )
        })?;
    }
    ensure(
        ["", "external"].contains(&&*config.cloud_provider),
        "cloud-provider",
        "the kubelet takes only \"external\" or nothing",
    )?;
    ensure(
        config.join_timeout.0.as_secs() >= 5,
        "join-timeout",
        "must be 5s or more",
    )?;
    ensure(!ssh.user.is_empty(), "ssh-infos.user", "this field is required")?;
    ensure(
        !ssh.private_key.is_empty() || !ssh.password.0.is_empty(),
        "ssh-infos",
        "give ssh-private-key or password",
    )?;
    // A path is printed, in errors and in logs.
    for (field, path) in [
        ("ssh-infos.ssh-private-key", &ssh.private_key),
        ("cert-private-key", &config.cert_private_key),
    ] {
        ensure(
            !path.contains("PRIVATE KEY"),
            field,
            "expected the path of a file, and not the key itself",
        )?;
    }
    ensure(
        ssh.wait_ssh_ready_seconds > 0,
        "ssh-infos.wait-ssh-ready-seconds",
        "must be 1 or more",
    )?;
    input::each("ssh-infos.host-keys", &ssh.host_keys, |key| check_key("", key)).map(drop)
}

fn check_key(field: &str, key: &str) -> Result<(), Invalid> {
    ensure(
        PublicKey::from_openssh(key.trim()).is_ok(),
        field,
        "expected a public key, as in /etc/ssh/ssh_host_ed25519_key.pub",
    )
}

fn check_group_name(config: &Config, name: &str) -> Result<(), Invalid> {
    let prefixes = [
        &config.node_name_prefix,
        &config.managed_name_prefix,
        &config.controlplane_name_prefix,
    ];
    let are_names = prefixes
        .iter()
        .all(|prefix| is_a_dns_label(&rules::node_name(name, prefix, 999_999)));
    ensure(
        are_names,
        "",
        "with each name prefix it must make a host name of up to 63 lower-case letters, digits and '-'",
    )?;
    ensure(
        prefixes[0] != prefixes[1] && prefixes[1] != prefixes[2] && prefixes[0] != prefixes[2],
        "",
        "the three name prefixes must differ",
    )
}

fn check_aws(aws: &Aws) -> Result<(), Invalid> {
    let network = &aws.network;
    ensure(
        is_a_dns_label(&aws.region) && aws.region.ends_with(|last: char| last.is_ascii_digit()),
        "region",
        "expected a region, such as eu-west-1",
    )?;
    ensure(
        aws.ami.starts_with("ami-"),
        "ami",
        "expected an image's id, such as ami-12345678",
    )?;
    ensure(
        aws.access_key.0.is_empty() == aws.secret_key.0.is_empty(),
        "secretKey",
        "accessKey and secretKey go together",
    )?;
    ensure(
        network.access_key.0.is_empty() == network.secret_key.0.is_empty(),
        "network.secretKey",
        "accessKey and secretKey go together",
    )?;
    let is_a_url = url::Url::parse(&aws.endpoint).is_ok_and(|url| url.scheme().starts_with("http"));
    ensure(aws.endpoint.is_empty() || is_a_url, "endpoint", "expected a URL")?;
    ensure(
        (1..=3600).contains(&aws.timeout),
        "timeout",
        "is in seconds, from 1 to 3600",
    )?;
    ensure(aws.disk_size > 0, "diskSize", "must be 1 or more")?;
    ensure(
        network.route53.is_empty() || !network.private_zone_name.is_empty(),
        "network.privateZoneName",
        "route53 needs this",
    )?;
    ensure(
        network.route53.bytes().all(|c| c.is_ascii_alphanumeric()),
        "network.route53",
        "expected a hosted zone's id, such as Z12345678",
    )?;
    input::each("tags", &aws.tags, |tag| {
        ensure(
            !tag.key.is_empty() && tag.key != "Name" && !tag.key.starts_with("breakfix.dev/"),
            "key",
            "is empty, or one that breakfix sets",
        )
    })?;
    input::each("network.eni", &network.eni, |interface| {
        ensure(!interface.subnets.is_empty(), "subnets", "give at least one")?;
        ensure(
            interface.subnets.len() == network.eni[0].subnets.len(),
            "subnets",
            "give each interface one subnet for each zone, in the same order",
        )?;
        ensure(
            !interface.public_ip || network.eni.len() == 1,
            "publicIP",
            "EC2 gives none to an instance with several interfaces",
        )
    })
    .map(drop)
}

fn check_host(name: &str, host: &Host) -> Result<(), Invalid> {
    ensure(
        labels::is_object_name(name),
        "",
        "use lower-case letters, digits and '-'",
    )?;
    let is_a_host = host.address.parse::<std::net::IpAddr>().is_ok() || url::Host::parse(&host.address).is_ok();
    ensure(is_a_host, "address", "expected a host's name or address")?;
    check_key("host-key", &host.host_key)
}

//! The settings that are valid, but have no effect or not the one that their author may expect.

use super::Config;

pub fn warnings(config: &Config) -> Vec<String> {
    let (k3s, default) = (&config.k3s, Config::default());
    let has_etcd_folders =
        (&config.src_etcd_ssl_dir, &config.dst_etcd_ssl_dir) != (&default.src_etcd_ssl_dir, &default.dst_etcd_ssl_dir);
    let has_no_size = config
        .machines
        .get(&config.default_machine)
        .is_some_and(|it| it.vcpus == 0 || it.memsize == 0);
    let general = [
        (
            config.is_exposed() && config.secret.0.is_empty(),
            "without certificates or a secret every call is refused: set cert-ca, or use a Unix socket",
        ),
        (
            config.is_exposed() && !config.secret.0.is_empty(),
            "without certificates each call must send the secret, which cluster-autoscaler cannot do: set cert-ca",
        ),
        (
            !config.is_exposed() && !config.secret.0.is_empty(),
            "secret has no effect on cluster-autoscaler, which sends none; it is checked only in a call that has one",
        ),
        (
            !config.use_k3s && (!k3s.extras_commands.is_empty() || !k3s.datastore_endpoint.0.is_empty()),
            "k3s has no effect without use-k3s",
        ),
        (
            config.use_k3s && !config.kubeadm.ca.is_empty(),
            "kubeadm.ca has no effect with use-k3s: give a token that has the CA's hash",
        ),
        (
            config.use_k3s && !config.kubeadm.extras_args.is_empty(),
            "kubeadm.extras-args has no effect with use-k3s",
        ),
        (
            !config.use_external_etcd && has_etcd_folders,
            "src-etcd-ssl-dir and dst-etcd-ssl-dir have no effect without use-external-etcd",
        ),
        (
            has_no_size,
            "the default machine lacks vcpus or memsize, so cluster-autoscaler gets no template node",
        ),
    ];
    let mut all = Vec::from_iter(
        general
            .iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, words)| (*words).to_owned()),
    );
    for (name, aws) in &config.aws {
        let network = &aws.network;
        let of_the_group = [
            (
                !aws.access_key.0.is_empty() && !aws.profile.is_empty(),
                "profile has no effect beside accessKey",
            ),
            (
                !network.access_key.0.is_empty() && !network.profile.is_empty(),
                "network.profile has no effect beside accessKey",
            ),
            (
                !network.region.is_empty(),
                "network.region has no effect, since Route 53 is global",
            ),
            (
                network.route53.is_empty() && !network.private_zone_name.is_empty(),
                "network.privateZoneName has no effect without route53",
            ),
        ];
        all.extend(
            of_the_group
                .iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, words)| format!("aws.{name}.{words}")),
        );
    }
    all
}

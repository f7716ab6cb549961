//! The ConfigMaps, Secrets and claims that a pod's spec refers to.

use k8s_openapi::api::core::v1::{Container, EnvFromSource, EnvVarSource, Pod, PodSpec, Volume, VolumeProjection};

use super::undo::record::Edit;

fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.containers.iter().chain(spec.init_containers.iter().flatten())
}

fn variables(spec: &PodSpec) -> impl Iterator<Item = &EnvVarSource> {
    containers(spec)
        .flat_map(|container| container.env.iter().flatten())
        .filter_map(|env| env.value_from.as_ref())
}

fn environments(spec: &PodSpec) -> impl Iterator<Item = &EnvFromSource> {
    containers(spec).flat_map(|container| container.env_from.iter().flatten())
}

fn volumes(spec: &PodSpec) -> impl Iterator<Item = &Volume> {
    spec.volumes.iter().flatten()
}

fn projections(spec: &PodSpec) -> impl Iterator<Item = &VolumeProjection> {
    volumes(spec)
        .filter_map(|volume| volume.projected.as_ref()?.sources.as_ref())
        .flatten()
}

/// Each with the key, where only one is read.
pub fn config_maps(spec: &PodSpec) -> impl Iterator<Item = (&str, Option<&str>)> {
    let mounted = volumes(spec).filter_map(|volume| Some(&volume.config_map.as_ref()?.name));
    let projected = projections(spec).filter_map(|source| Some(&source.config_map.as_ref()?.name));
    let whole = environments(spec).filter_map(|source| Some(&source.config_map_ref.as_ref()?.name));
    let keys = variables(spec).filter_map(|source| source.config_map_key_ref.as_ref());
    let unkeyed = mounted.chain(projected).chain(whole).map(|name| (name.as_str(), None));
    unkeyed.chain(keys.map(|selector| (selector.name.as_str(), Some(selector.key.as_str()))))
}

pub fn secrets(spec: &PodSpec) -> impl Iterator<Item = &str> {
    let mounted = volumes(spec).filter_map(|volume| volume.secret.as_ref()?.secret_name.as_ref());
    let projected = projections(spec).filter_map(|source| Some(&source.secret.as_ref()?.name));
    let whole = environments(spec).filter_map(|source| Some(&source.secret_ref.as_ref()?.name));
    let keys = variables(spec).filter_map(|source| Some(&source.secret_key_ref.as_ref()?.name));
    let for_pulls = spec.image_pull_secrets.iter().flatten().map(|secret| &secret.name);
    mounted
        .chain(projected)
        .chain(whole)
        .chain(keys)
        .chain(for_pulls)
        .map(String::as_str)
}

pub fn claims(spec: &PodSpec) -> impl Iterator<Item = &str> {
    volumes(spec).filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.as_str()))
}

/// Whether the pod reads a value that this edit of a ConfigMap changes.
pub fn reads_change(found: &Pod, edit: &Edit) -> bool {
    let changes = |key: Option<&str>| {
        edit.changes.iter().any(|change| match &change.path[..] {
            [field, ..] if !["data", "binaryData"].contains(&field.as_str()) => false,
            [_, changed] => key.is_none_or(|key| key == changed),
            _ => true,
        })
    };
    found
        .spec
        .iter()
        .flat_map(config_maps)
        .any(|(name, key)| name == edit.name && changes(key))
}

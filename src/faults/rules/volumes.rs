//! Which of a pod's volumes a disk fault may hit, as far as the pod's spec tells. The helper checks the rest.

use std::path::Path;

use k8s_openapi::api::core::v1::{Pod, Volume, VolumeMount};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::victims;
use crate::{
    faults::crd::{FaultSpec, FaultType, Victim},
    objects::{health::pod, snapshot::Snapshot},
    util::{error::Refusal, units},
};

/// The largest volume in memory that may be filled. The memory is the node's.
const MAX_MEMORY_BYTES: u64 = 4 << 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mounted {
    /// In the container.
    pub mount_path: String,
    pub sub_path: String,
    /// The size of a volume in memory, and 0 for any other.
    pub memory_bytes: u64,
}

fn find<'a>(victim: &'a Pod, container: &str, path: &str) -> Result<(&'a VolumeMount, &'a Volume), Refusal> {
    let own = victim
        .spec
        .iter()
        .flat_map(pod::long_running)
        .filter(|found| found.name == container);
    let mounts = Vec::from_iter(own.flat_map(|found| found.volume_mounts.iter().flatten()));
    let around = mounts
        .iter()
        .filter(|mount| Path::new(path).starts_with(&mount.mount_path));
    let innermost = around.max_by_key(|mount| mount.mount_path.len()).copied();
    let mut volumes = victim.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let found = innermost.and_then(|mount| Some((mount, volumes.find(|volume| volume.name == mount.name)?)));
    found.ok_or_else(|| {
        let writable = mounts.iter().filter(|mount| mount.read_only != Some(true));
        let paths = Vec::from_iter(writable.map(|mount| mount.mount_path.as_str()));
        Refusal(format!(
            "{path} is in no volume of container {container}, so it shares the node's disk; the volumes are at: {}",
            if paths.is_empty() {
                "none".to_owned()
            } else {
                paths.join(", ")
            }
        ))
    })
}

fn is_in_memory(volume: &Volume) -> bool {
    (volume.empty_dir.as_ref()).is_some_and(|dir| dir.medium.as_deref() == Some("Memory"))
}

fn mounted(mount: &VolumeMount, memory_bytes: u64) -> Mounted {
    Mounted {
        mount_path: mount.mount_path.clone(),
        sub_path: mount.sub_path.clone().unwrap_or_default(),
        memory_bytes,
    }
}

pub fn to_fill(victim: &Pod, container: &str, path: &str) -> Result<Mounted, Refusal> {
    let (mount, volume) = find(victim, container, path)?;
    let refusal = |why: &str| Err(Refusal(format!("volume {} {why}", volume.name)));
    if mount.read_only == Some(true) {
        return refusal("is mounted read-only");
    }
    if volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some() {
        return Ok(mounted(mount, 0));
    }
    if !is_in_memory(volume) {
        return refusal(
            "shares the node's disk: only a claim, or an emptyDir in memory with a sizeLimit, can be filled",
        );
    }
    let limit = volume.empty_dir.as_ref().and_then(|dir| dir.size_limit.as_ref());
    match limit.and_then(|limit| units::quantity(&limit.0)).unwrap_or(0.0) as u64 {
        0 => refusal("has no sizeLimit, so it shares the node's memory"),
        bytes if bytes > MAX_MEMORY_BYTES => refusal("would take over 4Gi of the node's memory"),
        bytes => Ok(mounted(mount, bytes)),
    }
}

pub fn to_throttle(victim: &Pod, container: &str, path: &str) -> Result<Mounted, Refusal> {
    let (mount, volume) = find(victim, container, path)?;
    if is_in_memory(volume) {
        return Err(Refusal(format!(
            "volume {} is in memory, and has no disk to slow",
            volume.name
        )));
    }
    Ok(mounted(mount, 0))
}

/// A full claim is full for every pod that mounts it.
pub fn check_not_shared(spec: &FaultSpec, chosen: &[Victim], snapshot: &Snapshot) -> Result<(), Refusal> {
    let Some(disk) = spec.disk.as_ref().filter(|_| spec.r#type == FaultType::DiskFill) else {
        return Ok(());
    };
    let claim = |volume: &Volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.clone());
    for victim in chosen.iter().filter_map(|victim| victim.pod(snapshot)) {
        let container = victims::container(spec.container.as_deref(), &victim.metadata, victim.spec.as_ref())?;
        let Some(name) = claim(find(victim, &container, &disk.path)?.1) else {
            continue;
        };
        let is_a_bystander = |other: &&Pod| {
            let mut volumes = other.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
            volumes.any(|volume| claim(volume).as_ref() == Some(&name))
                && chosen
                    .iter()
                    .all(|victim| other.metadata.uid.as_ref() != Some(&victim.uid))
        };
        if let Some(other) = victims::active_pods(snapshot).find(is_a_bystander) {
            return Err(Refusal(format!(
                "pod {} mounts claim {name} too, and is no victim",
                other.name_any()
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(name: &str, mut volume: Value) -> Pod {
        volume["name"] = json!("data");
        let mounts = json!([{"name": "outer", "mountPath": "/var"}, {"name": "data", "mountPath": "/var/data"}]);
        serde_json::from_value(json!({"metadata": {"name": name, "uid": name}, "spec": {
            "containers": [{"name": "main", "volumeMounts": mounts}],
            "volumes": [volume, {"name": "outer", "emptyDir": {}}]}}))
        .unwrap()
    }

    #[test]
    fn only_a_volume_with_a_size_of_its_own_may_be_filled() {
        let fill = |volume, path| to_fill(&pod("a", volume), "main", path).map(|found| found.memory_bytes);
        let in_memory = |size: Value| json!({"emptyDir": {"medium": "Memory", "sizeLimit": size}});
        assert_eq!(fill(in_memory(json!("1Mi")), "/var/data/logs"), Ok(1 << 20));
        assert_eq!(
            fill(json!({"persistentVolumeClaim": {"claimName": "c"}}), "/var/data/"),
            Ok(0)
        );
        for (volume, path, words) in [
            (
                in_memory(json!("1Mi")),
                "/var/database",
                "volume outer shares the node's disk",
            ),
            (in_memory(json!("1Mi")), "/tmp", "in no volume"),
            (in_memory(Value::Null), "/var/data", "no sizeLimit"),
            (in_memory(json!("5Gi")), "/var/data", "over 4Gi"),
            (
                json!({"emptyDir": {"sizeLimit": "1Mi"}}),
                "/var/data",
                "shares the node's disk",
            ),
            (
                json!({"hostPath": {"path": "/run"}}),
                "/var/data",
                "shares the node's disk",
            ),
        ] {
            assert!(fill(volume, path).unwrap_err().0.contains(words), "{words}");
        }
    }

    #[test]
    fn a_claim_that_a_bystander_mounts_is_not_filled() {
        let mount = |name| {
            crate::objects::snapshot::Cached::share(pod(name, json!({"persistentVolumeClaim": {"claimName": "c"}})))
        };
        let snapshot = Snapshot {
            pods: vec![mount("a"), mount("b")],
            ..Snapshot::default()
        };
        let spec = json!({"type": "disk-fill", "target": {"kind": "Pod", "name": "a"}, "disk": {"path": "/var/data", "percent": 90}});
        let check = |names: &[&str]| {
            let victim = |name: &&str| serde_json::from_value(json!({"name": name, "uid": name, "owner": ""})).unwrap();
            check_not_shared(
                &serde_json::from_value(spec.clone()).unwrap(),
                &Vec::from_iter(names.iter().map(victim)),
                &snapshot,
            )
        };
        assert_eq!(
            check(&["a"]),
            Err(Refusal::new("pod b mounts claim c too, and is no victim"))
        );
        assert_eq!(check(&["a", "b"]), Ok(()));
    }
}

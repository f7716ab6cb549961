//! The kinds that actions can name, in kubectl's spellings.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::util::{error::Refusal, input};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub name: &'static str,
    pub plural: &'static str,
    short: Option<&'static str>,
    pub api_version: &'static str,
}

const fn kind(api_version: &'static str, name: &'static str, plural: &'static str, short: &'static str) -> Kind {
    Kind {
        name,
        plural,
        short: if short.is_empty() { None } else { Some(short) },
        api_version,
    }
}

pub const POD: Kind = kind("v1", "Pod", "pods", "po");
pub const NODE: Kind = kind("v1", "Node", "nodes", "no");
pub const SERVICE: Kind = kind("v1", "Service", "services", "svc");
pub const CONFIG_MAP: Kind = kind("v1", "ConfigMap", "configmaps", "cm");
pub const SECRET: Kind = kind("v1", "Secret", "secrets", "");
pub const EVENT: Kind = kind("v1", "Event", "events", "ev");
pub const QUOTA: Kind = kind("v1", "ResourceQuota", "resourcequotas", "quota");
pub const LIMIT_RANGE: Kind = kind("v1", "LimitRange", "limitranges", "limits");
pub const CLAIM: Kind = kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", "pvc");
pub const BUDGET: Kind = kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", "pdb");
pub const NETWORK_POLICY: Kind = kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", "netpol");
pub const INGRESS: Kind = kind("networking.k8s.io/v1", "Ingress", "ingresses", "ing");
pub const DEPLOYMENT: Kind = kind("apps/v1", "Deployment", "deployments", "deploy");
pub const STATEFUL_SET: Kind = kind("apps/v1", "StatefulSet", "statefulsets", "sts");
pub const REPLICA_SET: Kind = kind("apps/v1", "ReplicaSet", "replicasets", "rs");
pub const CONTROLLER_REVISION: Kind = kind("apps/v1", "ControllerRevision", "controllerrevisions", "");
pub const DAEMON_SET: Kind = kind("apps/v1", "DaemonSet", "daemonsets", "ds");
pub const JOB: Kind = kind("batch/v1", "Job", "jobs", "");
pub const CRON_JOB: Kind = kind("batch/v1", "CronJob", "cronjobs", "cj");
pub const HPA: Kind = kind(
    "autoscaling/v2",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
    "hpa",
);
pub const SCALER: Kind = kind(
    "autoscaling.stackable.tech/v1alpha1",
    "StackableScaler",
    "stackablescalers",
    "scaler",
);

pub const ALL: &[Kind] = &[
    POD,
    NODE,
    SERVICE,
    CONFIG_MAP,
    SECRET,
    DEPLOYMENT,
    STATEFUL_SET,
    HPA,
    SCALER,
    kind("v1", "Endpoints", "endpoints", "ep"),
    EVENT,
    LIMIT_RANGE,
    CLAIM,
    QUOTA,
    kind("v1", "ServiceAccount", "serviceaccounts", "sa"),
    REPLICA_SET,
    CONTROLLER_REVISION,
    JOB,
    CRON_JOB,
    kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", ""),
    INGRESS,
    NETWORK_POLICY,
    BUDGET,
    kind("rbac.authorization.k8s.io/v1", "Role", "roles", ""),
    kind("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", ""),
];

/// Reads `Kind/name`.
pub fn parse_reference(text: &str) -> Result<(Kind, &str), Refusal> {
    let (kind, name) = text
        .split_once('/')
        .ok_or(Refusal::new("write an object as Kind/name"))?;
    Ok((kind.parse()?, name))
}

impl Kind {
    pub fn group(self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn version(self) -> &'static str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_namespaced(self) -> bool {
        self != NODE
    }
}

impl FromStr for Kind {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let lower = text.to_lowercase();
        // The observation's own name for them.
        let lower = if lower == "scalers" {
            SCALER.plural.to_owned()
        } else {
            lower
        };
        let (word, group) = lower
            .split_once('.')
            .map_or((lower.as_str(), None), |(word, group)| (word, Some(group)));
        let found = ALL.iter().find(|kind| {
            (kind.name.eq_ignore_ascii_case(word) || kind.plural == word || kind.short == Some(word))
                && group.is_none_or(|group| {
                    group == kind.group() || group == format!("{}.{}", kind.version(), kind.group())
                })
        });
        found.copied().ok_or_else(|| {
            Refusal(input::unknown(
                "resource type",
                text,
                &ALL.iter().map(Kind::to_string).collect::<Vec<String>>(),
            ))
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name.to_lowercase())
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

impl JsonSchema for Kind {
    fn schema_name() -> Cow<'static, str> {
        "ResourceType".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": 100, "description": "A kind in any of kubectl's spellings."})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubectl_spellings_name_the_same_kind() {
        for spelling in [
            "deployment",
            "Deployment",
            "deployments",
            "deploy",
            "deployments.apps",
            "deploy.v1.apps",
        ] {
            assert_eq!(spelling.parse(), Ok(DEPLOYMENT));
        }
        assert_eq!("svc".parse(), Ok(SERVICE));
        for wrong in ["", "namespace", "deployments.batch", "clusterrolebinding"] {
            assert!(wrong.parse::<Kind>().is_err(), "{wrong}");
        }
    }
}

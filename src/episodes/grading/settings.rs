//! A container's environment, as a new pod would get it.

use std::{collections::BTreeMap, sync::LazyLock};

use k8s_openapi::api::core::v1::{Container, EnvFromSource, EnvVar, EnvVarSource, ResourceFieldSelector};
use serde_json::json;

use super::inventory::Inventory;
use crate::{objects::health::Workload, util::units};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setting {
    /// `None` if it cannot be known: it differs from pod to pod, or `lacks_source` is set.
    pub value: Option<String>,
    /// A ConfigMap or a Secret that it comes from is missing, or may not be read.
    pub lacks_source: bool,
    /// The part of the value that comes from Secrets, if any does. It is empty if they may not be read.
    pub secret_part: Option<String>,
}

impl Setting {
    fn whole(value: Option<String>, is_secret: bool) -> Self {
        Self {
            secret_part: is_secret.then(|| value.clone().unwrap_or_default()),
            lacks_source: value.is_none(),
            value,
        }
    }
}

pub type Settings = BTreeMap<String, Setting>;
type Data = BTreeMap<String, String>;

/// What a new pod's environment could hold before the kubelet refused to start it.
const MAX_VALUE_BYTES: usize = 128 * 1024;

pub fn of(workload: Workload<'_>, container: &Container, inventory: &Inventory) -> Settings {
    let sources = container.env_from.iter().flatten();
    let mut settings: Settings = sources.flat_map(|source| all_from(source, inventory)).collect();
    for variable in container.env.iter().flatten() {
        let setting = match &variable.value_from {
            Some(source) if source.config_map_key_ref.is_none() && source.secret_key_ref.is_none() => Some(Setting {
                value: from_the_template(source, workload, container),
                ..Setting::default()
            }),
            _ => one(variable, &settings, inventory),
        };
        settings.extend(setting.map(|setting| (variable.name.clone(), setting)));
    }
    settings
}

pub fn config_map_data<'a>(inventory: &'a Inventory, name: &str) -> Option<&'a Data> {
    static EMPTY: LazyLock<Data> = LazyLock::new(Data::new);
    inventory
        .config_map(name)
        .map(|found| found.data.as_ref().unwrap_or(&EMPTY))
}

pub fn secret_data(inventory: &Inventory, name: &str) -> Option<Data> {
    let data = inventory.secret(name)?.data.iter().flatten();
    Some(
        data.map(|(key, value)| (key.clone(), String::from_utf8_lossy(&value.0).into_owned()))
            .collect(),
    )
}

fn all_from(source: &EnvFromSource, inventory: &Inventory) -> Vec<(String, Setting)> {
    let plain = source
        .config_map_ref
        .as_ref()
        .and_then(|from| config_map_data(inventory, &from.name).cloned());
    let secret = source
        .secret_ref
        .as_ref()
        .and_then(|from| secret_data(inventory, &from.name));
    let prefix = source.prefix.as_deref().unwrap_or_default();
    let is_secret = source.secret_ref.is_some();
    let setting = |(key, value)| (format!("{prefix}{key}"), Setting::whole(Some(value), is_secret));
    plain.or(secret).into_iter().flatten().map(setting).collect()
}

/// `None` for an optional reference to what is not there, which sets nothing.
fn one(variable: &EnvVar, earlier: &Settings, inventory: &Inventory) -> Option<Setting> {
    let Some(source) = &variable.value_from else {
        return Some(expand(variable.value.as_deref().unwrap_or_default(), earlier));
    };
    let (value, is_optional) = match (&source.config_map_key_ref, &source.secret_key_ref) {
        (Some(from), _) => {
            let value = config_map_data(inventory, &from.name).and_then(|data| data.get(&from.key).cloned());
            (value, from.optional == Some(true))
        }
        (_, Some(from)) => {
            let value = secret_data(inventory, &from.name).and_then(|mut data| data.remove(&from.key));
            (value, from.optional == Some(true) && inventory.secrets.is_some())
        }
        _ => (None, false),
    };
    let is_secret = source.secret_key_ref.is_some();
    (value.is_some() || !is_optional).then(|| Setting::whole(value, is_secret))
}

/// Those fields of the downward API whose values the template decides.
fn from_the_template(source: &EnvVarSource, workload: Workload<'_>, container: &Container) -> Option<String> {
    if let Some(field) = &source.resource_field_ref {
        let mut containers = workload.pod_spec()?.containers.iter();
        let named = containers.find(|it| Some(&it.name) == field.container_name.as_ref());
        return resource_amount(field, named.unwrap_or(container));
    }
    let path = &source.field_ref.as_ref()?.field_path;
    if path == "spec.serviceAccountName" {
        return workload.pod_spec()?.service_account_name.clone();
    }
    let (map, key) = path.strip_prefix("metadata.")?.strip_suffix("']")?.split_once("['")?;
    let metadata = json!(workload.template()?.metadata);
    Some(metadata[map][key].as_str().unwrap_or_default().to_owned())
}

/// A request that is not set reads as the limit, or else as zero. A limit that is not set reads as the node's size.
fn resource_amount(field: &ResourceFieldSelector, container: &Container) -> Option<String> {
    let ((list, resource), set) = (field.resource.split_once('.')?, json!(container.resources));
    let written = set[list][resource].as_str().or(set["limits"][resource].as_str());
    let amount = units::quantity(written.or((list == "requests").then_some("0"))?)?;
    let divisor = field.divisor.as_ref().and_then(|it| units::quantity(&it.0));
    Some(
        (amount / divisor.filter(|it| *it > 0.0).unwrap_or(1.0))
            .ceil()
            .to_string(),
    )
}

/// Fills in each `$(NAME)` that an earlier setting defines.
fn expand(written: &str, earlier: &Settings) -> Setting {
    let mut parts = written.split("$(");
    let mut text = parts.next().unwrap_or_default().to_owned();
    let (mut secret_part, mut is_known, mut lacks_source) = (None::<String>, true, false);
    for part in parts {
        match part
            .split_once(')')
            .and_then(|(name, rest)| Some((earlier.get(name)?, rest)))
        {
            Some((setting, rest)) => {
                is_known &= setting.value.is_some() && text.len() < MAX_VALUE_BYTES;
                text.extend(setting.value.as_deref().filter(|_| is_known));
                text += rest;
                lacks_source |= setting.lacks_source;
                if let Some(secret) = &setting.secret_part {
                    let so_far = secret_part.get_or_insert_default();
                    so_far.extend((so_far.len() < MAX_VALUE_BYTES).then_some(&**secret));
                }
            }
            None => text += &format!("$({part}"),
        }
    }
    Setting {
        value: is_known.then_some(text),
        lacks_source,
        secret_part,
    }
}

/// Whether programs commonly read the value as "do without".
pub fn is_off(value: &str) -> bool {
    let value = value.trim().to_lowercase();
    let number = value.trim_end_matches(|c: char| c.is_alphabetic() || c == '%');
    ["", "false", "off", "no", "none", "disabled"].contains(&&*value) || number.parse() == Ok(0.0)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{episodes::grading::small_app::SmallApp, testing::object};

    fn settings(container: Value) -> Settings {
        let template = json!({"metadata": {"annotations": {"rate": "0"}}, "spec": {"serviceAccountName": "off"}});
        let app = SmallApp::new().patched("Deployment/api", json!({"spec": {"template": template}}));
        let inventory = app.inventory();
        of(
            Workload::named(&inventory.snapshot, "api").unwrap(),
            &object(container),
            &inventory,
        )
    }

    #[test]
    fn what_the_template_says_of_itself_is_known() {
        let field = |path| json!({"fieldRef": {"fieldPath": path}});
        let resource = |name, divisor| json!({"resourceFieldRef": {"containerName": "main", "resource": name, "divisor": divisor}});
        for (source, value) in [
            (field("metadata.annotations['rate']"), Some("0")),
            (field("metadata.labels['app']"), Some("api")),
            (field("metadata.labels['none']"), Some("")),
            (field("spec.serviceAccountName"), Some("off")),
            (field("status.podIP"), None),
            (resource("requests.cpu", "0"), Some("1")),
            (resource("requests.memory", "1Mi"), Some("128")),
            (resource("requests.ephemeral-storage", "1"), Some("0")),
            (resource("limits.cpu", "1"), None),
        ] {
            let found = settings(json!({"name": "main", "env": [{"name": "A", "valueFrom": source}]}));
            assert_eq!(
                (found["A"].value.as_deref(), found["A"].lacks_source),
                (value, false),
                "{source}"
            );
        }
    }

    #[test]
    fn each_way_to_set_a_variable_comes_to_its_value() {
        let key = |name: &str, optional: bool| json!({"name": "settings", "key": name, "optional": optional});
        let settings = settings(json!({"name": "main",
        "envFrom": [{"prefix": "ALL_", "configMapRef": {"name": "settings"}}],
        "env": [
            {"name": "TWICE", "value": "1"}, {"name": "TWICE"},
            {"name": "EXPANDED", "value": "$(TWICE)$(ALL_url)/$(UNKNOWN)"},
            {"name": "MISSING", "valueFrom": {"configMapKeyRef": key("none", false)}},
            {"name": "OPTIONAL", "valueFrom": {"configMapKeyRef": key("none", true)}},
            {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "auth", "key": "password"}}},
            {"name": "DSN", "value": "db:$(PASSWORD)"},
        ]}));
        let found = settings
            .iter()
            .map(|(name, it)| (&**name, it.value.as_deref(), it.secret_part.as_deref()));
        assert_eq!(
            Vec::from_iter(found),
            [
                ("ALL_url", Some("http://db"), None),
                ("DSN", Some("db:long-enough-8f3a1c"), Some("long-enough-8f3a1c")),
                ("EXPANDED", Some("http://db/$(UNKNOWN)"), None),
                ("MISSING", None, None),
                ("PASSWORD", Some("long-enough-8f3a1c"), Some("long-enough-8f3a1c")),
                ("TWICE", Some(""), None),
            ]
        );
    }

    #[test]
    fn variables_that_double_each_other_stay_small() {
        let doubled =
            |index: usize| json!({"name": format!("V{}", index + 1), "value": format!("$(V{index})$(V{index})")});
        let env: Vec<_> = (0..80).map(doubled).collect();
        let settings = settings(json!({"name": "main", "env": env}));
        assert_eq!(settings["V80"].value, None);
    }

    #[test]
    fn zero_is_off_in_any_spelling() {
        assert!(
            ["", " ", "0", "00", "+0", "0.0", "0ms", "0Mi", "OFF", "false"]
                .into_iter()
                .all(is_off)
        );
        assert!(!["1", "0.5", "10ms", "info", "0.0.0.0", "on"].into_iter().any(is_off));
    }
}

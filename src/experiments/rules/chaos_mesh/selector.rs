//! Chaos Mesh's `selector`, `mode` and `value`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::core::Selector;
use serde_json::{Value, json};

use super::Fields;
use crate::util::input::Invalid;

pub struct Pods {
    pub namespace: Option<String>,
    pub target: Value,
    count: Option<u32>,
    percent: Option<u32>,
}

impl Pods {
    pub fn are_all(&self) -> bool {
        self.percent == Some(100)
    }

    pub fn fault(&self, fault_type: &str, mut parameters: Value) -> Value {
        parameters["type"] = json!(fault_type);
        parameters["target"] = self.target.clone();
        (parameters["count"], parameters["percent"]) = (json!(self.count), json!(self.percent));
        parameters
    }
}

pub fn read(spec: &mut Fields, own_namespace: &str) -> Result<Pods, Invalid> {
    let (count, percent) = match spec.need::<String>("mode")?.as_str() {
        "one" => (Some(1), None),
        "all" => (None, Some(100)),
        "fixed" => (Some(number(spec)?), None),
        "fixed-percent" => (None, Some(number(spec)?)),
        other => {
            return Err(spec.invalid(
                "mode",
                format!("breakfix cannot honour {other:?}, only one, all, fixed or fixed-percent"),
            ));
        }
    };
    spec.allow("value", &[""])?;
    let mut selector = spec
        .object("selector")?
        .ok_or_else(|| spec.invalid("selector", "this field is required"))?;
    let mut namespace = only(&mut selector, "namespaces")?;
    let mut target = json!({"kind": "Pod", "node": only(&mut selector, "nodes")?});
    let labels = LabelSelector {
        match_labels: selector.take("labelSelectors")?,
        match_expressions: selector.take::<Vec<LabelSelectorRequirement>>("expressionSelectors")?,
    };
    let labels = Selector::try_from(labels).map_err(|error| selector.invalid("expressionSelectors", error))?;
    if let Some(pods) = selector.take::<BTreeMap<String, Vec<String>>>("pods")? {
        let mut all = pods
            .iter()
            .flat_map(|(namespace, names)| names.iter().map(move |name| (namespace, name)));
        let (Some((own, name)), None, true) = (all.next(), all.next(), labels.selects_all()) else {
            return Err(selector.invalid("pods", "breakfix can honour one pod by name, without labels"));
        };
        (namespace, target["name"]) = (Some(own.clone()), json!(name));
    } else if !labels.selects_all() {
        target["selector"] = json!(labels.to_string());
    } else if target["node"].is_null() {
        return Err(selector.invalid("labelSelectors", "give some: breakfix never selects a whole namespace"));
    }
    if only(&mut selector, "podPhaseSelectors")?.is_some_and(|phase| phase != "Running") {
        return Err(selector.invalid("podPhaseSelectors", "breakfix hits only Running pods"));
    }
    selector.finish()?;
    Ok(Pods {
        namespace: namespace.filter(|name| name != own_namespace),
        target,
        count,
        percent,
    })
}

fn number(spec: &mut Fields) -> Result<u32, Invalid> {
    spec.need::<String>("value")?
        .parse()
        .map_err(|_| spec.invalid("value", "expected a whole number"))
}

fn only(selector: &mut Fields, field: &str) -> Result<Option<String>, Invalid> {
    let mut all: Vec<String> = selector.take(field)?.unwrap_or_default();
    if all.len() > 1 {
        return Err(selector.invalid(field, "breakfix can honour only one"));
    }
    Ok(all.pop())
}

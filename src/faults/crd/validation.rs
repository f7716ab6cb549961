//! Which targets and parameters go with which type: as CEL for the API server, and as a check that needs no cluster.

use clap::ValueEnum;
use schemars::Schema;
use serde_json::{Value, json};

use super::{
    Dns, FaultSpec, FaultType, Http, Latency, Loss, MAX_CORES, MAX_PORTS, MAX_RATE, MAX_VICTIMS, MemoryStress,
    TargetKind,
};
use crate::{
    checks::types::Assertion,
    faults::descriptor::{FaultKind, Parameter, Targets},
    util::input::{Invalid, each},
};

/// Some of the types.
pub struct Types(Vec<FaultType>);

impl Types {
    pub fn that(test: impl Fn(&FaultKind) -> bool) -> Self {
        Self(FaultType::ALL.iter().copied().filter(|it| test(it.kind())).collect())
    }

    /// Those that take its field, whether or not they need it.
    pub fn taking(parameter: Parameter) -> Self {
        Self::that(|kind| kind.parameters.iter().any(|own| own.field() == parameter.field()))
    }

    /// The CEL expression for whether `spec` has one of these types.
    pub fn cel(&self, spec: &str) -> String {
        match &self.0[..] {
            [only] => format!("{spec}.type == '{only}'"),
            _ => format!("{spec}.type in {}", self.cel_list()),
        }
    }

    pub fn cel_list(&self) -> String {
        format!(
            "[{}]",
            Vec::from_iter(self.0.iter().map(|name| format!("'{name}'"))).join(", ")
        )
    }

    pub fn names(&self) -> String {
        Vec::from_iter(self.0.iter().map(FaultType::to_string)).join(", ")
    }
}

impl Targets {
    pub fn kinds(self) -> &'static [TargetKind] {
        use TargetKind::{ConfigMap, DaemonSet, Deployment, Job, Node, Pod, Service, StatefulSet};
        match self {
            Self::Pods => &[Deployment, StatefulSet, DaemonSet, Job, Pod],
            Self::Workload => &[Deployment, StatefulSet],
            Self::Service => &[Service],
            Self::Node => &[Node],
            Self::Object => &[Deployment, StatefulSet, Service, ConfigMap],
        }
    }

    pub fn kind_names(self) -> String {
        Vec::from_iter(self.kinds().iter().map(|target| target.kind().name)).join(", ")
    }
}

impl FaultSpec {
    pub fn check_against_its_type(&self) -> Result<(), Invalid> {
        let (name, kind) = (self.r#type, self.r#type.kind());
        if !kind.targets.kinds().contains(&self.target.kind) {
            let why = format!("type {name} targets only: {}", kind.targets.kind_names());
            return Err(Invalid::new("target.kind", why));
        }
        let fields = json!(self);
        for &parameter in Parameter::value_variants() {
            let field = parameter.field();
            match (kind.parameters.contains(&parameter), fields.get(field).is_some()) {
                (true, false) if parameter.is_required() => {
                    return Err(Invalid::new(field, format!("type {name} needs this")));
                }
                (false, true) if !Types::taking(parameter).0.contains(&name) => {
                    let why = format!("this is only for: {}", Types::taking(parameter).names());
                    return Err(Invalid::new(field, why));
                }
                _ => {}
            }
        }
        self.check_values()?;
        self.check_parameters()
    }

    fn check_parameters(&self) -> Result<(), Invalid> {
        self.latency.iter().try_for_each(Latency::check)?;
        self.loss.iter().try_for_each(Loss::check)?;
        self.dns.iter().try_for_each(Dns::check)?;
        self.http.iter().try_for_each(Http::check)?;
        self.memory_stress.iter().try_for_each(MemoryStress::check)?;
        (self.disk.iter()).try_for_each(|disk| disk.check(self.r#type == FaultType::DiskFill))?;
        if self.ports.len() > MAX_PORTS || self.ports.contains(&0) {
            return Err(Invalid::new(
                "ports",
                format!("give at most {MAX_PORTS}, each from 1 to 65535"),
            ));
        }
        if self.target.kind == TargetKind::Node && !self.checks.is_empty() {
            return Err(Invalid::new(
                "checks",
                "a node has no namespace to measure in. Use abortWhen with a namespace, or an Experiment",
            ));
        }
        each("checks", &self.checks, Assertion::check_outside_a_scenario)?;
        each("abortWhen", &self.abort_when, |condition| {
            condition.bounded().check_outside_a_scenario()
        })
        .map(drop)
    }

    /// The CRD's other rules, for a scenario's faults, which the API server sees only once the app is deployed.
    fn check_values(&self) -> Result<(), Invalid> {
        let rate = self.load.as_ref().map(|load| load.requests_per_second);
        for (field, value, most) in [
            ("count", self.count, MAX_VICTIMS as i32),
            ("percent", self.percent, 100),
            ("cores", self.cores, MAX_CORES),
            ("load.requestsPerSecond", rate, MAX_RATE),
        ] {
            if value.is_some_and(|value| !(1..=most).contains(&value)) {
                return Err(Invalid::new(field, format!("must be from 1 to {most}")));
            }
        }
        let is_placed = self.target.node.is_some() || self.target.zone.is_some();
        let picks_pods = self.count.is_some() || self.percent.is_some() || self.seed.is_some();
        let is_amount = |text: &str| {
            let number = ["Ki", "Mi", "Gi", "k", "M", "G"]
                .iter()
                .find_map(|unit| text.strip_suffix(unit));
            number.is_some_and(|digits| !digits.starts_with(['0', '+']) && digits.parse::<u64>().is_ok())
        };
        let (field, why) = if picks_pods && self.r#type.kind().targets != Targets::Pods {
            ("type", "count, percent and seed are for the types that hit pods")
        } else if is_placed && self.r#type.kind().targets != Targets::Pods {
            ("target", "node and zone are for the types that hit pods")
        } else if self.count.is_some() && self.percent.is_some() {
            ("percent", "give count or percent, not both")
        } else if self.target.selector.is_some()
            && (self.target.kind != TargetKind::Pod || !self.target.name.is_empty())
        {
            ("target.selector", "give a name or, with kind Pod, a selector")
        } else if self.peer.iter().any(|peer| !Targets::Pods.kinds().contains(&peer.kind)) {
            ("peer", "a peer is a workload or pods")
        } else if self.memory.as_deref().is_some_and(|text| !is_amount(text)) {
            ("memory", "expected a whole number and a unit, such as 8Mi")
        } else {
            return Ok(());
        };
        Err(Invalid::new(field, why))
    }
}

pub fn add_rules(schema: &mut Schema) {
    let of_parameters = Parameter::value_variants().iter().copied().filter_map(parameter_rule);
    let rules = target_rules().into_iter().chain(of_parameters);
    schema.insert("x-kubernetes-validations".to_owned(), rules.collect());
}

fn rule(expression: String, message: String, field: &str) -> Value {
    json!({"rule": expression, "message": message, "fieldPath": format!(".{field}")})
}

/// `Targets::Object` needs no rule: it may target whatever these leave over.
fn target_rules() -> Vec<Value> {
    let aimed_at = |targets| Types::that(|kind| kind.targets == targets);
    let (node, pods, workload) = (
        aimed_at(Targets::Node),
        aimed_at(Targets::Pods),
        aimed_at(Targets::Workload),
    );
    let mut rules = vec![
        rule(
            format!("({}) == (self.target.kind == 'Node')", node.cel("self")),
            format!("a Node is the target of {}, and of no other type", node.names()),
            "target",
        ),
        rule(
            format!(
                "{} ? self.target.kind in ['Deployment', 'StatefulSet', 'DaemonSet', 'Job', 'Pod'] : \
                 !(self.target.kind in ['DaemonSet', 'Job', 'Pod'])",
                pods.cel("self")
            ),
            format!(
                "{} target a workload or pods, and no other type targets pods, a DaemonSet or a Job",
                pods.names()
            ),
            "target",
        ),
        rule(
            format!(
                "!({}) || self.target.kind in ['Deployment', 'StatefulSet']",
                workload.cel("self")
            ),
            format!("{} target a Deployment or a StatefulSet", workload.names()),
            "target",
        ),
        rule(
            format!(
                "{} || !has(self.count) && !has(self.percent) && !has(self.seed)",
                pods.cel("self")
            ),
            "count, percent and seed are for the types that hit pods".to_owned(),
            "type",
        ),
        rule(
            format!(
                "{} || !has(self.target.node) && !has(self.target.zone)",
                pods.cel("self")
            ),
            "node and zone are for the types that hit pods".to_owned(),
            "target",
        ),
    ];
    // The rule for `load` already holds the kinds that take one to a Service.
    let service = Types::that(|kind| kind.targets == Targets::Service && !kind.parameters.contains(&Parameter::Load));
    if !service.0.is_empty() {
        rules.push(rule(
            format!("!({}) || self.target.kind == 'Service'", service.cel("self")),
            format!("the target of {} is a Service", service.names()),
            "target",
        ));
    }
    rules
}

fn parameter_rule(parameter: Parameter) -> Option<Value> {
    let (field, types) = (parameter.field(), Types::taking(parameter));
    let (is_taken, names) = (types.cel("self"), types.names());
    let (expression, message) = match parameter {
        // Stored Faults may have a patch that their type ignores.
        Parameter::Patch => return None,
        Parameter::Load => (
            format!("{is_taken} ? has(self.load) && self.target.kind == 'Service' : !has(self.load)"),
            format!("{names} needs spec.load and a Service as its target, and no other type takes a load"),
        ),
        Parameter::Interval => (
            format!("!has(self.interval) || {is_taken} && duration(self.interval) >= duration('1s')"),
            format!("an interval is 1s or more, and only for: {names}"),
        ),
        Parameter::Peer => {
            let needing = Types::that(|kind| kind.parameters.contains(&parameter));
            (
                format!("!({}) || has(self.peer)", needing.cel("self")),
                format!("{} needs this", needing.names()),
            )
        }
        Parameter::Disk => (
            format!(
                "has(self.disk) ? {is_taken} && has(self.disk.percent) == (self.type == 'disk-fill') && \
                 has(self.disk.percent) != (has(self.disk.iops) || has(self.disk.rate)) : !({is_taken})"
            ),
            "disk-fill needs a disk with percent, slow-disk one with iops or rate, and no other type takes it"
                .to_owned(),
        ),
        _ if parameter.is_required() => (
            format!("({is_taken}) == has(self.{field})"),
            format!("{names} needs this, and no other type takes it"),
        ),
        _ => (
            format!("!has(self.{field}) || {is_taken}"),
            format!("this is only for: {names}"),
        ),
    };
    Some(rule(expression, message, field))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    #[test]
    fn a_spec_is_held_to_the_description_of_its_type() {
        let peer = json!({"kind": "Deployment", "name": "db"});
        for (name, target, mut spec, wrong) in [
            ("oom-kill", "Pod", json!({"container": "main"}), None),
            ("partition", "Deployment", json!({"peer": peer}), None),
            ("partition", "Deployment", json!({}), Some("peer")),
            (
                "pod-kill",
                "Deployment",
                json!({"container": "main"}),
                Some("container"),
            ),
            ("bad-image", "Pod", json!({}), Some("target.kind")),
            ("bad-image", "Deployment", json!({"patch": {}}), Some("patch")),
            ("patch", "Node", json!({"patch": {}}), Some("target.kind")),
            ("overload", "Service", json!({}), Some("load")),
            (
                "overload",
                "Service",
                json!({"load": {"requestsPerSecond": 500}}),
                Some("load.requestsPerSecond"),
            ),
            ("bad-image", "Deployment", json!({"count": 2}), Some("type")),
            (
                "oom-kill",
                "Deployment",
                json!({"count": 2, "percent": 5}),
                Some("percent"),
            ),
            (
                "partition",
                "Pod",
                json!({"peer": {"kind": "Service", "name": "db"}}),
                Some("peer"),
            ),
            ("memory-limit", "Deployment", json!({"memory": "8MB"}), Some("memory")),
            ("memory-limit", "Deployment", json!({"memory": "10Mi"}), None),
        ] {
            spec["type"] = name.into();
            spec["target"] = json!({"kind": target, "name": "web"});
            let found = object::<FaultSpec>(spec.clone()).check_against_its_type().err();
            assert_eq!(found.map(|invalid| invalid.field).as_deref(), wrong, "{spec}");
        }
    }

    #[test]
    fn every_parameter_is_a_field_of_the_spec_that_some_type_takes() {
        let schema = json!(schemars::schema_for!(FaultSpec));
        for &parameter in Parameter::value_variants() {
            assert!(schema["properties"].get(parameter.field()).is_some(), "{parameter:?}");
            assert!(!Types::taking(parameter).0.is_empty(), "{parameter:?}");
        }
    }
}

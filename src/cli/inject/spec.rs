//! A Fault's spec, from the command line.

use clap::Args;
use serde_json::{Value, json};

use super::parameters::ParameterArgs;
use crate::{
    faults::{
        crd::{FaultSpec, FaultType, MAX_VICTIMS, TargetKind, validation::Types},
        descriptor::Parameter,
    },
    objects::kinds::{self, Kind},
    util::{
        input::{self, Invalid},
        units::HumanDuration,
    },
};

#[derive(Args)]
pub struct SpecArgs {
    #[arg(value_name = "KIND")]
    fault_type: FaultType,
    /// As deployment/web, statefulset/db, daemonset/agent, job/load, pod/x, node/n, service/web or configmap/settings
    #[arg(value_parser = named, required_unless_present_any = ["selector", "node", "zone"])]
    target: Option<Value>,
    /// Pods by their labels, in place of TARGET
    #[arg(short = 'l', long, conflicts_with = "target")]
    selector: Option<String>,
    /// Only the pods on this node
    #[arg(long, value_parser = super::super::name)]
    node: Option<String>,
    /// Only the pods in this zone
    #[arg(long)]
    zone: Option<String>,
    /// How long the fault lasts, 2h at most
    #[arg(long = "for", value_name = "DURATION", default_value = "5m")]
    duration: HumanDuration,
    /// How many pods to hit [default: 1]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=MAX_VICTIMS as i64))]
    count: Option<u8>,
    /// The share of the pods to hit
    #[arg(long, conflicts_with = "count", value_parser = clap::value_parser!(u8).range(1..=100))]
    percent: Option<u8>,
    /// Picks the pods [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    seed: Option<i64>,
    #[arg(help = help(Parameter::Container, "the container [default: the one that kubectl would pick]"))]
    #[arg(short, long)]
    container: Option<String>,
    #[arg(help = help(Parameter::Peer, "the other side, as deployment/db"))]
    #[arg(long, value_name = "TARGET", value_parser = named)]
    peer: Option<Value>,
    #[arg(help = help(Parameter::Peer, "the other side, by its labels"))]
    #[arg(long, value_name = "SELECTOR", conflicts_with = "peer")]
    peer_selector: Option<String>,
    #[arg(help = help(Parameter::Cores, "how many threads spin [default: 1]"))]
    #[arg(long)]
    cores: Option<u8>,
    #[arg(help = help(Parameter::Memory, "the limit [default: 8Mi]"))]
    #[arg(long, value_name = "QUANTITY")]
    memory: Option<String>,
    #[arg(help = help(Parameter::Interval, "how long a replacement lives; crash-loop waits only if this is given [default: 10s]"))]
    #[arg(long, value_name = "DURATION")]
    interval: Option<HumanDuration>,
    #[arg(help = help(Parameter::Patch, "a strategic merge patch, in JSON or YAML"))]
    #[arg(short, long, value_parser = one_object)]
    patch: Option<Value>,
    #[command(flatten)]
    parameters: ParameterArgs,
    /// End early if too few requests to this Service are served; repeatable
    #[arg(long, value_name = "SERVICE[.NAMESPACE][:PORT][/PATH]", value_parser = http_condition)]
    abort_http: Vec<Value>,
    /// End early if too few of this workload's replicas are available; repeatable
    #[arg(long, value_name = "[NAMESPACE/]WORKLOAD")]
    abort_health: Vec<String>,
    /// The bound for both, from 0 to 1
    #[arg(long, value_name = "SHARE", default_value_t = 0.5)]
    abort_below: f64,
    /// Let a RemediationPolicy repair what the fault breaks, until the fault ends
    #[arg(long)]
    allow_repairs: bool,
    /// List the targets, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn named(text: &str) -> Result<Value, String> {
    let (kind, name) = text
        .split_once('/')
        .ok_or("write it as KIND/NAME, as in deployment/web")?;
    let kind = match kind.to_lowercase().trim_end_matches(".apps") {
        "daemonset" | "daemonsets" | "ds" => kinds::DAEMON_SET,
        _ => kind.parse::<Kind>().map_err(|refusal| refusal.0)?,
    };
    let known = TargetKind::ALL.into_iter().find(|known| known.kind() == kind);
    Ok(json!({"kind": known.ok_or(format!("no fault targets a {kind}"))?, "name": super::super::name(name)?}))
}

fn one_object(text: &str) -> Result<Value, String> {
    match input::documents(text.as_bytes())
        .map_err(|invalid| invalid.to_string())?
        .as_slice()
    {
        [object @ Value::Object(_)] => Ok(object.clone()),
        _ => Err("expected one object".to_owned()),
    }
}

fn http_condition(text: &str) -> Result<Value, String> {
    let (authority, path) = text.split_once('/').unwrap_or((text, ""));
    let (host, port) = authority.split_once(':').unwrap_or((authority, "80"));
    let port: u16 = port
        .parse()
        .map_err(|_| "expected a Service and its port, as in web:8080/healthz")?;
    let (service, namespace) = host
        .split_once('.')
        .map_or((host, None), |(service, rest)| (service, Some(rest)));
    Ok(json!({"http": {"service": service, "port": port, "path": format!("/{path}")}, "namespace": namespace}))
}

impl SpecArgs {
    /// What is left unchecked here, the API server checks by the CRD's rules.
    pub fn into_spec(self) -> Result<FaultSpec, Invalid> {
        let pods = |selector: String| json!({"kind": TargetKind::Pod, "selector": selector});
        let health = self.abort_health.iter().map(|text| match text.split_once('/') {
            Some((namespace, name)) => json!({"workload": name, "namespace": namespace}),
            None => json!({"workload": text}),
        });
        let mut conditions: Vec<Value> = self.abort_http.into_iter().chain(health).collect();
        conditions
            .iter_mut()
            .for_each(|condition| condition["below"] = self.abort_below.into());
        let mut target = self
            .target
            .or(self.selector.map(pods))
            .unwrap_or(json!({"kind": TargetKind::Pod}));
        (target["node"], target["zone"]) = (json!(self.node), json!(self.zone));
        let mut written = json!({
            "type": self.fault_type, "target": target, "duration": self.duration,
            "count": self.count, "percent": self.percent, "seed": self.seed, "container": self.container,
            "peer": self.peer.or(self.peer_selector.map(pods)), "cores": self.cores, "memory": self.memory,
            "interval": self.interval, "patch": self.patch, "abortWhen": conditions, "dryRun": self.dry_run,
            "allowRepairs": self.allow_repairs,
        });
        self.parameters.write(self.fault_type, &mut written)?;
        let spec: FaultSpec = input::decode(&written)?;
        spec.check_against_its_type().map_err(|invalid| {
            let argument = match invalid.field.as_str() {
                "target.kind" => "TARGET".to_owned(),
                "type" => "KIND".to_owned(),
                field => super::parameters::flag_of(field),
            };
            Invalid::new(&argument, invalid.message)
        })?;
        Ok(spec)
    }
}

pub fn help(parameter: Parameter, text: &str) -> String {
    format!("For {}: {text}", Types::taking(parameter).names())
}

#[cfg(test)]
mod tests {
    use clap::{Command, FromArgMatches};

    use super::*;

    fn spec(line: &str) -> Result<Value, String> {
        let command = SpecArgs::augment_args(Command::new("inject").no_binary_name(true));
        let matches = command
            .try_get_matches_from(line.split(' '))
            .map_err(|error| error.to_string())?;
        let spec = SpecArgs::from_arg_matches(&matches).unwrap().into_spec();
        spec.map(|spec| json!(spec)).map_err(|invalid| invalid.to_string())
    }

    #[test]
    fn a_command_line_becomes_the_spec_that_one_would_write() {
        let line = "partition sts/db --peer-selector app=web --for 90s --percent 50 --abort-http web.shop:8080/up?a=1 \
                    --abort-health web --abort-below 0.8";
        let http =
            json!({"http": {"service": "web", "port": 8080, "path": "/up?a=1"}, "namespace": "shop", "below": 0.8});
        let expected = json!({"type": "partition", "target": {"kind": "StatefulSet", "name": "db"}, "duration": "1m30s",
            "percent": 50, "peer": {"kind": "Pod", "selector": "app=web"}, "abortWhen": [http, {"workload": "web", "below": 0.8}]});
        assert_eq!(spec(line).unwrap(), expected);
    }

    #[test]
    fn a_slip_is_refused_before_any_cluster_is_asked() {
        for (line, words) in [
            ("oom-kil deploy/web", "oom-kill"),
            ("oom-kill web", "KIND/NAME"),
            ("oom-kill secret/web", "no fault targets a secret"),
            ("oom-kill deploy/web;id", "lower-case"),
            ("oom-kill deploy/web --percent 0", "1..=100"),
            ("oom-kill deploy/web --percent 101", "1..=100"),
            ("oom-kill deploy/web -l app", "cannot be used with"),
            ("oom-kill deploy/web --for 2", "not a duration"),
            ("oom-kill deploy/web --abort-http http://web", "web:8080/healthz"),
            ("patch deploy/web", "--patch"),
            ("overload svc/web", "--rate"),
            ("oom-kill deploy/web --cores 2", "only for: cpu-stress"),
            ("node-not-ready deploy/web", "TARGET"),
            ("patch deploy/web -p [1]", "one object"),
        ] {
            let refusal = spec(line).unwrap_err();
            assert!(refusal.contains(words), "{line}: {refusal}");
        }
    }
}

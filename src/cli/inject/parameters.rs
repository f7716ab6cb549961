//! The flags for a fault's nested parameters. Several types share a flag, and a type refuses one that it does not take.

use clap::Args;
use serde_json::{Value, json};

use super::spec::help;
use crate::{
    faults::{crd::FaultType, descriptor::Parameter},
    util::{
        input::Invalid,
        units::{Bytes, HumanDuration},
    },
};

#[derive(Args)]
pub struct ParameterArgs {
    /// For overload: requests a second. For bandwidth, slow-disk: bytes a second, as 100k
    #[arg(long)]
    rate: Option<Bytes>,
    /// For overload: the port [default: 80]. For http: the container's port
    #[arg(long)]
    port: Option<u16>,
    /// For overload: the path [default: /]. For http: only this path and those below it. For disk-fill, slow-disk: a path in the volume
    #[arg(long)]
    path: Option<String>,
    /// For latency, http: how long a packet or a request is held
    #[arg(long, value_name = "DURATION")]
    delay: Option<HumanDuration>,
    #[arg(help = help(Parameter::Latency, "how much the delay varies"))]
    #[arg(long, value_name = "DURATION")]
    jitter: Option<HumanDuration>,
    #[arg(help = help(Parameter::Loss, "the share of packets to drop"))]
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    loss: Option<f64>,
    #[arg(help = help(Parameter::Ports, "only packets from or to these ports"))]
    #[arg(long, value_delimiter = ',')]
    ports: Vec<u16>,
    #[arg(help = help(Parameter::IncludeProbes, "hit the kubelet's probes too"))]
    #[arg(long)]
    include_probes: bool,
    #[arg(help = help(Parameter::Dns, "names or patterns, as db,*.example.com"))]
    #[arg(long, value_delimiter = ',')]
    names: Vec<String>,
    #[arg(help = help(Parameter::Dns, "nxdomain, servfail, timeout or an address"))]
    #[arg(long)]
    answer: Option<String>,
    #[arg(help = help(Parameter::Http, "only this method"))]
    #[arg(long)]
    method: Option<String>,
    #[arg(help = help(Parameter::Http, "answer with this status"))]
    #[arg(long)]
    status: Option<u16>,
    #[arg(help = help(Parameter::Http, "reset the connection"))]
    #[arg(long)]
    abort: bool,
    #[arg(help = help(Parameter::Http, "the share of requests to hit [default: 100]"))]
    #[arg(long, value_name = "PERCENT")]
    requests: Option<u8>,
    /// For disk-fill: how full the volume gets. For memory-stress: the share of the limit to hold
    #[arg(long, value_name = "PERCENT")]
    fill: Option<u8>,
    /// For slow-disk: reads and writes a second
    #[arg(long)]
    iops: Option<u32>,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or("expected a number, as 30")
}

/// The type, its flag, the field that this sets, and whether it must be given.
const FLAGS: [(FaultType, &str, &str, bool); 22] = {
    use FaultType::*;
    [
        (Overload, "rate", "load.requestsPerSecond", true),
        (Overload, "port", "load.port", false),
        (Overload, "path", "load.path", false),
        (Latency, "delay", "latency.delay", true),
        (Latency, "jitter", "latency.jitter", false),
        (PacketLoss, "loss", "loss.percent", true),
        (Bandwidth, "rate", "bandwidth.rate", true),
        (Dns, "names", "dns.names", true),
        (Dns, "answer", "dns.answer", true),
        (Http, "port", "http.port", true),
        (Http, "path", "http.path", false),
        (Http, "method", "http.method", false),
        (Http, "requests", "http.percent", false),
        (Http, "status", "http.status", false),
        (Http, "delay", "http.delay", false),
        (Http, "abort", "http.abort", false),
        (DiskFill, "path", "disk.path", true),
        (DiskFill, "fill", "disk.percent", true),
        (SlowDisk, "path", "disk.path", true),
        (SlowDisk, "iops", "disk.iops", false),
        (SlowDisk, "rate", "disk.rate", false),
        (MemoryStress, "fill", "memoryStress.percent", true),
    ]
};

pub fn flag_of(field: &str) -> String {
    match FLAGS.iter().find(|(_, _, own, _)| *own == field) {
        Some((_, flag, ..)) => format!("--{flag}"),
        None if field == "includeProbes" => "--include-probes".to_owned(),
        None if ["http", "disk"].contains(&field) => field.to_owned(),
        None => format!("--{field}"),
    }
}

impl ParameterArgs {
    pub fn write(self, fault_type: FaultType, spec: &mut Value) -> Result<(), Invalid> {
        (spec["ports"], spec["includeProbes"]) = (json!(self.ports), json!(self.include_probes));
        let given = json!({
            "rate": self.rate.map(|rate| rate.0), "port": self.port, "path": self.path, "delay": self.delay,
            "jitter": self.jitter, "loss": self.loss, "names": Some(self.names).filter(|names| !names.is_empty()),
            "answer": self.answer, "method": self.method, "status": self.status, "abort": self.abort.then_some(true),
            "requests": self.requests, "fill": self.fill, "iops": self.iops,
        });
        let own = || FLAGS.iter().filter(|(taker, ..)| *taker == fault_type);
        for (flag, value) in given.as_object().into_iter().flatten() {
            let at_the_flag = |why: String| Err(Invalid::new(&format!("--{flag}"), why));
            match (own().find(|(_, name, ..)| name == flag), value) {
                (Some((.., true)), Value::Null) => return at_the_flag(format!("type {fault_type} needs this")),
                (_, Value::Null) => {}
                (Some((_, _, field, _)), value) => {
                    let (parameter, key) = field.split_once('.').unwrap_or_default();
                    spec[parameter][key] = value.clone();
                }
                (None, _) => {
                    let takers = FLAGS
                        .iter()
                        .filter(|(_, name, ..)| name == flag)
                        .map(|(taker, ..)| taker.to_string());
                    return at_the_flag(format!("this is only for: {}", Vec::from_iter(takers).join(", ")));
                }
            }
        }
        Ok(())
    }
}

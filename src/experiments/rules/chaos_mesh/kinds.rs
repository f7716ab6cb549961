//! Each of Chaos Mesh's kinds, as the specs of the faults that run side by side.

use serde_json::{Value, json};

use super::{
    Fields,
    selector::{self, Pods},
};
use crate::util::{input::Invalid, units};

type Faults = Result<Vec<Value>, Invalid>;

/// Longer than any fault, so that it kills once.
const ONCE: &str = "3h";

fn cannot(spec: &Fields, field: &str, value: &str) -> Invalid {
    spec.invalid(field, format!("breakfix cannot honour {value:?}"))
}

/// Without a name Chaos Mesh takes the first container, and breakfix the one that kubectl would.
fn container(spec: &mut Fields) -> Result<Option<String>, Invalid> {
    let mut names: Vec<String> = spec.take("containerNames")?.unwrap_or_default();
    if names.len() > 1 {
        return Err(spec.invalid("containerNames", "breakfix can honour only one"));
    }
    Ok(names.pop())
}

pub fn pod(spec: &mut Fields, pods: &Pods, notes: &mut Vec<String>) -> Faults {
    spec.allow("gracePeriod", &["0", "1"])?;
    Ok(vec![match spec.need::<String>("action")?.as_str() {
        "pod-kill" => pods.fault("pod-kill", json!({"interval": ONCE, "duration": "15s"})),
        "container-kill" => pods.fault(
            "crash-loop",
            json!({"container": container(spec)?, "interval": ONCE, "duration": "20s"}),
        ),
        "pod-failure" => {
            notes.push("pod-failure keeps the pod's main container killed, and leaves its image as it is".to_owned());
            pods.fault("crash-loop", json!({}))
        }
        other => return Err(cannot(spec, "action", other)),
    }])
}

pub fn network(spec: &mut Fields, pods: &Pods, own_namespace: &str) -> Faults {
    let action: String = spec.need("action")?;
    let direction = spec.take::<String>("direction")?.unwrap_or("to".to_owned());
    let mut other_side = None;
    if let Some(mut target) = spec.object("target")? {
        let others = selector::read(&mut target, own_namespace)?;
        if others.namespace != pods.namespace {
            return Err(target.invalid(
                "selector.namespaces",
                "breakfix can honour only the namespace of the pods themselves",
            ));
        }
        target.finish()?;
        other_side = Some(others);
    }
    let effects = match action.as_str() {
        "partition" if direction == "both" && other_side.is_some() => vec![("partition", json!({}))],
        "partition" => vec![("packet-loss", json!({"loss": {"percent": 100}}))],
        "delay" | "loss" | "bandwidth" | "netem" => shapes(spec, &action)?,
        other => return Err(cannot(spec, "action", other)),
    };
    // A fault hits what its victims send.
    let ways = match (direction.as_str(), &other_side) {
        ("to", others) => vec![(pods, others.as_ref())],
        ("both", Some(others)) if action == "partition" => vec![(pods, Some(others))],
        ("from", Some(others)) => vec![(others, Some(pods))],
        ("both", Some(others)) => vec![(pods, Some(others)), (others, Some(pods))],
        (other, _) => {
            return Err(spec.invalid(
                "direction",
                format!("breakfix cannot honour {other:?} without a target"),
            ));
        }
    };
    let mut faults = Vec::new();
    for (senders, receivers) in ways {
        if receivers.is_some_and(|receivers| !receivers.are_all()) {
            let field = if std::ptr::eq(senders, pods) {
                "target.mode"
            } else {
                "mode"
            };
            return Err(spec.invalid(field, "breakfix can honour only all, for the side that receives"));
        }
        for (fault_type, parameters) in &effects {
            let mut fault = senders.fault(fault_type, parameters.clone());
            fault["peer"] = json!(receivers.map(|receivers| &receivers.target));
            faults.push(fault);
        }
    }
    Ok(faults)
}

fn shapes(spec: &mut Fields, action: &str) -> Result<Vec<(&'static str, Value)>, Invalid> {
    let mut take = |field: &str| {
        if action == field || action == "netem" {
            spec.object(field)
        } else {
            Ok(None)
        }
    };
    let mut shapes = Vec::new();
    if let Some(mut delay) = take("delay")? {
        let jitter = delay.duration("jitter")?.filter(|jitter| !jitter.0.is_zero());
        // Without jitter there is nothing to correlate.
        match jitter {
            Some(_) => delay.allow("correlation", &["0"])?,
            None => drop(delay.take::<String>("correlation")?),
        }
        shapes.push((
            "latency",
            json!({"latency": {"delay": delay.duration("latency")?, "jitter": jitter}}),
        ));
        delay.finish()?;
    }
    if let Some(mut loss) = take("loss")? {
        let percent: f64 = loss
            .need::<String>("loss")?
            .parse()
            .map_err(|_| loss.invalid("loss", "expected a number"))?;
        loss.allow("correlation", &["0"])?;
        shapes.push(("packet-loss", json!({"loss": {"percent": percent}})));
        loss.finish()?;
    }
    if let Some(mut bandwidth) = take("bandwidth")? {
        let rate = bytes_a_second(&bandwidth.need::<String>("rate")?);
        let rate =
            rate.ok_or_else(|| bandwidth.invalid("rate", "expected a number and a unit, as in 1mbps or 8mbit"))?;
        let (limit, burst) = (bandwidth.take::<u64>("limit")?, bandwidth.take::<u64>("buffer")?);
        shapes.push((
            "bandwidth",
            json!({"bandwidth": {"rate": rate, "limit": limit, "burst": burst}}),
        ));
        bandwidth.finish()?;
    }
    Ok(shapes)
}

/// The units of `tc`, in which `bps` is bytes.
fn bytes_a_second(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let (amount, bytes) = (text.strip_suffix("bps").map(|amount| (amount, 1.0)))
        .or(text.strip_suffix("bit").map(|amount| (amount, 0.125)))?;
    let prefixes = [("k", 1e3), ("m", 1e6), ("g", 1e9), ("", 1.0)];
    prefixes.iter().find_map(|(prefix, factor)| {
        Some((amount.strip_suffix(prefix)?.trim().parse::<f64>().ok()? * factor * bytes) as u64)
    })
}

pub fn stress(spec: &mut Fields, pods: &Pods) -> Faults {
    let container = container(spec)?;
    let mut stressors = spec
        .object("stressors")?
        .ok_or_else(|| spec.invalid("stressors", "this field is required"))?;
    let mut faults = Vec::new();
    if let Some(mut cpu) = stressors.object("cpu")? {
        cpu.allow("load", &["100"])?;
        faults.push(pods.fault(
            "cpu-stress",
            json!({"container": container, "cores": cpu.need::<u32>("workers")?}),
        ));
        cpu.finish()?;
    }
    if let Some(mut memory) = stressors.object("memory")? {
        // The size is that of all the workers together.
        memory.take::<u32>("workers")?;
        let size: String = memory.need("size")?;
        let amount = match size.strip_suffix('%') {
            Some(percent) => percent.parse::<u8>().ok().map(|percent| json!({"percent": percent})),
            None => units::quantity(
                &size
                    .replace(' ', "")
                    .trim_end_matches('B')
                    .replace("K", "k")
                    .replace("ki", "Ki"),
            )
            .map(|bytes| json!({"size": bytes as u64})),
        };
        let amount = amount.ok_or_else(|| memory.invalid("size", "expected a size, as in 256MB or 50%"))?;
        faults.push(pods.fault("memory-stress", json!({"container": container, "memoryStress": amount})));
        memory.finish()?;
    }
    stressors.finish().map(|()| faults)
}

pub fn dns(spec: &mut Fields, pods: &Pods) -> Faults {
    match spec.need::<String>("action")?.as_str() {
        "error" => {}
        other => return Err(cannot(spec, "action", other)),
    }
    let names = spec
        .take::<Vec<String>>("patterns")?
        .filter(|names| !names.is_empty())
        .unwrap_or(vec!["*".to_owned()]);
    Ok(vec![
        pods.fault("dns", json!({"dns": {"names": names, "answer": "servfail"}})),
    ])
}

pub fn http(spec: &mut Fields, pods: &Pods, notes: &mut Vec<String>) -> Faults {
    let mut status = None;
    if let Some(mut replace) = spec.object("replace")? {
        status = replace.take::<u16>("code")?;
        replace.finish()?;
    }
    if status.is_some() {
        notes.push("a request that gets replace.code is answered with no body, and does not reach the app".to_owned());
    }
    spec.allow(
        "target",
        if status.is_some() {
            &["Request", "Response"]
        } else {
            &["Request"]
        },
    )?;
    let path = spec.take::<String>("path")?;
    let http = json!({"port": spec.need::<u16>("port")?, "exactPath": path.is_some(), "path": path, "status": status,
        "method": spec.take::<String>("method")?, "delay": spec.duration("delay")?, "abort": spec.take::<bool>("abort")?});
    Ok(vec![pods.fault("http", json!({"http": http}))])
}

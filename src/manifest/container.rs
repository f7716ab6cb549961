//! The main container.

use serde_json::{Value, json};

use super::{
    App, Server,
    server::{Env, Probe},
};
use crate::{input::Invalid, units};

pub fn main_container(server: &Server, app: &App<'_>) -> Result<Value, Invalid> {
    let container = &server.main_container;
    let built_in = [("APP_NAME", app.name), ("ENVIRONMENT", app.environment), ("INSTANCE", &app.instance())]
        .map(|(name, value)| json!({"name": name, "value": value}));
    let built_in = built_in.into_iter().filter(|_| container.use_built_in_env);
    let env: Vec<Value> = built_in.chain(container.env.iter().map(|(name, env)| variable(name, env))).collect();
    let mounts: Vec<Value> =
        server.volume_claims.iter().map(|claim| json!({"name": claim.name, "mountPath": claim.path})).collect();
    let resources = server.scheduling_strategy.resource.as_ref().map(resources).transpose();
    Ok(json!({
        "name": container.name.as_deref().unwrap_or("main"),
        "image": server.image,
        "command": container.command,
        "args": container.args,
        "env": env,
        "ports": container.ports,
        "resources": resources.map_err(|message| Invalid::new("schedulingStrategy.resource", message))?,
        "livenessProbe": container.liveness_probe.as_ref().map(probe),
        "readinessProbe": container.readiness_probe.as_ref().map(probe),
        "volumeMounts": mounts,
    }))
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn variable(name: &str, env: &Env) -> Value {
    json!({"name": name, "value": env.value.as_ref().map(text), "valueFrom": env.value_from})
}

fn probe(probe: &Probe) -> Value {
    json!({
        "httpGet": {"path": probe.handler.path, "port": probe.handler.port},
        "initialDelaySeconds": probe.initial_delay_seconds,
        "timeoutSeconds": probe.timeout_seconds,
        "periodSeconds": probe.period_seconds,
        "failureThreshold": probe.failure_threshold,
    })
}

/// A single amount is both the request and the limit.
fn resources(written: &Value) -> Result<Value, String> {
    let clauses: Vec<String> = match written {
        Value::Object(amounts) => amounts.iter().map(|(name, amount)| format!("{name}={}", text(amount))).collect(),
        other => text(other).split(',').map(str::to_owned).collect(),
    };
    let mut resources = json!({});
    for clause in &clauses {
        let parts: Vec<&str> = clause.split(['=', '<']).map(str::trim).collect();
        let (name, request, limit) = match parts[..] {
            [name, amount] if clause.contains('=') => (name, amount, amount),
            [request, name, limit] if !clause.contains('=') => (name, request, limit),
            _ => return Err(format!("{clause:?} is neither `cpu=1` nor `1<cpu<2`")),
        };
        let name = match name {
            "cpu" | "memory" => name,
            "disk" => "ephemeral-storage",
            wrong => return Err(crate::input::unknown("resource", wrong, &["cpu", "memory", "disk"])),
        };
        let value = |amount: &str| units::quantity(amount).ok_or_else(|| format!("{amount:?} is not a quantity"));
        if value(request)? > value(limit)? {
            return Err(format!("the {name} request {request} is above its limit {limit}"));
        }
        resources["requests"][name] = request.into();
        resources["limits"][name] = limit.into();
    }
    Ok(resources)
}

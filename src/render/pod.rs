//! The pod's spec: its containers and volumes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    App, Server, env, resources,
    server::{Container, Handler, Probe},
    without_unset,
};
use crate::util::input::{self, Invalid, each};

pub fn spec(server: &Server, app: &App<'_>) -> Result<Value, Invalid> {
    let main_name = server.main_container.name.as_deref().unwrap_or("main");
    let others = server
        .sidecar_containers
        .iter()
        .chain(&server.init_containers)
        .filter_map(|container| container.name.as_deref());
    let names: Vec<&str> = others.chain([main_name]).collect();
    if names.iter().collect::<BTreeSet<_>>().len() < names.len() {
        return Err(Invalid::new(
            "",
            format!("two containers share a name: {}", names.join(", ")),
        ));
    }
    let volumes = each("volumes", &server.volumes, |volume| {
        let mounted_in = volume.mounts.iter().filter_map(|mount| mount.container.as_deref());
        if let Some(wrong) = mounted_in
            .filter(|name| *name != "*")
            .find(|name| !names.contains(name))
        {
            return Err(Invalid::new("mounts", input::unknown("container", wrong, &names)));
        }
        let mut source = without_unset(json!(volume.volume_source));
        if source.as_object().is_none_or(|kinds| kinds.len() != 1) {
            return Err(Invalid::new(
                "volumeSource",
                "give one of emptyDir, secret, configMap, hostPath, downwardAPI and csi",
            ));
        }
        source["name"] = super::label_name("name", &volume.name)?.into();
        Ok(source)
    })?;

    let mut main = container(server, app, &server.main_container, Some(main_name))
        .map_err(|invalid| invalid.within("mainContainer"))?;
    if let (Value::Null, Some(written)) = (&main["resources"], &server.scheduling_strategy.resource) {
        main["resources"] = resources::read(written).map_err(|why| Invalid::new("schedulingStrategy.resource", why))?;
    }
    if let Some(mounts) = main["volumeMounts"].as_array_mut() {
        mounts.extend(
            server
                .volume_claims
                .iter()
                .map(|claim| json!({"name": claim.name, "mountPath": claim.path})),
        );
    }
    let sidecars = each("sidecarContainers", &server.sidecar_containers, |sidecar| {
        container(server, app, sidecar, None)
    })?;
    let init = each("initContainers", &server.init_containers, |init| {
        let is_watched = [&init.liveness_probe, &init.readiness_probe, &init.startup_probe]
            .iter()
            .any(|probe| probe.is_some());
        if is_watched || init.lifecycle.is_some() {
            return Err(Invalid::new("", "an init container takes no probes and no lifecycle"));
        }
        container(server, app, init, None)
    })?;
    let containers = [vec![main], sidecars].concat();
    Ok(json!({"containers": containers, "initContainers": init, "volumes": volumes, "affinity": server.affinity}))
}

fn container(
    server: &Server,
    app: &App<'_>,
    written: &Container,
    default_name: Option<&str>,
) -> Result<Value, Invalid> {
    let name = written
        .name
        .as_deref()
        .or(default_name)
        .ok_or_else(|| Invalid::new("name", "this field is required"))?;
    let image = written.image.as_ref().unwrap_or(&server.image);
    if image.trim().is_empty() {
        return Err(Invalid::new("image", "must not be empty"));
    }
    let mounts = server
        .volumes
        .iter()
        .flat_map(|volume| volume.mounts.iter().map(move |mount| (volume, mount)));
    let mounts: Vec<Value> = mounts
        .filter(|(_, mount)| mount.container.as_deref().is_none_or(|wanted| wanted == "*" || wanted == name))
        .map(|(volume, mount)| {
            json!({"name": volume.name, "mountPath": mount.path, "subPath": mount.sub_path, "readOnly": mount.read_only.then_some(true)})
        })
        .collect();
    let env_from = each("envFrom", &written.env_from, |source| {
        match (&source.config_map_ref, &source.secret_ref) {
            (Some(name), None) => Ok(json!({"configMapRef": {"name": name}})),
            (None, Some(name)) => Ok(json!({"secretRef": {"name": name}})),
            _ => Err(Invalid::new("", "give one of configMapRef and secretRef")),
        }
    })?;
    let watch = |field: &str, written: &Option<Probe>| {
        written
            .as_ref()
            .map(probe)
            .transpose()
            .map_err(|invalid| invalid.within(field))
    };
    let hook = |field: &str, written: &Option<Handler>| {
        written
            .as_ref()
            .map(handler)
            .transpose()
            .map_err(|why| Invalid::new(field, why))
    };
    let lifecycle = written.lifecycle.as_ref().map(|hooks| -> Result<Value, Invalid> {
        Ok(json!({"postStart": hook("lifecycle.postStart", &hooks.post_start)?, "preStop": hook("lifecycle.preStop", &hooks.pre_stop)?}))
    });
    Ok(json!({
        "name": super::label_name("name", name)?,
        "image": image,
        "imagePullPolicy": written.image_pull_policy,
        "command": written.command,
        "args": written.args,
        "workingDir": written.working_dir,
        "env": env::render(written, app)?,
        "envFrom": env_from,
        "ports": written.ports,
        "resources": written.resource.as_ref().map(resources::read).transpose().map_err(|why| Invalid::new("resource", why))?,
        "livenessProbe": watch("livenessProbe", &written.liveness_probe)?,
        "readinessProbe": watch("readinessProbe", &written.readiness_probe)?,
        "startupProbe": watch("startupProbe", &written.startup_probe)?,
        "lifecycle": lifecycle.transpose()?,
        "securityContext": written.security_context,
        "volumeMounts": mounts,
    }))
}

fn handler(written: &Handler) -> Result<Value, &'static str> {
    match written {
        Handler {
            command: Some(command),
            path: None,
            port: None,
            scheme: None,
            tcp_socket: None,
        } if !command.is_empty() => Ok(json!({"exec": {"command": command}})),
        Handler {
            command: None,
            path: Some(path),
            port: Some(port @ 1..),
            scheme,
            tcp_socket: None,
        } => Ok(json!({"httpGet": {"path": path, "port": port, "scheme": scheme}})),
        Handler {
            command: None,
            path: None,
            port: None,
            scheme: None,
            tcp_socket: Some(port @ 1..),
        } => Ok(json!({"tcpSocket": {"port": port}})),
        _ => Err("give a command, or a path and a port, or a tcpSocket"),
    }
}

fn probe(written: &Probe) -> Result<Value, Invalid> {
    let mut probe = handler(&written.handler).map_err(|why| Invalid::new("handler", why))?;
    probe["initialDelaySeconds"] = json!(written.initial_delay_seconds);
    probe["timeoutSeconds"] = json!(written.timeout_seconds);
    probe["periodSeconds"] = json!(written.period_seconds);
    probe["successThreshold"] = json!(written.success_threshold);
    probe["failureThreshold"] = json!(written.failure_threshold);
    Ok(probe)
}

//! A scenario's app: what an episode deploys, or the existing namespace that it plays in.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{include, library, merge::merge, pods, quota::Quota, resolved::Allowance, variables::Variables};
use crate::{
    actions::types::Manifest,
    checks::types::{Effect, Load, Traffic},
    objects::{
        kinds::{self, Kind},
        labels,
    },
    render::{self, Server},
    util::{
        input::{self, Invalid, each},
        units::HumanDuration,
    },
};

/// Kubernetes makes these itself, or they lie outside a namespace.
const NOT_DEPLOYABLE: [&str; 6] = [
    "Node",
    "Endpoints",
    "EndpointSlice",
    "Event",
    "ReplicaSet",
    "ControllerRevision",
];

const MAX_LOADS: usize = 4;
const MAX_START_TIME: HumanDuration = HumanDuration::seconds(600);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct App {
    #[serde(default = "default_name")]
    name: String,
    #[serde(default)]
    servers: Vec<Server>,
    #[serde(default)]
    manifests: Vec<Value>,
    /// Manifests beside those of a built-in app.
    #[serde(default)]
    add: Vec<Value>,
    /// Made to the objects before they are deployed.
    #[serde(default)]
    patches: Vec<Patch>,
    /// An existing namespace, in place of anything to deploy.
    pub namespace: Option<String>,
    /// Which of that namespace's workloads are graded, and may be changed. All, by default.
    pub workloads: Option<Vec<String>>,
    /// What the agent may do there beyond the default.
    #[serde(default)]
    pub allow: Vec<Allowance>,
    pub traffic: Traffic,
    /// How much longer than usual it may take to come up.
    #[serde(rename = "startTime")]
    pub start_time: Option<HumanDuration>,
    pub quota: Option<Quota>,
    #[serde(default)]
    pub load: Vec<Load>,
    /// They hold in each scenario on this app.
    #[serde(default)]
    pub checks: Vec<Value>,
    /// By kind of check, the fields that a check need not repeat.
    #[serde(default, rename = "checkDefaults")]
    pub check_defaults: BTreeMap<String, Value>,
    /// Follows each scenario's own objective, so that no ticket tells whether anything is wrong.
    #[serde(default)]
    pub instructions: String,
    /// The built-in distractions among which the seed chooses.
    #[serde(default)]
    pub noise: Vec<String>,
    #[serde(default)]
    pub toolbox: bool,
    /// By workload.
    #[serde(default)]
    pods: BTreeMap<String, pods::Needs>,
    /// Secrets of breakfix's namespace, which each pod gets.
    #[serde(default, rename = "pullSecrets")]
    pub pull_secrets: Vec<String>,
    /// Those that a built-in app always has.
    #[serde(default, rename = "baseParts")]
    base_parts: Vec<String>,
    #[serde(default)]
    parts: Vec<String>,
    #[serde(skip)]
    chosen_parts: Vec<Part>,
    // These are read before the variables are filled in.
    builtin: Option<String>,
    #[serde(default, rename = "passwords")]
    _passwords: Option<Value>,
    #[serde(default, rename = "constants")]
    _constants: Option<Value>,
    #[serde(default, rename = "names")]
    _names: Option<Value>,
    #[serde(default, rename = "stableNames")]
    _stable_names: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    pub kind: Kind,
    pub name: String,
    pub patch: Value,
}

/// What a scenario may add to a built-in app.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Part {
    #[serde(default)]
    needs: Vec<String>,
    manifests: Vec<Value>,
    #[serde(default)]
    patches: Vec<Patch>,
    #[serde(default)]
    effects: Vec<Effect>,
    #[serde(default)]
    checks: Vec<Value>,
}

fn default_name() -> String {
    "app".to_owned()
}

/// The app as written or, for a built-in one, that with the written fields in place of its own.
pub fn template(written: &Value) -> Result<Value, Invalid> {
    let Some(builtin) = written.get("builtin").filter(|name| !name.is_null()) else {
        return Ok(written.clone());
    };
    let mut template = library::app(builtin.as_str().unwrap_or_default())?;
    if let Some((fields, own)) = template.as_object_mut().zip(written.as_object()) {
        let is_given = |(key, value): &(String, Value)| !value.is_null() || !fields.contains_key(key);
        let given: Vec<(String, Value)> = own.clone().into_iter().filter(is_given).collect();
        fields.extend(given);
    }
    Ok(template)
}

/// For each of the app's names, the choices.
pub fn names(template: &Value) -> Result<BTreeMap<String, Vec<Value>>, Invalid> {
    let written = template.get("names").filter(|names| !names.is_null());
    written
        .map_or(Ok(BTreeMap::new()), input::decode)
        .map_err(|invalid| invalid.within("names"))
}

/// Values that the app's scenarios share. They may use the app's names and passwords.
pub fn constants(template: &Value) -> Result<BTreeMap<String, Value>, Invalid> {
    let written = template.get("constants").filter(|constants| !constants.is_null());
    written
        .map_or(Ok(BTreeMap::new()), input::decode)
        .map_err(|invalid| invalid.within("constants"))
}

/// The names of the passwords that each episode gets anew.
pub fn passwords(template: &Value) -> Result<Vec<String>, Invalid> {
    let written = template.get("passwords").filter(|names| !names.is_null());
    let names = written.map_or(Ok(Vec::new()), Deserialize::deserialize);
    names.map_err(|_| Invalid::new("passwords", "expected a list of names"))
}

impl App {
    pub fn read(template: &Value, variables: &Variables) -> Result<Self, Invalid> {
        let mut app: Self = input::with_defaults(&variables.fill(template)?, input::decode_as_yaml)?;
        if app.builtin.is_none() && !app.parts.is_empty() {
            return Err(Invalid::new("parts", "only a built-in app has parts"));
        }
        let base = each("baseParts", &app.base_parts, |name| app.part(name, variables))?;
        app.chosen_parts = base
            .into_iter()
            .chain(each("parts", &app.parts, |name| app.part(name, variables))?)
            .collect();
        app.checks
            .extend(app.chosen_parts.iter().flat_map(|part| part.checks.clone()));
        let effects = app.chosen_parts.iter().flat_map(|part| part.effects.clone());
        app.traffic.effects.extend(effects);
        if app.load.len() > MAX_LOADS {
            return Err(Invalid::new("load", format!("give at most {MAX_LOADS}")));
        }
        each("load", &app.load, Load::check)?;
        if let Some(index) = app.pull_secrets.iter().position(|name| !labels::is_object_name(name)) {
            return Err(Invalid::new(
                &format!("pullSecrets[{index}]"),
                "expected a Secret's name",
            ));
        }
        if app.start_time.is_some_and(|time| time > MAX_START_TIME) {
            return Err(Invalid::new("startTime", format!("must be {MAX_START_TIME} at most")));
        }
        if let Some(quota) = &app.quota {
            quota.check().map_err(|invalid| invalid.within("quota"))?;
        }
        let lists = [
            app.servers.len(),
            app.manifests.len(),
            app.add.len(),
            app.patches.len(),
            app.noise.len(),
        ];
        let deploys = lists.iter().any(|length| *length > 0);
        match (&app.namespace, &app.workloads) {
            _ if app.servers.iter().any(|server| server.namespace.is_some()) => Err(Invalid::new(
                "servers",
                "a Server takes no namespace here: each episode has its own",
            )),
            (Some(_), _) if deploys || app.toolbox || !app.pods.is_empty() || !app.pull_secrets.is_empty() => Err(
                Invalid::new("namespace", "nothing is deployed into an existing namespace"),
            ),
            (Some(name), _) if template["namespace"] != **name || !labels::is_object_name(name) => Err(Invalid::new(
                "namespace",
                "write a namespace's name out, without variables",
            )),
            (Some(_), _) if app.quota.is_some() => Err(Invalid::new("quota", "an existing namespace gets no quota")),
            (Some(_), _) if !app.load.is_empty() => Err(Invalid::new("load", "an existing namespace gets no load")),
            (None, Some(_)) => Err(Invalid::new("workloads", "only an existing namespace takes this")),
            (None, _) if !app.allow.is_empty() => Err(Invalid::new("allow", "only an existing namespace takes this")),
            (None, None) if !deploys => Err(Invalid::new("", "give builtin, servers, manifests or namespace")),
            _ => app
                .traffic
                .check()
                .map_err(|invalid| invalid.within("traffic"))
                .map(|()| app),
        }
    }

    fn part(&self, name: &str, variables: &Variables) -> Result<Part, Invalid> {
        let written = library::part(name)?;
        let part: Part = input::decode_as_yaml(&variables.fill(&written)?)?;
        match part.needs.iter().find(|needed| !self.parts.contains(needed)) {
            Some(needed) => Err(Invalid::new("", format!("{name} needs the part {needed} too"))),
            None => Ok(part),
        }
    }

    pub fn objects(&self, namespace: &str) -> Result<Vec<Manifest>, Invalid> {
        let names = render::App {
            name: &self.name,
            environment: "prod",
            namespace,
            cluster: None,
        };
        let read = |written: &Value| deployables(written, namespace);
        let rendered = render::render(&self.servers, &names)?;
        let rendered = rendered.iter().map(read).collect::<Result<Vec<_>, Invalid>>();
        let mut objects = rendered.map_err(|invalid| Invalid::new("servers", invalid))?;
        objects.extend(each("manifests", &self.manifests, read)?);
        objects.extend(each("add", &self.add, read)?);
        for part in &self.chosen_parts {
            objects.extend(each("parts", &part.manifests, read)?);
        }
        let mut objects: Vec<Manifest> = objects.into_iter().flatten().collect();
        for patch in self.chosen_parts.iter().flat_map(|part| &part.patches) {
            apply(patch, &mut objects).map_err(|invalid| invalid.within("parts"))?;
        }
        for (index, patch) in self.patches.iter().enumerate() {
            apply(patch, &mut objects).map_err(|invalid| invalid.within(&format!("patches[{index}]")))?;
        }
        self.fit_pods(&mut objects).map(|()| objects)
    }

    fn fit_pods(&self, objects: &mut [Manifest]) -> Result<(), Invalid> {
        let pull_secrets = Vec::from_iter(self.pull_secrets.iter().map(|name| json!({"name": name})));
        let mut known = Vec::new();
        for (name, pod) in objects
            .iter_mut()
            .filter_map(|it| Some((it.name.clone(), pods::spec_of(it)?)))
        {
            if let Some(needs) = self.pods.get(&name) {
                needs
                    .apply(pod)
                    .map_err(|invalid| invalid.within(&format!("pods.{name}")))?;
            }
            if !pull_secrets.is_empty() {
                merge(pod, &json!({"imagePullSecrets": pull_secrets}));
            }
            known.push(name);
        }
        match self.pods.keys().find(|name| !known.contains(name)) {
            Some(wrong) => Err(Invalid::new(
                &format!("pods.{wrong}"),
                input::unknown("workload", wrong, &known),
            )),
            None => Ok(()),
        }
    }
}

/// An object, or the items of a `List`.
fn deployables(written: &Value, namespace: &str) -> Result<Vec<Manifest>, Invalid> {
    match written["items"].as_array() {
        _ if include::is_one(written) => Err(Invalid::new(
            "from",
            "the cluster cannot read files: apply what `breakfix scenarios bundle -f FILE` prints",
        )),
        _ if written["kind"].is_null() => Err(Invalid::new("kind", "give an object with its kind, or `from: PATH`")),
        _ if written["kind"] == "Namespace" => Ok(Vec::new()),
        Some(items) if written["kind"] == "List" => each("items", items, |item| deployable(item, namespace)),
        _ => Ok(vec![deployable(written, namespace)?]),
    }
}

/// Bindings follow their roles. Workloads go after all but their scalers: a pod that looks up a Service too early may
/// have the miss cached by DNS.
pub fn rank(Manifest { kind, .. }: &Manifest) -> (bool, bool, bool) {
    (
        *kind == kinds::SCALER,
        pods::spec_path(*kind).is_some(),
        kind.name == "RoleBinding",
    )
}

fn apply(Patch { kind, name, patch }: &Patch, objects: &mut [Manifest]) -> Result<(), Invalid> {
    let names: Vec<String> = objects
        .iter()
        .filter(|found| found.kind == *kind)
        .map(|found| found.name.clone())
        .collect();
    let target = objects
        .iter_mut()
        .find(|found| found.kind == *kind && found.name == *name);
    let target = target.ok_or_else(|| Invalid::new("name", input::unknown(kind.name, name, &names)))?;
    merge(
        &mut target.object,
        &conformed(*kind, patch).map_err(|invalid| invalid.within("patch"))?,
    );
    Ok(())
}

pub fn conformed(kind: Kind, written: &Value) -> Result<Value, Invalid> {
    let mut object = written.clone();
    if !object.is_object() {
        return Err(Invalid::new("", "expected an object"));
    }
    render::conform(kind, &mut object).map(|()| object)
}

/// An object as people keep it or as `kubectl get` prints it, made fit for the episode's namespace.
pub fn deployable(written: &Value, namespace: &str) -> Result<Manifest, Invalid> {
    let Manifest { kind, name, object } = Manifest::parse(written.clone())?;
    if NOT_DEPLOYABLE.contains(&kind.name) {
        return Err(Invalid::new(
            "kind",
            format!("an episode cannot deploy a {}", kind.name),
        ));
    }
    let mut object = conformed(kind, &object)?;
    let mut ours = json!({"apiVersion": kind.api_version, "kind": kind.name, "status": null, "metadata": {
        "namespace": namespace, "uid": null, "resourceVersion": null, "creationTimestamp": null, "managedFields": null,
        "ownerReferences": null}});
    if kind == kinds::SERVICE && object["spec"]["clusterIP"] != "None" {
        ours["spec"] = json!({"clusterIP": null, "clusterIPs": null});
    }
    merge(&mut object, &ours);
    if kind == kinds::SERVICE {
        keep_inside_the_cluster(&mut object["spec"]);
    }
    for subject in object
        .get_mut("subjects")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        if subject["kind"] == "ServiceAccount" {
            subject["namespace"] = namespace.into();
        }
    }
    Ok(Manifest { kind, name, object })
}

/// An episode may open no port to the outside, and its traffic needs none.
fn keep_inside_the_cluster(spec: &mut Value) {
    if spec["type"] != "NodePort" && spec["type"] != "LoadBalancer" {
        return;
    }
    let outside = [
        "loadBalancer",
        "allocateLoadBalancer",
        "externalTraffic",
        "healthCheckNodePort",
        "type",
    ];
    if let Some(fields) = spec.as_object_mut() {
        fields.retain(|name, _| !outside.iter().any(|start| name.starts_with(start)));
    }
    for port in spec
        .get_mut("ports")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        merge(port, &json!({"nodePort": null}));
    }
}

/// The Deployments and StatefulSets that want replicas, and how many.
pub fn sizes(objects: &[Manifest]) -> BTreeMap<String, i32> {
    let workloads = objects
        .iter()
        .filter(|found| [kinds::DEPLOYMENT, kinds::STATEFUL_SET].contains(&found.kind));
    let size = |found: &Manifest| {
        found.object["spec"]["replicas"]
            .as_i64()
            .map_or(1, |count| count.clamp(0, 65535) as i32)
    };
    workloads
        .map(|found| (found.name.clone(), size(found)))
        .filter(|(_, size)| *size > 0)
        .collect()
}

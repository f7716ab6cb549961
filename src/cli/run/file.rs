//! The Experiments that a file comes to.

use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::{
    experiments::{
        crd::{Experiment, ExperimentSpec, Step},
        rules::chaos_mesh,
    },
    faults::crd::FaultSpec,
    util::input::{self, Invalid},
};

const API_VERSION: &str = "breakfix.dev/v1alpha1";
const MAX_EXPERIMENTS: usize = 50;

/// An Experiment, and what its reader should know of it.
pub type Planned = (Experiment, Vec<String>);

/// `namespace` is for a resource that names none. One that names another is refused, as kubectl does.
pub fn read(bytes: &[u8], namespace: Option<&str>) -> Result<Vec<Planned>, Invalid> {
    let documents = input::located::documents(bytes)?;
    if !(1..=MAX_EXPERIMENTS).contains(&documents.len()) {
        return Err(Invalid::new(
            "",
            format!(
                "it holds {} resources, and must hold 1 to {MAX_EXPERIMENTS}",
                documents.len()
            ),
        ));
    }
    documents
        .iter()
        .map(|it| plan(&it.value, namespace).map_err(|invalid| it.locate(&invalid)))
        .collect()
}

fn plan(resource: &Value, asked: Option<&str>) -> Result<Planned, Invalid> {
    let fields = resource
        .as_object()
        .ok_or_else(|| Invalid::new("", "expected a resource"))?;
    let known = ["apiVersion", "kind", "metadata", "spec", "status"];
    if let Some(field) = fields.keys().find(|field| !known.contains(&field.as_str())) {
        return Err(Invalid::new(field, input::unknown("field", field, &known)));
    }
    let written = Some(&resource["metadata"])
        .filter(|it| !it.is_null())
        .map(input::decode_as_yaml::<ObjectMeta>);
    let written = written
        .transpose()
        .map_err(|invalid| invalid.within("metadata"))?
        .unwrap_or_default();
    let mut namespace = written.namespace.clone().or(asked.map(str::to_owned));
    let (kind, spec, mut notes) = (
        resource["kind"].as_str().unwrap_or_default(),
        &resource["spec"],
        Vec::new(),
    );
    let spec = match (resource["apiVersion"].as_str().unwrap_or_default(), kind) {
        (API_VERSION, "Experiment") => decode(spec, ExperimentSpec::check)?,
        (API_VERSION, "Fault") => ExperimentSpec::of_steps(vec![Step {
            fault: Some(decode(spec, FaultSpec::check_against_its_type)?),
            ..Step::default()
        }]),
        (API_VERSION, _) => {
            return Err(Invalid::new(
                "kind",
                "expected Experiment or Fault; a Schedule is for `kubectl apply`",
            ));
        }
        (chaos_mesh::API_VERSION, _) => {
            if written
                .annotations
                .iter()
                .flatten()
                .any(|(key, value)| key == "experiment.chaos-mesh.org/pause" && value == "true")
            {
                return Err(Invalid::new(
                    "metadata.annotations",
                    "experiment.chaos-mesh.org/pause says that it is paused",
                ));
            }
            let imported = chaos_mesh::import(kind, spec, namespace.as_deref().unwrap_or_default())?;
            (namespace, notes) = (imported.namespace.or(namespace), imported.notes);
            imported.spec
        }
        _ => {
            return Err(Invalid::new(
                "apiVersion",
                format!("expected {API_VERSION} or {}", chaos_mesh::API_VERSION),
            ));
        }
    };
    if let Some((own, asked)) = namespace.as_deref().zip(asked).filter(|(own, asked)| own != asked) {
        return Err(Invalid::new(
            "metadata.namespace",
            format!("the file is for namespace {own}, and -n says {asked}"),
        ));
    }
    let generate_name = written
        .generate_name
        .or(Some("experiment-".to_owned()))
        .filter(|_| written.name.is_none());
    let metadata = ObjectMeta {
        name: written.name,
        generate_name,
        namespace,
        labels: written.labels,
        ..ObjectMeta::default()
    };
    Ok((
        Experiment {
            metadata,
            spec,
            status: None,
        },
        notes,
    ))
}

fn decode<T: serde::de::DeserializeOwned + Send>(
    spec: &Value,
    check: fn(&T) -> Result<(), Invalid>,
) -> Result<T, Invalid> {
    let decoded = input::with_defaults(spec, input::decode).and_then(|decoded| check(&decoded).map(|()| decoded));
    decoded.map_err(|invalid| invalid.within("spec"))
}

/// The output of a run ends up in a pipeline's logs and artifacts.
pub fn without_passwords(experiments: &[Experiment]) -> Vec<Value> {
    fn strip(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(strip),
            Value::Object(fields) => {
                fields.retain(|key, _| {
                    !["password", "bearer", "basic", "headers", "managedFields"].contains(&key.as_str())
                });
                fields.values_mut().for_each(strip);
            }
            _ => {}
        }
    }
    let mut all = Vec::from_iter(experiments.iter().map(|it| json!(it)));
    all.iter_mut().for_each(strip);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXAMPLE: &str = include_str!("../../../examples/experiment.yaml");

    #[test]
    fn the_example_is_read_and_a_mistake_is_found_by_its_line() {
        let planned = read(EXAMPLE.as_bytes(), None).unwrap();
        assert_eq!(planned[0].0.spec.steps.len(), 3);
        let line = EXAMPLE.lines().position(|line| line.contains("- wait:")).unwrap() + 1;
        let refusal = read(EXAMPLE.replace("- wait:", "- wiat:").as_bytes(), None)
            .unwrap_err()
            .to_string();
        assert!(
            refusal.contains(&format!("line {line}")) && refusal.contains("did you mean \"wait\""),
            "{refusal}"
        );
        assert!(
            read(EXAMPLE.as_bytes(), Some("other"))
                .unwrap_err()
                .to_string()
                .contains("-n says other")
        );
    }

    #[test]
    fn chaos_mesh_runs_where_its_pods_are() {
        let file = "{apiVersion: chaos-mesh.org/v1alpha1, kind: PodChaos, metadata: {name: a, namespace: chaos-mesh},
            spec: {action: pod-kill, mode: one, selector: {namespaces: [shop], labelSelectors: {version: 2}}}}";
        let (experiment, _) = read(file.as_bytes(), Some("shop")).unwrap().remove(0);
        assert_eq!(experiment.metadata.namespace.as_deref(), Some("shop"));
        assert_eq!(experiment.spec.steps[0].title(), "pod-kill on pods with version=2");
    }

    #[test]
    fn no_password_reaches_the_output() {
        let file = EXAMPLE.replace("path: / }", "path: /, bearer: hunter2 }");
        let experiment = read(file.as_bytes(), None).unwrap().remove(0).0;
        assert!(json!(experiment).to_string().contains("hunter2"));
        assert!(!without_passwords(&[experiment])[0].to_string().contains("hunter2"));
    }
}

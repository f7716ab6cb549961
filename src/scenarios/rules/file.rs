//! Scenario files, as people save them.

use serde::Deserialize;
use serde_json::Value;

use super::include::{self, Files};
use crate::{
    objects::{kinds::Kind, labels},
    scenarios::crd::Scenario,
    util::input::{self, Invalid, located},
};

const API_VERSION: &str = "breakfix.dev/v1alpha1";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    api_version: String,
    kind: String,
    metadata: k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta,
    spec: crate::scenarios::crd::ScenarioSpec,
    /// What `kubectl get` adds.
    #[serde(default, rename = "status")]
    _status: Value,
}

/// Every Scenario of the file, each planned with all of its choices and with its names checked. A complaint has its line.
pub fn read_with(bytes: &[u8], files: Files<'_>) -> Result<Vec<Scenario>, Invalid> {
    let mut scenarios: Vec<Scenario> = Vec::new();
    for document in located::documents(bytes)? {
        let checked = decode(&document.value).and_then(|mut scenario| {
            include::expand(&mut scenario.spec.app, files).map_err(|invalid| invalid.within("spec.app"))?;
            if scenarios
                .iter()
                .any(|earlier| earlier.metadata.name == scenario.metadata.name)
            {
                return Err(Invalid::new(
                    "metadata.name",
                    "an earlier Scenario of the file has this name",
                ));
            }
            let checked = super::validate(&scenario.spec).and_then(|valid| valid.wrong_name.map_or(Ok(()), Err));
            checked.map(|()| scenario).map_err(|invalid| invalid.within("spec"))
        });
        scenarios.push(checked.map_err(|invalid| document.locate(&invalid))?);
    }
    if scenarios.is_empty() {
        return Err(Invalid::new("", "the file holds no Scenario"));
    }
    Ok(scenarios)
}

#[cfg(test)]
pub fn read(bytes: &[u8]) -> Result<Vec<Scenario>, Invalid> {
    read_with(bytes, &|path| Err(format!("no file {path}")))
}

pub fn decode(document: &Value) -> Result<Scenario, Invalid> {
    if let Some(kind) = document["kind"].as_str().filter(|kind| *kind != "Scenario") {
        let hint = if kind.parse::<Kind>().is_ok() {
            ": an app's objects go under spec.app.manifests"
        } else {
            ""
        };
        return Err(Invalid::new(
            "kind",
            format!("expected \"Scenario\", not {:?}{hint}", input::clip(kind, 80)),
        ));
    }
    let mut document = document.clone();
    (document
        .get_mut("spec")
        .into_iter()
        .try_for_each(super::compose::expand))
    .map_err(|invalid| invalid.within("spec"))?;
    let Written {
        api_version,
        kind,
        metadata,
        spec,
        ..
    } = input::with_defaults(&document, input::decode)?;
    match metadata.name {
        _ if api_version != API_VERSION => Err(Invalid::new("apiVersion", format!("a {kind}'s is {API_VERSION}"))),
        Some(name) if labels::is_object_name(&name) => Ok(Scenario::new(&name, spec)),
        _ => Err(Invalid::new(
            "metadata.name",
            "give a name of lower-case letters, digits and '-'",
        )),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const EXAMPLE: &str = include_str!("../../../examples/scenario.yaml");

    #[test]
    fn files_as_people_save_them_read_the_same() {
        let clean = read(EXAMPLE.as_bytes()).unwrap();
        for saved in [
            format!("\u{FEFF}{}", EXAMPLE.replace('\n', "\r\n")),
            format!("---\n# a note\n---\n{EXAMPLE}\n---\n"),
            serde_json::to_string_pretty(&json!(clean[0]))
                .unwrap()
                .replace("  ", "\t"),
        ] {
            assert_eq!(json!(read(saved.as_bytes()).unwrap()), json!(clean));
        }
    }

    #[test]
    fn a_misspelt_field_has_its_line_and_the_nearest_name_wherever_it_is() {
        for (right, wrong) in [
            ("difficulty", "dificulty"),
            ("manifests", "manifest"),
            ("containerPort", "containerport"),
            ("contains", "contain"),
            ("requestsFail", "requestFail"),
            ("resource_type", "resource_typ"),
            ("targetPort", "tragetPort"),
        ] {
            let at = EXAMPLE.rfind(&format!("{right}:")).unwrap();
            let file = format!("{}{wrong}{}", &EXAMPLE[..at], &EXAMPLE[at + right.len()..]);
            let complaint = read(file.as_bytes()).unwrap_err().to_string();
            let line = EXAMPLE[..at].matches('\n').count() + 1;
            assert!(complaint.starts_with(&format!("line {line}: ")), "{complaint}");
            assert!(complaint.contains(&format!("did you mean {right:?}")), "{complaint}");
        }
    }

    #[test]
    fn a_large_file_runaway_aliases_and_other_kinds_are_refused() {
        let mut laughs = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
        laughs.extend((1..12).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "))));
        for (file, words) in [
            (format!("{EXAMPLE}#{}", " ".repeat(4 << 20)), "larger than 4 MiB"),
            (laughs, "the aliases expand too far"),
            ("[".repeat(100_000), "the nesting is too deep"),
            (format!("{EXAMPLE}---\nkind: Deployment\n"), "spec.app.manifests"),
            (format!("{EXAMPLE}---\n{EXAMPLE}"), "has this name"),
            (
                EXAMPLE.replace("kind: Scenario", "kind: SCENARIO"),
                r#"expected "Scenario", not "SCENARIO""#,
            ),
            (
                EXAMPLE.replace("name: wrong-port", "name:\u{A0}wrong-port"),
                "line 5: write a plain space for the no-break",
            ),
            (String::new(), "no Scenario"),
        ] {
            let complaint = read(file.as_bytes()).unwrap_err().to_string();
            assert!(complaint.contains(words), "{complaint}");
        }
    }

    #[test]
    fn an_optional_field_with_no_value_takes_its_default() {
        let empty =
            "  description:\n  needs:\n  split:\n  maxSteps:\n  hold:\n  cures:\n  alternatives:\n  startBroken:\n";
        let description = EXAMPLE.lines().find(|line| line.contains("description:")).unwrap();
        let file = (EXAMPLE.replace(&format!("{description}\n"), empty))
            .replace(
                "  app:\n",
                "  app:\n    name:\n    builtin:\n    names:\n    patches:\n",
            )
            .replace("    traffic:\n", "    traffic:\n      sample:\n")
            .replace("service: web,", "service: web, port: ,")
            .replace("requestsFail: true", "requestsFail: true, healthy: ");
        let (spec, clean) = (
            read(file.as_bytes()).unwrap().remove(0).spec,
            read(EXAMPLE.as_bytes()).unwrap().remove(0).spec,
        );
        assert_eq!(
            (&*spec.description, spec.max_steps, spec.hold),
            ("", clean.max_steps, clean.hold)
        );

        for (from, to, words) in [
            (
                "difficulty: medium",
                "difficulty:",
                "spec.difficulty: this field is required",
            ),
            ("coreActions: true", "coreAction:", "no field \"coreAction\""),
            ("contains: records", "contains: records, more", "no field \"more\""),
        ] {
            let complaint = read(EXAMPLE.replace(from, to).as_bytes()).unwrap_err().to_string();
            assert!(complaint.contains(words), "{complaint}");
        }
    }
}

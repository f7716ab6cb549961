//! Seeded choices, and `${name}` or `${name.field}` in a scenario's text.

use std::collections::{BTreeMap, BTreeSet};

use ring::digest;
use serde_json::Value;

use super::{PlanContext, network_policy::POD_METRICS_PORT};
use crate::util::{
    hash,
    input::{self, Invalid},
};

/// By a hash, not a generator, so that a seed keeps its meaning across releases and when a variable is added.
pub fn choose<'a, T>(seed: i64, purpose: &str, choices: &'a [T]) -> Option<&'a T> {
    let hash = digest::digest(&digest::SHA256, format!("{seed}/{purpose}").as_bytes());
    let number = u64::from_be_bytes(*hash.as_ref().first_chunk()?);
    choices.get(number.checked_rem(choices.len() as u64)? as usize)
}

/// For choices that come and go. The highest hash of the seed and a name wins, so a new choice takes only its own
/// share of the seeds, and the others keep theirs.
pub fn choose_by_name<T>(seed: i64, choices: &[T], name: impl Fn(&T) -> String) -> Option<&T> {
    choices
        .iter()
        .max_by_key(|choice| hash::sha256(format!("{seed}/scenario/{}", name(choice)).as_bytes()))
}

/// An app with `stableNames` keeps only the first choice of each name, unless those names would tell a secret scenario.
pub fn narrow_names(mut app: Value, draw_names: bool) -> Value {
    if app["stableNames"] == true
        && !draw_names
        && let Some(names) = app.get_mut("names").and_then(Value::as_object_mut)
    {
        names
            .values_mut()
            .filter_map(Value::as_array_mut)
            .for_each(|choices| choices.truncate(1));
    }
    app
}

pub struct Variables(pub BTreeMap<String, Value>);

impl Variables {
    /// Those that every scenario has, and one for each of the app's passwords.
    pub fn given(ctx: &PlanContext<'_>, passwords: &[String]) -> Self {
        let password =
            |name: &String| hash::sha256(format!("{}/password/{name}", ctx.secret).as_bytes())[..24].to_owned();
        let metrics = format!("http://breakfix-promql.{}.svc:{POD_METRICS_PORT}", ctx.system_namespace);
        let all = [
            ("image", ctx.image.into()),
            ("appsImage", ctx.apps_image.into()),
            ("namespace", ctx.namespace.into()),
            ("prometheusUrl", metrics.into()),
            (
                "passwords",
                passwords.iter().map(|name| (name.clone(), password(name))).collect(),
            ),
        ];
        Self(all.map(|(name, value): (&str, Value)| (name.to_owned(), value)).into())
    }

    /// A string that is one variable and nothing else takes the variable's type. `$${` is a literal `${`.
    pub fn fill(&self, template: &Value) -> Result<Value, Invalid> {
        match template {
            Value::String(text) => match text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
                Some(name) if !name.contains('}') => self.lookup(name).cloned(),
                _ => self.fill_text(text).map(Value::String),
            },
            Value::Array(items) => input::each("", items, |item| self.fill(item)).map(Value::Array),
            Value::Object(fields) => (fields.iter())
                .map(|(key, value)| {
                    Ok((
                        self.fill_text(key)?,
                        self.fill(value).map_err(|invalid| invalid.within(key))?,
                    ))
                })
                .collect(),
            scalar => Ok(scalar.clone()),
        }
    }

    pub fn fill_text(&self, template: &str) -> Result<String, Invalid> {
        let (mut filled, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(literal) = before.strip_suffix('$') {
                filled += &format!("{literal}${{");
                rest = after;
                continue;
            }
            let (name, tail) = after
                .split_once('}')
                .ok_or_else(|| Invalid::new("", "a `${` has no `}`"))?;
            let value = self.lookup(name)?;
            filled += before;
            filled += &value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            rest = tail;
        }
        Ok(filled + rest)
    }

    /// The text of each variable in the template whose name is wanted.
    pub fn used_in(&self, template: &Value, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let written = template.to_string();
        let names = written
            .split("${")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once('}')?.0));
        let wanted = BTreeSet::from_iter(names.filter(|name| name.split('.').next().is_some_and(&is_wanted)));
        (wanted
            .into_iter()
            .filter_map(|name| self.fill_text(&format!("${{{name}}}")).ok()))
        .collect()
    }

    /// Each value that is text, by the name that fills it in.
    pub fn texts(&self) -> BTreeMap<String, String> {
        let texts = self
            .0
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())));
        texts.collect()
    }

    fn lookup(&self, name: &str) -> Result<&Value, Invalid> {
        let mut keys = name.split('.');
        let found = keys.next().and_then(|first| self.0.get(first));
        found
            .and_then(|value| keys.try_fold(value, |value, key| value.get(key)))
            .ok_or_else(|| {
                Invalid::new(
                    "",
                    input::unknown("variable", name, &self.0.keys().collect::<Vec<&String>>()),
                )
            })
    }
}

#[cfg(test)]
mod tests {
    use kube::ResourceExt;
    use serde_json::json;

    use super::*;
    use crate::scenarios::{
        crd::Scenario,
        rules::{PlanContext, library, plan},
    };

    #[test]
    fn a_new_choice_takes_its_share_of_the_seeds_and_moves_no_other() {
        let names: Vec<String> = (0..10).map(|index| format!("scenario-{index}")).collect();
        let chosen = |seed, count: usize| choose_by_name(seed, &names[..count], String::clone).unwrap();
        let moved: Vec<i64> = (0..1000).filter(|seed| chosen(*seed, 9) != chosen(*seed, 10)).collect();
        assert!(moved.iter().all(|seed| chosen(*seed, 10) == "scenario-9"));
        assert!((70..130).contains(&moved.len()), "{}", moved.len());
    }

    /// The names of the workloads, for each of a few seeds.
    fn workloads(scenario: &Scenario, draw_names: bool) -> BTreeSet<Vec<String>> {
        let ctx = PlanContext {
            namespace: "ns",
            image: "image",
            workers: &["a".to_owned(), "b".to_owned()],
            ..PlanContext::default()
        };
        let of_seed = |seed| {
            let episode = crate::scenarios::rules::PlanOptions {
                draw_names,
                scenario: scenario.name_any(),
                seed,
                ..Default::default()
            };
            let planned = plan(&scenario.spec, &episode, &ctx).unwrap();
            let names: Vec<String> = planned.rules.workloads.into_keys().collect();
            let blamed = planned
                .rules
                .causes
                .iter()
                .filter_map(|root| root.object.strip_prefix("Deployment/"));
            if scenario.spec.app["stableNames"] == true {
                blamed.for_each(|name| assert!(names.iter().any(|known| known == name), "no {name} in {names:?}"));
            }
            names
        };
        (0..5).map(of_seed).collect()
    }

    #[test]
    fn names_are_stable_only_where_the_reset_named_the_scenario() {
        let mut stable = BTreeSet::new();
        for scenario in library::scenarios().unwrap() {
            assert!(
                workloads(&scenario, true).len() > 2,
                "its names tell {}",
                scenario.name_any()
            );
            if workloads(&scenario, false)
                .into_iter()
                .eq([["api", "frontend", "store"]])
            {
                stable.insert(scenario.name_any());
            }
        }
        assert_eq!(
            Vec::from_iter(stable),
            ["crash-loop", "node-not-ready", "oom-killed", "traffic-spike"]
        );
    }

    #[test]
    fn variables_fill_values_keys_and_parts_of_text() {
        let variables = Variables([("n".to_owned(), json!(3)), ("pair".to_owned(), json!({"key": "${n}"}))].into());
        let filled = variables.fill(&json!({"${n}x": ["${n}", "${n}-${n}", "${pair.key}", "$${n}"]}));
        assert_eq!(filled.unwrap(), json!({"3x": [3, "3-3", "${n}", "${n}"]}));
        assert_eq!(
            variables.fill(&json!({"a": {"b": "${pair.nope}"}})).unwrap_err().field,
            "a.b"
        );
        assert!(variables.fill(&json!("${n")).is_err());
    }
}

//! Label and field selectors in their query-string form.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{Expression, Selector};

use crate::util::error::Refusal;

const FIELDS: [&str; 2] = ["metadata.name", "metadata.namespace"];

pub fn parse(text: &str) -> Result<Selector, Refusal> {
    let mut in_set = false;
    let ends_term = |c: char| {
        in_set = c == '(' || in_set && c != ')';
        c == ',' && !in_set
    };
    text.split(ends_term)
        .map(str::trim)
        .filter(|term| !term.is_empty())
        .map(expression)
        .collect()
}

fn expression(term: &str) -> Result<Expression, Refusal> {
    let word = |text: &str| {
        let plain = text
            .trim()
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        plain
            .then(|| text.trim().to_owned())
            .ok_or_else(|| Refusal(format!("cannot read the selector {term:?}")))
    };
    let set = |text: &str| {
        text.trim()
            .trim_start_matches('(')
            .trim_end_matches(')')
            .split(',')
            .map(word)
            .collect::<Result<_, _>>()
    };
    Ok(if let Some((key, values)) = term.split_once(" notin ") {
        Expression::NotIn(word(key)?, set(values)?)
    } else if let Some((key, values)) = term.split_once(" in ") {
        Expression::In(word(key)?, set(values)?)
    } else if let Some((key, value)) = term.split_once("!=") {
        Expression::NotEqual(word(key)?, word(value)?)
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        Expression::Equal(word(key)?, word(value)?)
    } else if let Some(key) = term.strip_prefix('!') {
        Expression::DoesNotExist(word(key)?)
    } else {
        Expression::Exists(word(term)?)
    })
}

pub fn parse_fields(text: &str) -> Result<Selector, Refusal> {
    let known = |term: &Expression| matches!(term, Expression::Equal(key, _) | Expression::NotEqual(key, _) if FIELDS.contains(&&**key));
    let selector = parse(text)?;
    let usable = selector.clone().into_iter().all(|term| known(&term));
    usable
        .then_some(selector)
        .ok_or_else(|| Refusal(format!("only {} can be selected by", FIELDS.join(" and "))))
}

pub fn fields(metadata: &ObjectMeta) -> BTreeMap<String, String> {
    let values = [&metadata.name, &metadata.namespace].map(|value| value.clone().unwrap_or_default());
    FIELDS.map(str::to_owned).into_iter().zip(values).collect()
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    use super::*;

    #[test]
    fn every_operator_selects_as_kubernetes_does() {
        let labels = [
            ("app".to_owned(), "web".to_owned()),
            ("x.io/tier".to_owned(), "1".to_owned()),
        ]
        .into();
        for (text, selects) in [
            ("", true),
            ("app=web,x.io/tier==1", true),
            ("app in (db, web), other notin (a,b),!gone,x.io/tier", true),
            ("app=web,x.io/tier!=1", false),
            ("app notin (db,web)", false),
            ("gone", false),
        ] {
            assert_eq!(parse(text).unwrap().matches(&labels), selects, "{text}");
        }
        assert!(parse("app>1").is_err() && parse_fields("spec.nodeName=a").is_err());
    }
}

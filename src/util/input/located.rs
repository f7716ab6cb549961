//! Documents that remember their lines, for a complaint that is only found after the file has been read.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::{Invalid, MAX_WRITTEN_BYTES, text, typing::NoBreakSpaces, yaml};

pub struct Document {
    pub value: Value,
    /// `None` for JSON that is not also YAML.
    tree: Option<Spanned<Node>>,
    spaces: Arc<NoBreakSpaces>,
}

enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<String>, Spanned<Node>)>),
}

/// Every non-empty document of a file that a person wrote.
pub fn documents(bytes: &[u8]) -> Result<Vec<Document>, Invalid> {
    let text = text(bytes, MAX_WRITTEN_BYTES)?;
    let spaces = Arc::new(NoBreakSpaces::of(&text));
    let document = |value, tree| Document {
        value,
        tree,
        spaces: spaces.clone(),
    };
    let mut documents = match yaml::documents::<Spanned<Node>>(&text) {
        Ok(trees) => trees
            .into_iter()
            .map(|tree| document(value(&tree, &text), Some(tree)))
            .collect(),
        Err(not_yaml) => {
            let values = serde_json::Deserializer::from_str(&text).into_iter();
            let documents = values.map(|value| value.map(|value| document(value, None)));
            documents.collect::<Result<Vec<Document>, _>>().map_err(|_| not_yaml)?
        }
    };
    documents.retain(|document| !document.value.is_null());
    Ok(documents)
}

impl Document {
    /// Puts the line before the complaint: that of its field or, if that is missing, of the nearest one above it.
    pub fn locate(&self, invalid: &Invalid) -> Invalid {
        let line = self
            .tree
            .as_ref()
            .map(|tree| line(tree, &invalid.field).unwrap_or(tree.referenced.line()));
        let message = line.map_or(invalid.to_string(), |line| {
            self.spaces.explain(line, &invalid.to_string())
        });
        Invalid {
            field: String::new(),
            message,
            ..*invalid
        }
    }
}

fn line(node: &Spanned<Node>, path: &str) -> Option<u64> {
    let (here, child, rest) = match &node.value {
        Node::Scalar(_) => return None,
        Node::List(items) => {
            let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
            let item = items.get(index.parse::<usize>().ok()?)?;
            (item.referenced.line(), item, rest)
        }
        // A key may hold dots itself.
        Node::Map(fields) => fields.iter().find_map(|(key, child)| {
            let rest = path
                .strip_prefix(&key.value)
                .filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
            Some((key.referenced.line(), child, rest))
        })?,
    };
    line(child, rest.trim_start_matches('.')).or(Some(here))
}

fn value(node: &Spanned<Node>, text: &str) -> Value {
    match &node.value {
        // An unquoted `1.10` is a version, and must not become 1.1.
        Node::Scalar(Value::Number(number)) if number.is_f64() => match source(node, text) {
            Some(written) if written != number.to_string() => written.into(),
            _ => number.clone().into(),
        },
        Node::Scalar(scalar) => scalar.clone(),
        Node::List(items) => items.iter().map(|item| value(item, text)).collect(),
        Node::Map(fields) => fields
            .iter()
            .map(|(key, child)| (key.value.clone(), value(child, text)))
            .collect(),
    }
}

fn source<'a>(node: &Spanned<Node>, text: &'a str) -> Option<&'a str> {
    let span = node.defined.span();
    text.get(usize::try_from(span.byte_offset()?).ok()?..)?
        .get(..usize::try_from(span.byte_len()?).ok()?)
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyNode)
    }
}

struct AnyNode;

macro_rules! scalars {
    ($($method:ident($type:ty)),*) => {
        $(fn $method<E>(self, scalar: $type) -> Result<Node, E> { Ok(Node::Scalar(scalar.into())) })*
    };
}

impl<'de> de::Visitor<'de> for AnyNode {
    type Value = Node;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any value")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Node::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut fields: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Node::Map)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_complaint_gets_the_line_of_its_field_or_of_the_nearest_above() {
        let file = "# é\n---\n---\na:\n  list:\n    - x: 1\n    - y.z: 2\n      w: 3\n";
        let document = documents(file.as_bytes()).unwrap().remove(0);
        for (field, line) in [
            ("a.list[1].w", 8),
            ("a.list[1].y.z", 7),
            ("a.list[0].gone", 6),
            ("a.list[9]", 5),
            ("b", 4),
        ] {
            let located = document.locate(&Invalid::new(field, "wrong")).to_string();
            assert_eq!(located, format!("line {line}: {field}: wrong"));
        }
    }

    #[test]
    fn a_version_keeps_its_digits_and_anchors_merge() {
        let file = "é: &base {version: 1.10, half: 0.5}\ncopy: {<<: *base, count: 2}\n";
        let value = documents(file.as_bytes()).unwrap().remove(0).value;
        assert_eq!(value["copy"], json!({"version": "1.10", "half": 0.5, "count": 2}));
    }
}

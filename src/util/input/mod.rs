//! The one place where users' YAML and JSON is read, and where a wrong field gets its name.

pub mod located;
mod typing;
mod yaml;

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Room for `kubectl get -A -o yaml` of a few thousand pods.
pub const MAX_FILE_BYTES: usize = 64 * 1024 * 1024;
/// For a file that a person writes.
const MAX_WRITTEN_BYTES: usize = 4 * 1024 * 1024;
const MAX_MESSAGE_CHARS: usize = 600;
/// Each costs another reading of the whole value.
const MAX_EMPTY_FIELDS: usize = 200;

/// What is wrong with an input, and where. An empty `field` means the input as a whole.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Invalid {
    pub field: String,
    pub message: String,
    is_unknown_field: bool,
}

impl Invalid {
    pub fn new(field: &str, message: impl fmt::Display) -> Self {
        Self {
            field: clip(field, MAX_MESSAGE_CHARS),
            message: clip(&message.to_string(), MAX_MESSAGE_CHARS),
            is_unknown_field: false,
        }
    }

    fn unknown_field(path: &str, wrong: &str, known: &[&str]) -> Self {
        Self {
            is_unknown_field: true,
            ..Self::new(path, unknown("field", wrong, known))
        }
    }

    /// The same complaint, seen from the object that holds this one under `parent`.
    pub fn within(self, parent: &str) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') {
            ""
        } else {
            "."
        };
        Self {
            field: format!("{parent}{dot}{}", self.field),
            ..self
        }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => out.write_str(&self.message),
            field => write!(out, "{field}: {}", self.message),
        }
    }
}

/// At most `limit` characters of the text, with an ellipsis where it was cut.
pub fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The same, but between words.
pub fn clip_words(text: &str, limit: usize) -> String {
    let clipped = clip(text, limit);
    match clipped.rsplit_once(' ').filter(|_| clipped != text) {
        Some((whole, _)) => format!("{whole} …"),
        None => clipped,
    }
}

/// Says that `wrong` is not one of `known`, with the nearest name when one is close.
pub fn unknown<S: AsRef<str>>(what: &str, wrong: &str, known: &[S]) -> String {
    let wrong = clip(wrong, 80);
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    if known.is_empty() {
        return format!("no {what} {wrong:?}, and there are none");
    }
    format!(
        "no {what} {wrong:?}{}; there are: {}",
        suggestion(&wrong, &known),
        known.join(", ")
    )
}

fn suggestion(wrong: &str, known: &[&str]) -> String {
    let scored = known
        .iter()
        .map(|name| (strsim::jaro_winkler(&wrong.to_lowercase(), &name.to_lowercase()), name));
    let nearest = scored
        .filter(|(score, _)| *score > 0.85)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    nearest
        .map(|(_, name)| format!(" (did you mean {name:?}?)"))
        .unwrap_or_default()
}

/// Reads an object as `T`, naming the field at fault.
pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, Invalid> {
    // serde would fill a struct from an array by position.
    if !value.is_object() {
        return Err(Invalid::new("", "expected an object"));
    }
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = Some(error.path().to_string())
            .filter(|path| path != ".")
            .unwrap_or_default();
        // serde_json tells these cases apart only by its words.
        let message = error.inner().to_string();
        let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        match quoted.split_first() {
            Some((missing, _)) if message.starts_with("missing field") => match path.as_str() {
                "" => Invalid::new(missing, "this field is required"),
                parent => Invalid::new(missing, "this field is required").within(parent),
            },
            Some((wrong, known)) if message.starts_with("unknown field") => Invalid::unknown_field(&path, wrong, known),
            Some((wrong, known)) if message.starts_with("unknown variant") => {
                Invalid::new(&path, unknown("value", wrong, known))
            }
            _ => Invalid::new(&path, message),
        }
    })
}

/// YAML reads a key with no value as null. Where `decode` cannot take that, the field is left out and gets its default.
///
/// Other nulls stay: a patch needs them, and an unknown field must still be an error.
pub fn with_defaults<T>(value: &Value, decode: impl Fn(&Value) -> Result<T, Invalid>) -> Result<T, Invalid> {
    let mut value = value.clone();
    for _ in 0..MAX_EMPTY_FIELDS {
        match decode(&value) {
            Err(invalid) if !invalid.is_unknown_field && remove_null(&mut value, &invalid.field) => {}
            decoded => return decoded,
        }
    }
    decode(&value)
}

fn remove_null(value: &mut Value, field: &str) -> bool {
    let pointer = format!("/{}", field.replace(['.', '['], "/").replace(']', ""));
    let Some((parent, key)) = pointer.rsplit_once('/') else {
        return false;
    };
    let fields = value.pointer_mut(parent).and_then(Value::as_object_mut);
    fields.is_some_and(|fields| fields.get(key).is_some_and(Value::is_null) && fields.remove(key).is_some())
}

/// Every non-empty document of a YAML or JSON file.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, Invalid> {
    read_documents(bytes, yaml::documents)
}

/// The same for kubectl's output, where it is only judged and never written back.
pub fn printed_documents(bytes: &[u8]) -> Result<Vec<Value>, Invalid> {
    read_documents(bytes, yaml::printed_documents)
}

fn read_documents(bytes: &[u8], as_yaml: fn(&str) -> Result<Vec<Value>, Invalid>) -> Result<Vec<Value>, Invalid> {
    let text = text(bytes, MAX_FILE_BYTES)?;
    // `kubectl get -o json` run twice into one file gives JSON values back to back, which is not YAML.
    let as_json: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(&text).into_iter().collect();
    let mut documents = as_json.or_else(|_| as_yaml(&text))?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// Replaces each `List`, or typed list such as `PodList`, with its items. A typed list's items get their `kind`.
pub fn flatten_lists(documents: Vec<Value>) -> Vec<Value> {
    let mut objects = Vec::new();
    for mut document in documents {
        let item_kind = document["kind"]
            .as_str()
            .and_then(|kind| kind.strip_suffix("List"))
            .map(str::to_owned);
        match (item_kind, document.get_mut("items").map(Value::take)) {
            (Some(kind), Some(Value::Array(mut items))) => {
                for item in items
                    .iter_mut()
                    .filter_map(Value::as_object_mut)
                    .filter(|_| !kind.is_empty())
                {
                    item.entry("kind").or_insert_with(|| kind.as_str().into());
                }
                objects.extend(flatten_lists(items));
            }
            (Some(_), Some(Value::Null)) => {}
            _ => objects.push(document),
        }
    }
    objects
}

/// The same, read straight into `T`: so an error has its line, and an unquoted `1.10` stays that text.
pub fn typed_documents<T: DeserializeOwned + Send>(bytes: &[u8]) -> Result<Vec<T>, Invalid> {
    Ok(yaml::documents::<Option<T>>(&text(bytes, MAX_WRITTEN_BYTES)?)?
        .into_iter()
        .flatten()
        .collect())
}

/// As `decode`, but a number or a boolean may stand where text is wanted, as it may in a YAML file.
pub fn decode_as_yaml<T: DeserializeOwned + Send>(value: &Value) -> Result<T, Invalid> {
    yaml::decode(&value.to_string())
}

/// Reads each item, and puts its place in the list on any complaint.
pub fn each<T, U>(field: &str, items: &[T], read: impl Fn(&T) -> Result<U, Invalid>) -> Result<Vec<U>, Invalid> {
    let read = |(index, item)| read(item).map_err(|invalid| invalid.within(&format!("{field}[{index}]")));
    items.iter().enumerate().map(read).collect()
}

/// PowerShell's `>` writes UTF-16 with a byte order mark.
pub fn text(bytes: &[u8], limit: usize) -> Result<String, Invalid> {
    if bytes.len() > limit {
        return Err(Invalid::new("", format!("larger than {} MiB", limit >> 20)));
    }
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<u16>>()).ok()
    };
    let decoded = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    decoded.ok_or_else(|| Invalid::new("", "not UTF-8 or UTF-16 text: save the file as UTF-8"))
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Sample {
        #[expect(dead_code)]
        replicas: u16,
    }

    #[test]
    fn a_decoding_error_names_its_field() {
        let complaint = |value| decode::<Sample>(&value).unwrap_err().to_string();
        assert_eq!(complaint(json!({})), "replicas: this field is required");
        assert_eq!(
            complaint(json!({"replica": 1})),
            r#"replica: no field "replica" (did you mean "replicas"?); there are: replicas"#
        );
        assert!(complaint(json!({"replicas": "2"})).starts_with("replicas: invalid type"));
        assert_eq!(complaint(json!([1])), "expected an object");
    }

    #[test]
    fn files_as_people_save_them_read_the_same() {
        let expected = vec![json!({"a": 1}), json!({"b": "no"})];
        let clean = "a: 1\n---\nb: no\n";
        let utf16: Vec<u8> = [0xFEFF]
            .into_iter()
            .chain(clean.encode_utf16())
            .flat_map(u16::to_le_bytes)
            .collect();
        for bytes in [
            clean.as_bytes(),
            b"\xEF\xBB\xBFa: 1\r\n---\r\nb: no\r\n",
            b"---\n# note\n---\na: 1\n---\n---\nb: no",
            b"{\"a\": 1}\n{\"b\": \"no\"}",
            &utf16,
        ] {
            assert_eq!(documents(bytes).unwrap(), expected);
        }
    }
}

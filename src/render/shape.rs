//! Holds an object, or a patch of one, to the fields that Kubernetes knows. Its own types would drop the others.

use std::{
    any::type_name,
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use k8s_openapi::api::{apps, autoscaling, batch, core, networking, policy, rbac};
use parking_lot::Mutex;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::Value;

use crate::{
    objects::{kinds::Kind, scaler::StackableScalerSpec},
    util::input::{self, Invalid},
};

/// A schema without its prose.
enum Shape {
    Any,
    Text,
    Boolean,
    Fields(BTreeMap<String, Shape>),
    Map(Box<Shape>),
    List(Box<Shape>),
}

/// Refuses an unknown field. A number or a boolean that stands where text is wanted becomes that text.
pub fn conform(kind: Kind, object: &mut Value) -> Result<(), Invalid> {
    macro_rules! by_name {
        ($($group:ident::$version:ident::{$($name:ident),*}),*) => {
            match kind.name {
                $($(stringify!($name) => conform_to::<$group::$version::$name>(object),)*)*
                "StackableScaler" => object.get_mut("spec").map_or(Ok(()), |spec| {
                    conform_to::<StackableScalerSpec>(spec).map_err(|invalid| invalid.within("spec"))
                }),
                _ => Ok(()),
            }
        };
    }
    by_name!(
        apps::v1::{Deployment, StatefulSet},
        autoscaling::v2::{HorizontalPodAutoscaler},
        batch::v1::{CronJob, Job},
        core::v1::{ConfigMap, LimitRange, Node, PersistentVolumeClaim, Pod, ResourceQuota, Secret, Service, ServiceAccount},
        networking::v1::{Ingress, NetworkPolicy},
        policy::v1::{PodDisruptionBudget},
        rbac::v1::{Role, RoleBinding}
    )
}

pub fn conform_to<T: JsonSchema>(value: &mut Value) -> Result<(), Invalid> {
    static SHAPES: LazyLock<Mutex<BTreeMap<&str, Arc<Shape>>>> = LazyLock::new(Mutex::default);
    let generate = || {
        let generator = SchemaSettings::default()
            .with(|settings| settings.inline_subschemas = true)
            .into_generator();
        Arc::new(Shape::of(generator.into_root_schema_for::<T>().as_value()))
    };
    let shape = SHAPES.lock().entry(type_name::<T>()).or_insert_with(generate).clone();
    shape.hold(value)
}

impl Shape {
    fn of(schema: &Value) -> Self {
        match (
            schema["type"].as_str(),
            schema["properties"].as_object(),
            &schema["additionalProperties"],
        ) {
            (_, Some(fields), _) => Self::Fields(
                fields
                    .iter()
                    .map(|(name, field)| (name.clone(), Self::of(field)))
                    .collect(),
            ),
            (Some("object"), None, values) => Self::Map(Box::new(Self::of(values))),
            (Some("array"), ..) => Self::List(Box::new(Self::of(&schema["items"]))),
            (Some("string"), ..) if schema["format"] != "int-or-string" => Self::Text,
            (Some("boolean"), ..) => Self::Boolean,
            _ => Self::Any,
        }
    }

    fn hold(&self, value: &mut Value) -> Result<(), Invalid> {
        match (self, value) {
            // kubectl reads YAML 1.1, which has further words for the two.
            (Self::Boolean, word @ Value::String(_)) => {
                *word = match word.as_str().unwrap_or_default().to_lowercase().as_str() {
                    "true" | "yes" | "y" | "on" => true.into(),
                    "false" | "no" | "n" | "off" => false.into(),
                    _ => return Err(Invalid::new("", "expected true or false")),
                };
                Ok(())
            }
            (Self::Any | Self::Boolean, _) | (_, Value::Null) | (Self::Text, Value::String(_)) => Ok(()),
            (Self::Text, scalar @ (Value::Number(_) | Value::Bool(_))) => {
                *scalar = scalar.to_string().into();
                Ok(())
            }
            (Self::List(shape), Value::Array(items)) => (items.iter_mut().enumerate()).try_for_each(|(index, item)| {
                shape
                    .hold(item)
                    .map_err(|invalid| invalid.within(&format!("[{index}]")))
            }),
            (Self::Map(shape), Value::Object(fields)) => fields
                .iter_mut()
                .try_for_each(|(key, field)| shape.hold(field).map_err(|invalid| invalid.within(key))),
            // A patch's directives begin with a dollar sign.
            (Self::Fields(shapes), Value::Object(fields)) => fields
                .iter_mut()
                .filter(|(key, _)| !key.starts_with('$'))
                .try_for_each(|(key, field)| {
                    let unknown = || Invalid::new("", input::unknown("field", key, &Vec::from_iter(shapes.keys())));
                    let held = shapes.get(key).ok_or_else(unknown).and_then(|shape| shape.hold(field));
                    held.map_err(|invalid| invalid.within(key))
                }),
            (Self::Text, _) => Err(Invalid::new("", "expected text")),
            (Self::List(_), _) => Err(Invalid::new("", "expected a list")),
            (Self::Map(_) | Self::Fields(_), _) => Err(Invalid::new("", "expected an object")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::kinds;

    #[test]
    fn a_mode_and_a_switch_are_read_as_kubectl_reads_them() {
        let written = b"spec: {enableServiceLinks: no, volumes: [{name: no, secret: {defaultMode: 0644}}]}";
        let mut pod = input::documents(written).unwrap().remove(0);
        conform(kinds::POD, &mut pod).unwrap();
        let volume = json!({"name": "no", "secret": {"defaultMode": 420}});
        assert_eq!(pod["spec"], json!({"enableServiceLinks": false, "volumes": [volume]}));
    }

    #[test]
    fn a_number_becomes_text_only_where_text_is_wanted() {
        let pod = |env: Value| json!({"spec": {"containers": [{"$patch": "merge", "env": [{"value": env}], "readinessProbe": {"periodSeconds": 1, "tcpSocket": {"port": 80}}}]}});
        let mut written = pod(json!(8080));
        conform(kinds::POD, &mut written).unwrap();
        assert_eq!(written, pod(json!("8080")));
    }

    #[test]
    fn a_wrong_field_is_named_with_the_nearest_right_one() {
        let invalid = conform(kinds::POD, &mut json!({"spec": {"containers": [{"imgae": "a"}]}})).unwrap_err();
        assert_eq!(invalid.field, "spec.containers[0].imgae");
        assert!(invalid.message.contains(r#"did you mean "image""#), "{invalid}");
        assert_eq!(
            conform(kinds::DEPLOYMENT, &mut json!({"spec": {"template": 1}}))
                .unwrap_err()
                .field,
            "spec.template"
        );
    }
}

//! Keeps one object that cannot be decoded from failing its whole list or watch.
//!
//! kube has a type of this name, which copies each object twice and compiles a further decoder for each kind.

use std::borrow::Cow;

use kube::{Resource, api::ObjectMeta};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct DeserializeGuard<K>(pub Result<K, InvalidObject>);

#[derive(Clone, Debug)]
pub struct InvalidObject {
    pub error: String,
    pub metadata: ObjectMeta,
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for DeserializeGuard<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = Value::deserialize(deserializer)?;
        Ok(Self(match K::deserialize(&object) {
            Ok(decoded) => Ok(decoded),
            Err(error) => Err(InvalidObject {
                error: error.to_string(),
                metadata: ObjectMeta::deserialize(&object["metadata"]).map_err(D::Error::custom)?,
            }),
        }))
    }
}

impl<K: Resource> Resource for DeserializeGuard<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(of: &K::DynamicType) -> Cow<'_, str> {
        K::kind(of)
    }

    fn group(of: &K::DynamicType) -> Cow<'_, str> {
        K::group(of)
    }

    fn version(of: &K::DynamicType) -> Cow<'_, str> {
        K::version(of)
    }

    fn plural(of: &K::DynamicType) -> Cow<'_, str> {
        K::plural(of)
    }

    fn metadata_api() -> bool {
        K::metadata_api()
    }

    fn meta(&self) -> &ObjectMeta {
        match &self.0 {
            Ok(object) => object.meta(),
            Err(invalid) => &invalid.metadata,
        }
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        match &mut self.0 {
            Ok(object) => object.meta_mut(),
            Err(invalid) => &mut invalid.metadata,
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;
    use kube::ResourceExt;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_misshapen_object_keeps_its_name_and_spares_its_neighbours() {
        let named = |name: &str, replicas: Value| json!({"metadata": {"name": name}, "spec": {"replicas": replicas}});
        let list = json!([named("bad", json!("two")), named("good", json!(2))]).to_string();
        let [bad, good]: [DeserializeGuard<Deployment>; 2] = serde_json::from_str(&list).unwrap();
        assert_eq!([bad.name_any(), good.name_any()], ["bad", "good"]);
        assert!(bad.0.unwrap_err().error.contains("expected i32"));
        assert_eq!(good.0.unwrap().spec.unwrap().replicas, Some(2));
    }
}

//! Schemas and defaults that several custom resources share.

use schemars::{Schema, SchemaGenerator, json_schema};

pub fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub fn any_objects(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": any_object(generator)})
}

pub fn any_value(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

pub const OBJECT_NAME: &str = r"^[a-z0-9][a-z0-9.-]*$";
pub const DNS_LABEL: &str = r"^[a-z0-9][a-z0-9-]*$";
pub const URL_PATH: &str = r"^/[A-Za-z0-9._~%/?=&-]*$";

pub fn http_port() -> i32 {
    80
}

pub fn root_path() -> String {
    "/".to_owned()
}

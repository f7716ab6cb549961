//! `bad-image`

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::{Value, json};

use super::patch::PatchFault;
use crate::{
    faults::{
        crd::FaultSpec,
        descriptor::{AuthorRight, Family, FaultKind, Kills, Parameter, Targets, WithoutServer},
        rules::shorthands,
    },
    util::error::Refusal,
};

pub static KIND: FaultKind = FaultKind {
    family: Family::Object,
    targets: Targets::Workload,
    author_right: AuthorRight::PatchTarget,
    needs_helper: false,
    parameters: &[Parameter::Container],
    kills: Kills::Nothing,
    effect: "Sets an image that does not exist",
    observed_when: "A new pod fails, or replicas are lost",
    if_the_server_dies: WithoutServer::IsUndoneOnReturn,
    injector: &PatchFault { patch },
};

fn patch(spec: &FaultSpec, template: &PodTemplateSpec) -> Result<Value, Refusal> {
    shorthands::patch(spec, template, |_| json!({"image": shorthands::MISSING_IMAGE}))
}

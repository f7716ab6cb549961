//! Which namespaces breakfix may change.

use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use super::labels;
use crate::util::error::Refusal;

pub fn may_change(namespace: &Namespace) -> Result<(), Refusal> {
    if [labels::ENABLED, labels::EPISODE]
        .iter()
        .any(|key| labels::is_true(&namespace.metadata, key))
    {
        return Ok(());
    }
    Err(Refusal(format!(
        "namespace {} is not labelled {}=true",
        namespace.name_any(),
        labels::ENABLED
    )))
}

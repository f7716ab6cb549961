//! Cordons, and the guard for every write to a node.

use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt, api::ListParams};

use super::{Actor, Error, Output};
use crate::{
    cluster::caches::Write,
    objects::{kinds, nodes},
    util::input,
};

pub async fn run(actor: &mut Actor<'_>, name: &str, cordon: bool) -> Output {
    guard(actor, name, cordon).await?;
    let metadata = actor.node(name).cordon(cordon).await?.metadata;
    actor.writes.push(Write {
        kind: kinds::NODE,
        metadata,
        deleted: false,
    });
    Ok(format!(
        "node/{name} {}",
        if cordon { "cordoned" } else { "uncordoned" }
    ))
}

/// By the nodes as they are now, read live.
pub async fn guard(actor: &Actor<'_>, name: &str, takes_it_out: bool) -> Result<(), Error> {
    let listed = Api::<Node>::all(actor.client.clone())
        .list(&ListParams::default())
        .await?;
    let all: Vec<&Node> = listed.iter().collect();
    let Some(target) = all.iter().find(|node| node.name_any() == name) else {
        let names: Vec<String> = all.iter().map(|node| node.name_any()).collect();
        return Err(Error::Refused(input::unknown("node", name, &names)));
    };
    if !actor.may_write_nodes {
        return Err(Error::Refused(
            "this episode shares the nodes with others, and may not change them".to_owned(),
        ));
    }
    let own_node = &actor.cluster.settings.node;
    let allowed = if takes_it_out {
        nodes::may_take_out(target, &all, own_node)
    } else {
        nodes::may_change(target, own_node)
    };
    allowed.map_err(|refusal| Error::Refused(refusal.0))
}

//! From Pending to Preparing: find a place for the episode, and make its plan.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use k8s_openapi::api::{core::v1::Node, storage::v1::StorageClass};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    actions::types::Manifest,
    cluster::{Cluster, KubeContext, authors},
    episodes::{
        self, Episodes,
        crd::{Episode, Reuse},
        holds,
        rules::{admission::Admission, episode_nodes, preparation, reuse},
        sandbox::{existing_namespace, spares},
        types::Phase,
    },
    faults::crd::FaultType,
    objects::{kinds, labels, nodes, snapshot::Shared},
    scenarios::{
        self,
        crd::{Need, Scenario},
        rules::{Plan, PlanContext, PlanOptions, Step, pods},
        types::AWAITS_APPS_IMAGE,
    },
    util::input,
};

pub enum Admitted {
    Yes(Box<Episode>),
    NoPlace,
    /// It has been ended with a harness error.
    Failed,
}

/// Where an episode plays.
pub struct Site {
    pub namespace: String,
    pub reuse: Option<Reuse>,
}

pub async fn run(episodes: &Episodes, episode: &Episode) -> Result<Admitted> {
    let cluster = &episodes.cluster;
    let _admission_lock = match episode.spec.reuse {
        true => spares::lock_after_those_just_ended(episodes).await,
        false => episodes.admission_lock.lock().await,
    };
    if episodes.admit(episode, false)? != Admission::Now || cluster.awaits_isolation() {
        return Ok(Admitted::NoPlace);
    }
    // An Episode made with kubectl may be named after its scenario. Its namespace must not be.
    let account = Some(episode.name_any())
        .filter(|name| is_id(name))
        .unwrap_or_else(new_id);
    let workers = breakable_workers(cluster);
    let planned = scenario(cluster, episode).and_then(|scenario| {
        let (site, plan) = find_site(episodes, &scenario, episode, &account, &workers)?;
        Ok((episodes::version(&scenario), site, plan))
    });
    let (scenario_version, Site { namespace, reuse }, plan) = match planned {
        Ok(planned) => planned,
        Err(error) => {
            return episodes
                .fail(episode, &format!("{error:#}"))
                .await
                .map(|_| Admitted::Failed);
        }
    };
    let mut changeable = cluster.caches.nodes.list("");
    changeable.retain(|node| {
        plan.nodes.contains(&node.name_any()) && nodes::may_change(node, &cluster.settings.node).is_ok()
    });
    let limits = preparation::TimeLimits::of(&episode.spec, plan.rules.start_time());
    let preparation = preparation::begin(workers, limits, episodes.now());
    let admitted = episodes
        .update(episode, |status| {
            status.phase = Phase::Preparing;
            status.preparation = Some(preparation.clone());
            status.namespace = Some(namespace.clone());
            status.reuse.clone_from(&reuse);
            status.account = Some(account.clone());
            status.rules = Some(plan.rules.clone());
            status.scenario_version = Some(scenario_version.clone());
            status.nodes = changeable.iter().map(|node| episode_nodes::record(node)).collect();
        })
        .await?;
    episodes.plans.lock().insert(episode.name_any(), Arc::new(plan));
    Ok(Admitted::Yes(Box::new(admitted)))
}

/// The caller holds the admission lock.
fn find_site(
    episodes: &Episodes,
    scenario: &Scenario,
    episode: &Episode,
    account: &str,
    workers: &[String],
) -> Result<(Site, Plan)> {
    let cluster = &episodes.cluster;
    let planned = |namespace, reuse| {
        let site = Site { namespace, reuse };
        checked_plan(cluster, scenario, episode, &site, workers).map(|plan| (site, plan))
    };
    if !episode.spec.reuse || !reuse::applies_to(&scenario.spec) {
        return planned(
            holds::existing_namespace(cluster, episode).unwrap_or(account.to_owned()),
            None,
        );
    }
    if let Some((namespace, spare)) = spares::oldest(episodes) {
        let (site, plan) = planned(namespace, Some(spare))?;
        if reuse::can_take_a_spare(&plan) {
            return Ok((site, plan));
        }
    }
    let first = Reuse {
        secret: episode.uid().unwrap_or_default(),
        ..Reuse::default()
    };
    // Not the episode's id, which would tell that the app is new.
    planned(new_id(), Some(first))
}

pub fn new_id() -> String {
    // Without vowels, so that no word can turn up in it.
    let alphabet = b"bcdfghjklmnpqrstvwxz0123456789";
    format!(
        "ep-{}",
        (0..12)
            .map(|_| char::from(alphabet[fastrand::usize(..alphabet.len())]))
            .collect::<String>()
    )
}

fn breakable_workers(cluster: &Cluster) -> Vec<String> {
    let all = cluster.caches.nodes.list("");
    nodes::breakable(
        &all.iter().map(|seen| &seen.object).collect::<Vec<&Node>>(),
        &cluster.settings.node,
    )
}

/// Why this installation cannot play the scenario, if it cannot.
pub fn unsupported(cluster: &Cluster, Scenario { spec, .. }: &Scenario) -> Option<String> {
    let may_change = |node: &Node| nodes::may_change(node, &cluster.settings.node).is_ok();
    let needs_helper =
        |fault: &Value| input::decode(&fault["type"]).is_ok_and(|name: FaultType| name.kind().needs_helper);
    // An episode's fault lasts as long as the agent takes.
    let repaired = || {
        let all = cluster.caches.nodes.list("");
        all.iter()
            .filter(|node| may_change(node))
            .find_map(|node| Some(nodes::may_stay_down(node, Duration::MAX).err()?.0))
    };
    if spec.needs.contains(&Need::MetricsApi) && !cluster.usage.has_metrics_api() {
        Some("it needs metrics.k8s.io, from metrics-server or the chart value metricsApi.enabled".to_owned())
    } else if spec.needs.contains(&Need::Prometheus) && cluster.settings.incidents.prometheus_url.is_none() {
        Some("it needs the chart value prometheus.url".to_owned())
    } else if spec.faults.iter().any(needs_helper) && cluster.settings.helper_namespace.is_none() {
        Some("its fault needs the chart value helper.enabled".to_owned())
    } else if spec.is_exclusive() && !cluster.caches.nodes.list("").iter().any(|node| may_change(node)) {
        Some("it needs a worker labelled breakfix.dev/expendable=true that does not run breakfix".to_owned())
    } else if let Some(why) = spec
        .faults
        .iter()
        .any(|it| it["type"] == "node-not-ready")
        .then(repaired)
        .flatten()
    {
        Some(why)
    } else if let Some(namespace) = spec.existing_namespace() {
        existing_namespace::refusal(cluster, namespace)
    } else if let Some(why) = cluster.lack_of_isolation() {
        Some(why)
    } else if spec.app["builtin"].is_string() && !has_a_default_storage_class(cluster) {
        Some("its store needs a default StorageClass, and the cluster has none".to_owned())
    } else if cluster.settings.incidents.apps_image.is_none() && spec.needs_apps_image() {
        Some("it needs the chart value apps.image".to_owned())
    } else {
        (cluster.awaits_apps_image() && spec.needs_apps_image()).then(|| AWAITS_APPS_IMAGE.to_owned())
    }
}

fn has_a_default_storage_class(cluster: &Cluster) -> bool {
    let marks = [
        "storageclass.kubernetes.io/is-default-class",
        "storageclass.beta.kubernetes.io/is-default-class",
    ];
    let classes = cluster.caches.of::<StorageClass>().list("");
    classes.iter().any(|class| {
        marks
            .iter()
            .any(|mark| labels::annotation(&class.metadata, mark) == Some("true"))
    })
}

fn is_id(name: &str) -> bool {
    let is_drawn = |c: char| c.is_ascii_alphanumeric() && !"aeiouy".contains(c);
    name.strip_prefix("ep-")
        .is_some_and(|rest| rest.len() == 12 && rest.chars().all(is_drawn))
}

pub fn scenario(cluster: &Cluster, episode: &Episode) -> Result<Shared<Scenario>> {
    let name = &episode.spec.scenario;
    let found = cluster.caches.of::<Scenario>().get("", name);
    found.ok_or_else(|| anyhow!("there is no Scenario {name:?}"))
}

/// The same arguments give the same plan.
pub fn plan(
    cluster: &Cluster,
    scenario: &Scenario,
    episode: &Episode,
    Site { namespace, reuse }: &Site,
    workers: &[String],
) -> Result<Plan> {
    let ctx = PlanContext {
        namespace,
        image: &cluster.settings.image,
        workers,
        apps_image: cluster.settings.incidents.apps_image.as_deref().unwrap_or_default(),
        system_namespace: &cluster.settings.namespace,
        // Random, and shown only to those who may read the Episode.
        secret: (reuse.as_ref().map(|it| &*it.secret).or(episode.metadata.uid.as_deref())).unwrap_or_default(),
    };
    let options = PlanOptions {
        scenario: episode.spec.scenario.clone(),
        seed: episode.spec.seed,
        max_steps: episode.spec.max_steps,
        time_limit: episode.spec.time_limit,
        draw_names: episode.spec.draw_names,
        without_noise: episode.spec.without_noise,
        is_reused: reuse.is_some(),
        extra_start_time: cluster.settings.incidents.extra_start_time,
        is_prepared: episode.spec.prepared_for.is_some(),
    };
    let plan = scenarios::rules::plan(&scenario.spec, &options, &ctx);
    let mut plan = plan.map_err(|invalid| anyhow!("the Scenario is invalid: {invalid}"))?;
    if cluster.settings.incidents.no_pod_ids {
        let of_faults = plan.steps.iter_mut().filter_map(|step| match step {
            Step::Create(manifest) => Some(&mut manifest.object),
            Step::Patch(step) => Some(&mut step.patch),
            _ => None,
        });
        plan.objects
            .iter_mut()
            .map(|manifest| &mut manifest.object)
            .chain(of_faults)
            .for_each(pods::drop_ids);
    }
    Ok(plan)
}

/// With what only the cluster can add to it, or say against it.
fn checked_plan(
    cluster: &Cluster,
    scenario: &Scenario,
    episode: &Episode,
    site: &Site,
    workers: &[String],
) -> Result<Plan> {
    if let Some(why) = unsupported(cluster, scenario) {
        bail!("{why}");
    }
    ensure!(
        episode.spec.prepared_for.is_none() || scenario.spec.can_wait(),
        "this scenario cannot be prepared ahead"
    );
    if scenario.spec.is_exclusive() && workers.is_empty() {
        bail!("breaking a node needs two Ready and schedulable workers, one of them expendable");
    }
    let mut plan = plan(cluster, scenario, episode, site, workers)?;
    let mut existing = Vec::new();
    if let Some(scope) = &mut plan.rules.scope {
        let snapshot = cluster.caches.snapshot(&site.namespace)?;
        plan.rules.workloads = existing_namespace::sizes(&snapshot, &plan.rules.workloads)?;
        scope.add_workloads(plan.rules.workloads.keys(), &snapshot);
        let services = snapshot.services.iter().map(|seen| &seen.object);
        existing.extend(services.map(|found| Manifest {
            kind: kinds::SERVICE,
            name: found.name_any(),
            object: json!(found),
        }));
    }
    scenarios::rules::names::check_services(&plan, &existing)
        .map_err(|wrong| anyhow!("the app cannot come up: {}", wrong.message))?;
    Ok(plan)
}

/// The server vouches for its own library.
pub async fn check_author(cluster: &Cluster, episode: &Episode) -> Result<()> {
    let scenario = scenario(cluster, episode)?;
    match authors::check(cluster, &scenario.object)
        .await
        .doing("reading the installation")?
    {
        Err(why)
            if !scenarios::rules::library::scenarios()?
                .iter()
                .any(|built_in| built_in.spec == scenario.spec) =>
        {
            bail!("the Scenario is not played: {why}")
        }
        _ => Ok(()),
    }
}

//! Which pods a fault hits: chosen by seed, within the cap on a workload's share, and followed when they are replaced.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::{
    ResourceExt,
    api::ObjectMeta,
    core::{Selector, SelectorExt},
};

use crate::{
    faults::{
        crd::{FaultSpec, FaultType, MAX_VICTIMS, Target, TargetKind, Victim, VictimState},
        descriptor::Kills,
    },
    objects::{
        health::{
            Workload,
            pod::{self, owner},
        },
        labels, selector,
        snapshot::Snapshot,
    },
    util::{error::Refusal, input},
};

/// On a namespace: its own cap, in place of the chart's.
pub const MAX_PERCENT: &str = "breakfix.dev/max-percent";

const ZONE: &str = "topology.kubernetes.io/zone";
/// The most pods that a Fault's status lists. More would make it too large to store.
const MAX_RECORDED: usize = 1000;

/// The most that faults may hit of one workload, in percent.
#[derive(Clone, Copy, Debug)]
pub struct Cap(pub u8);

impl Cap {
    pub const NONE: Self = Self(100);

    pub fn of(namespace: &ObjectMeta, default: u8) -> Result<Self, Refusal> {
        let Some(text) = labels::annotation(namespace, MAX_PERCENT) else {
            return Ok(Self(default));
        };
        let percent = text.parse().ok().filter(|percent| (1..=100).contains(percent));
        percent.map(Self).ok_or_else(|| {
            Refusal(format!(
                "the namespace's annotation {MAX_PERCENT} must be from 1 to 100"
            ))
        })
    }

    /// Never none, or a workload with one replica could not be tested at all.
    pub fn allowance(self, size: usize) -> usize {
        (size * usize::from(self.0) / 100).max(1)
    }

    pub fn exceeded(self, by: &str) -> String {
        format!(
            "{by} is over the cap of {}% of a workload: the namespace's annotation {MAX_PERCENT} raises it",
            self.0
        )
    }
}

pub fn workloads(snapshot: &Snapshot) -> impl Iterator<Item = Workload<'_>> {
    let deployments = snapshot.deployments.iter().map(|seen| Workload::Deployment(seen));
    deployments.chain(snapshot.statefulsets.iter().map(|seen| Workload::StatefulSet(seen)))
}

pub fn workload_of<'a>(owner: &str, snapshot: &'a Snapshot) -> Option<Workload<'a>> {
    workloads(snapshot).find(|workload| owner.split_once('/') == Some((workload.kind().name, workload.name())))
}

pub fn active_pods(snapshot: &Snapshot) -> impl Iterator<Item = &Pod> {
    snapshot
        .pods
        .iter()
        .map(|seen| &seen.object)
        .filter(|found| pod::is_active(found))
}

pub fn size(of: &str, snapshot: &Snapshot) -> usize {
    match workload_of(of, snapshot) {
        Some(workload) => workload.counts().wanted.unsigned_abs() as usize,
        None => active_pods(snapshot).filter(|found| owner(found) == of).count(),
    }
}

fn parse_selector(text: &str) -> Result<Selector, Refusal> {
    let parsed = selector::parse(text)?;
    if parsed.selects_all() {
        return Err(Refusal::new("the selector is empty, and would select every pod"));
    }
    Ok(parsed)
}

/// The target's pods that are neither finished nor leaving. A wrong name's error says which names exist.
pub fn pods_of<'a>(target: &Target, snapshot: &'a Snapshot) -> Result<Vec<&'a Pod>, Refusal> {
    let zone_of = |node: &str| {
        let found = snapshot
            .nodes
            .iter()
            .find(|found| found.metadata.name.as_deref() == Some(node))?;
        labels::label(&found.metadata, ZONE)
    };
    let mut pods = pods_anywhere(target, snapshot)?;
    pods.retain(|found| {
        let node = pod::node_name(found);
        target.node.as_deref().is_none_or(|wanted| node == Some(wanted))
            && target
                .zone
                .as_deref()
                .is_none_or(|wanted| node.and_then(zone_of) == Some(wanted))
    });
    Ok(pods)
}

fn pods_anywhere<'a>(target: &Target, snapshot: &'a Snapshot) -> Result<Vec<&'a Pod>, Refusal> {
    let kind = target.kind.kind();
    let unknown = |names: Vec<&str>| input::unknown(&kind.to_string(), &target.name, &names);
    let all = active_pods(snapshot);
    match (target.kind, &target.selector) {
        (TargetKind::Pod, Some(text)) => {
            let selector = parse_selector(text)?;
            Ok(all.filter(|found| selector.matches(found.labels())).collect())
        }
        (TargetKind::Pod, None) if !target.is_named() => Ok(all.collect()),
        (TargetKind::DaemonSet | TargetKind::Job, _) => {
            let name_of = |found: &'a Pod| Some(&*pod::controller(found).filter(|owner| owner.kind == kind.name)?.name);
            let own: Vec<&Pod> = all.filter(|found| name_of(found) == Some(&target.name)).collect();
            if own.is_empty() {
                let names = BTreeSet::from_iter(active_pods(snapshot).filter_map(name_of));
                return Err(Refusal(input::unknown(
                    &format!("running {kind}"),
                    &target.name,
                    &Vec::from_iter(names),
                )));
            }
            Ok(own)
        }
        (TargetKind::Pod, None) => {
            let names = || {
                active_pods(snapshot)
                    .filter_map(|found| found.metadata.name.as_deref())
                    .collect()
            };
            let named: Vec<&Pod> = all
                .filter(|found| found.metadata.name.as_ref() == Some(&target.name))
                .collect();
            if named.is_empty() {
                Err(Refusal(unknown(names())))
            } else {
                Ok(named)
            }
        }
        (TargetKind::Deployment | TargetKind::StatefulSet, _) => {
            let names = || {
                workloads(snapshot)
                    .filter(|other| other.kind() == kind)
                    .map(Workload::name)
                    .collect()
            };
            let workload = Workload::find(snapshot, kind, &target.name).ok_or_else(|| Refusal(unknown(names())))?;
            Ok(all.filter(|found| workload.owns(found)).collect())
        }
        (TargetKind::Service | TargetKind::ConfigMap | TargetKind::Node, _) => Ok(Vec::new()),
    }
}

/// Whether two targets of one namespace are the same object, or have a pod in common.
pub fn overlap(one: &Target, other: &Target, snapshot: &Snapshot) -> bool {
    let [ones, others] = [one, other].map(|target| pods_of(target, snapshot).unwrap_or_default());
    one.to_string() == other.to_string()
        || ones
            .iter()
            .any(|found| others.iter().any(|theirs| theirs.metadata.uid == found.metadata.uid))
}

/// A static pod's mirror is only a picture of it.
pub fn can_be_hit(found: &Pod) -> bool {
    pod::phase(found) == "Running" && !crate::objects::drain::is_mirror(found)
}

/// Whether the fault would be the end of the pod, because nothing would replace it or start it again.
fn would_be_lost(found: &Pod, fault_type: FaultType) -> bool {
    let has_a_controller = found
        .owner_references()
        .iter()
        .any(|owner| owner.controller == Some(true));
    let restarts = found
        .spec
        .as_ref()
        .is_none_or(|spec| spec.restart_policy.as_deref() != Some("Never"));
    match fault_type.kind().kills {
        Kills::Pod => !has_a_controller,
        Kills::Container => !has_a_controller && !restarts,
        Kills::Nothing => false,
    }
}

fn victim(found: &Pod) -> Victim {
    Victim {
        name: found.name_any(),
        uid: found.uid().unwrap_or_default(),
        owner: owner(found),
        state: VictimState::Chosen,
    }
}

impl Victim {
    /// Unless it has gone, is leaving or has finished.
    pub fn pod<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a Pod> {
        active_pods(snapshot).find(|found| found.metadata.uid.as_ref() == Some(&self.uid))
    }
}

/// Counts victims against each owner's allowance.
struct Tally<'a> {
    snapshot: &'a Snapshot,
    cap: Cap,
    /// The victims' UIDs. A pod that two faults hit counts once.
    taken: HashMap<String, BTreeSet<String>>,
}

impl Tally<'_> {
    fn admits(&mut self, victim: &Victim) -> bool {
        let taken = self.taken.entry(victim.owner.clone()).or_default();
        let has_room = self.cap.0 >= 100 || taken.len() < self.cap.allowance(size(&victim.owner, self.snapshot));
        if has_room {
            taken.insert(victim.uid.clone());
        }
        taken.contains(&victim.uid)
    }

    fn count(&mut self, victim: &Victim) {
        self.taken
            .entry(victim.owner.clone())
            .or_default()
            .insert(victim.uid.clone());
    }
}

/// `elsewhere` are the victims of other faults, which count towards the cap.
pub fn choose(spec: &FaultSpec, snapshot: &Snapshot, cap: Cap, elsewhere: &[Victim]) -> Result<Vec<Victim>, Refusal> {
    let target = &spec.target;
    let hittable = pods_of(target, snapshot)?.into_iter().filter(|found| can_be_hit(found));
    let (spared, candidates): (Vec<&Pod>, Vec<&Pod>) = hittable.partition(|found| would_be_lost(found, spec.r#type));
    if let (Some(only), []) = (spared.first(), &candidates[..]) {
        return Err(Refusal(format!(
            "pod {} has no controller, so {} would end it for good",
            only.name_any(),
            spec.r#type
        )));
    }
    let mut candidates: Vec<Victim> = candidates.into_iter().map(victim).collect();
    let running = candidates.len();
    let wanted = match spec.percent {
        Some(percent) => (running * percent.unsigned_abs() as usize / 100).max(1),
        None => spec.count.map_or(1, |count| count.unsigned_abs() as usize),
    };
    if running == 0 {
        return Err(Refusal(format!("there is no running pod among {target}")));
    } else if wanted > running {
        return Err(Refusal(format!(
            "the count is {wanted}, and only {running} of {target} are running"
        )));
    } else if wanted > MAX_VICTIMS {
        return Err(Refusal(format!(
            "that is {wanted} pods, and one fault hits at most {MAX_VICTIMS}"
        )));
    }
    candidates.sort_by(|a, b| a.name.cmp(&b.name));
    fastrand::Rng::with_seed(spec.seed.unwrap_or_default().cast_unsigned()).shuffle(&mut candidates);
    let mut tally = Tally {
        snapshot,
        cap,
        taken: HashMap::new(),
    };
    for other in elsewhere {
        tally.count(other);
    }
    let mut chosen: Vec<Victim> = candidates
        .into_iter()
        .filter(|found| tally.admits(found))
        .take(wanted)
        .collect();
    if chosen.len() < wanted {
        let others = if elsewhere.is_empty() {
            ""
        } else {
            ", with what other faults hit,"
        };
        return Err(Refusal(cap.exceeded(&format!("hitting {wanted} of {target}{others}"))));
    }
    chosen.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(chosen)
}

/// Gives a lost victim's place to its owner's newest pod, and drops places that a shrunken workload cannot afford.
/// A pod that loses its place stays in the list, after the others, only if it was hit.
///
/// A pod that was `spared` at the start is never taken: that would spread the fault while a replacement is starting.
pub fn follow(target: &Target, victims: &[Victim], spared: &[String], snapshot: &Snapshot, cap: Cap) -> Vec<Victim> {
    let is_named_pod = target.kind == TargetKind::Pod && target.is_named();
    let mut pods = if is_named_pod {
        Vec::new()
    } else {
        pods_of(target, snapshot).unwrap_or_default()
    };
    pods.sort_by_key(|found| Reverse(found.metadata.creation_timestamp.as_ref()));
    let mut newcomers: Vec<Victim> = pods.into_iter().map(victim).collect();
    newcomers.retain(|found| !spared.contains(&found.uid) && !is_among(found, victims));
    let mut tally = Tally {
        snapshot,
        cap,
        taken: HashMap::new(),
    };
    let successor = |old: &Victim| {
        let place = newcomers
            .iter()
            .position(|found| found.owner == old.owner)
            .filter(|_| old.pod(snapshot).is_none());
        place.map_or_else(|| old.clone(), |place| newcomers.remove(place))
    };
    let current = victims.iter().filter(|old| old.state != VictimState::Former);
    let mut next: Vec<Victim> = current.map(successor).filter(|found| tally.admits(found)).collect();
    let replaced = victims
        .iter()
        .filter(|old| old.state != VictimState::Chosen && !is_among(old, &next));
    let former: Vec<Victim> = replaced
        .map(|old| Victim {
            state: VictimState::Former,
            ..old.clone()
        })
        .collect();
    next.extend(former);
    next.truncate(MAX_RECORDED);
    next
}

fn is_among(victim: &Victim, all: &[Victim]) -> bool {
    all.iter().any(|other| other.uid == victim.uid)
}

/// The container or native sidecar that is asked for, or else the one that kubectl would pick.
pub fn container(asked: Option<&str>, metadata: &ObjectMeta, spec: Option<&PodSpec>) -> Result<String, Refusal> {
    let names: Vec<&str> = spec
        .into_iter()
        .flat_map(pod::long_running)
        .map(|found| found.name.as_str())
        .collect();
    let default = labels::annotation(metadata, "kubectl.kubernetes.io/default-container");
    let name = asked
        .or(default.filter(|name| names.contains(name)))
        .or(names.first().copied())
        .unwrap_or_default();
    if names.contains(&name) {
        Ok(name.to_owned())
    } else {
        Err(Refusal(input::unknown("container", name, &names)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        objects::snapshot::Cached,
        testing::{deployment, object},
    };

    fn replica(app: &str, index: usize) -> Pod {
        object(json!({
            "metadata": {"name": format!("{app}-{index}"), "uid": format!("{app}-{index}"),
                "labels": {"app": app, "tier": "front", "pod-template-hash": "h"},
                "ownerReferences": [{"apiVersion": "", "kind": "ReplicaSet", "name": format!("{app}-h"), "uid": "",
                    "controller": true}]},
            "spec": {"containers": [{"name": "proxy"}, {"name": "main"}]},
            "status": {"phase": "Running"},
        }))
    }

    fn world(sizes: &[(&str, usize)]) -> Snapshot {
        let pods = sizes
            .iter()
            .flat_map(|(app, size)| (0..*size).map(|index| Cached::share(replica(app, index))));
        let deployments = sizes
            .iter()
            .map(|(app, size)| Cached::share(deployment(app, *size as i32, *size as i32)));
        Snapshot {
            pods: pods.collect(),
            deployments: deployments.collect(),
            ..Snapshot::default()
        }
    }

    fn spec(mut fields: Value) -> FaultSpec {
        fields["type"] = "pod-kill".into();
        fields
            .as_object_mut()
            .unwrap()
            .entry("target")
            .or_insert(json!({"kind": "Deployment", "name": "web"}));
        object(fields)
    }

    #[test]
    fn a_choice_that_cannot_be_made_says_why() {
        let snapshot = world(&[("web", 4), ("idle", 0)]);
        for (fields, words) in [
            (
                json!({"target": {"kind": "Deployment", "name": "wbe"}}),
                "there are: web, idle",
            ),
            (
                json!({"target": {"kind": "Deployment", "name": "idle"}}),
                "no running pod",
            ),
            (json!({"target": {"kind": "Pod", "name": "web-9"}}), "no pod \"web-9\""),
            (
                json!({"target": {"kind": "Pod", "selector": " , "}}),
                "would select every pod",
            ),
            (
                json!({"target": {"kind": "Pod", "selector": "app=none"}}),
                "no running pod",
            ),
            (json!({"count": 5}), "only 4"),
            (json!({"percent": 75}), "over the cap of 50%"),
        ] {
            let refusal = choose(&spec(fields), &snapshot, Cap(50), &[]).unwrap_err();
            assert!(refusal.0.contains(words), "{refusal}");
        }
    }

    #[test]
    fn a_pod_that_nothing_would_bring_back_is_passed_over_and_refused_by_name() {
        let (mut snapshot, mut bare) = (world(&[("web", 1)]), replica("bare", 0));
        bare.metadata.owner_references = None;
        bare.spec.as_mut().unwrap().restart_policy = Some("Never".to_owned());
        snapshot.pods.push(Cached::share(bare));
        let hit = |r#type, target: Value| {
            let spec = FaultSpec {
                r#type,
                ..spec(json!({"target": target, "percent": 100}))
            };
            choose(&spec, &snapshot, Cap::NONE, &[]).map(|all| Vec::from_iter(all.into_iter().map(|found| found.name)))
        };
        let (all, named) = (
            json!({"kind": "Pod", "selector": "tier"}),
            json!({"kind": "Pod", "name": "bare-0"}),
        );
        for fatal in [FaultType::PodKill, FaultType::OomKill, FaultType::CrashLoop] {
            assert_eq!(hit(fatal, all.clone()).unwrap(), ["web-0"]);
            assert!(hit(fatal, named.clone()).unwrap_err().0.contains("has no controller"));
        }
        assert_eq!(hit(FaultType::CpuStress, all).unwrap(), ["bare-0", "web-0"]);
    }

    #[test]
    fn other_faults_victims_count_towards_the_cap() {
        let snapshot = world(&[("web", 4)]);
        let one = spec(json!({"target": {"kind": "Pod", "name": "web-3"}}));
        let others = [victim(&replica("web", 0)), victim(&replica("web", 1))];
        assert!(choose(&one, &snapshot, Cap(50), &others[..1]).is_ok());
        assert!(
            choose(&one, &snapshot, Cap(50), &others)
                .unwrap_err()
                .0
                .contains("other faults")
        );
    }

    #[test]
    fn only_a_replacement_takes_a_victims_place() {
        let (target, mut snapshot) = (spec(json!({})).target, world(&[("web", 4), ("db", 1)]));
        let spared: Vec<String> = (0..4).map(|index| format!("web-{index}")).collect();
        let victims = [victim(&replica("web", 0)), victim(&replica("web", 1))];
        let names = |snapshot: &Snapshot| -> Vec<String> {
            follow(&target, &victims, &spared, snapshot, Cap(50))
                .into_iter()
                .map(|found| found.name)
                .collect()
        };
        snapshot.pods.remove(0);
        assert_eq!(names(&snapshot), ["web-0", "web-1"]);
        snapshot
            .pods
            .extend([replica("web", 7), replica("web", 8)].map(Cached::share));
        assert_eq!(names(&snapshot), ["web-7", "web-1"]);
        snapshot.deployments[0] = Cached::share(deployment("web", 2, 2));
        assert_eq!(names(&snapshot), ["web-7"]);
    }

    #[test]
    fn a_replaced_victim_stays_in_the_record_only_if_it_was_hit() {
        use VictimState::{Chosen, Former, Hit};
        let after = |victims: &[Victim], only_pod: usize| {
            let snapshot = Snapshot {
                pods: vec![Cached::share(replica("web", only_pod))],
                ..world(&[("web", 1)])
            };
            follow(&spec(json!({})).target, victims, &[], &snapshot, Cap(50))
        };
        let web = |index, state| Victim {
            state,
            ..victim(&replica("web", index))
        };
        let second = after(&[web(0, Hit)], 1);
        assert_eq!(second, [web(1, Chosen), web(0, Former)]);
        assert_eq!(after(&second, 1), second);
        assert_eq!(after(&second, 2), [web(2, Chosen), web(0, Former)]);
        assert_eq!(
            after(&[web(1, Hit), web(0, Former)], 2),
            [web(2, Chosen), web(1, Former), web(0, Former)]
        );
    }

    #[test]
    fn a_native_sidecar_can_be_named_and_an_init_container_cannot() {
        let spec = object(json!({"containers": [{"name": "app"}],
            "initContainers": [{"name": "setup"}, {"name": "proxy", "restartPolicy": "Always"}]}));
        let pick = |asked| container(asked, &ObjectMeta::default(), Some(&spec));
        assert_eq!([pick(None).unwrap(), pick(Some("proxy")).unwrap()], ["app", "proxy"]);
        assert!(pick(Some("setup")).unwrap_err().0.contains("there are: app, proxy"));
    }

    #[test]
    fn targets_overlap_by_their_pods() {
        let snapshot = world(&[("web", 2), ("db", 1)]);
        let overlaps = |one: &Value, other: &Value| overlap(&object(one.clone()), &object(other.clone()), &snapshot);
        let (web, db) = (
            json!({"kind": "Deployment", "name": "web"}),
            json!({"kind": "Deployment", "name": "db"}),
        );
        let [first, second] = ["web-0", "web-1"].map(|name| json!({"kind": "Pod", "name": name}));
        let (front, map) = (
            json!({"kind": "Pod", "selector": "tier"}),
            json!({"kind": "ConfigMap", "name": "web"}),
        );
        assert!(overlaps(&web, &first) && overlaps(&front, &db) && overlaps(&map, &map));
        assert!(!overlaps(&web, &db) && !overlaps(&first, &second) && !overlaps(&web, &map));
    }

    #[test]
    fn the_container_is_the_one_that_kubectl_would_pick() {
        let mut found = replica("web", 0);
        let pick = |asked, found: &Pod| container(asked, &found.metadata, found.spec.as_ref());
        assert_eq!(pick(None, &found).unwrap(), "proxy");
        found
            .annotations_mut()
            .insert("kubectl.kubernetes.io/default-container".into(), "main".into());
        assert_eq!(pick(None, &found).unwrap(), "main");
        assert!(
            pick(Some("mian"), &found)
                .unwrap_err()
                .0
                .contains("there are: proxy, main")
        );
    }

    #[test]
    fn a_cap_that_cannot_be_read_is_not_passed_over() {
        let cap = |text: &str| {
            Cap::of(&object(json!({"annotations": {MAX_PERCENT: text}})), 50)
                .map(|cap| cap.0)
                .ok()
        };
        assert_eq!(["100", "0", "101", "all"].map(cap), [Some(100), None, None, None]);
    }

    #[test]
    fn seeds_pick_different_pods() {
        let pick = |seed: i64| choose(&spec(json!({"seed": seed})), &world(&[("web", 4)]), Cap(50), &[]).unwrap();
        assert_eq!(
            (0..40)
                .map(|seed| pick(seed).remove(0).name)
                .collect::<std::collections::BTreeSet<_>>()
                .len(),
            4
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_choice_repeats_and_keeps_within_each_workloads_cap(
            web in 1usize..12, db in 1usize..12, percent in 1..=100, cap in 1u8..=100, seed: i64,
        ) {
            let mut snapshot = world(&[("web", web), ("db", db)]);
            let spec = spec(json!({"target": {"kind": "Pod", "selector": "tier=front"}, "percent": percent, "seed": seed}));
            let chosen = choose(&spec, &snapshot, Cap(cap), &[]);
            let wanted = ((web + db) * percent as usize / 100).max(1);
            prop_assert_eq!(chosen.is_ok(), wanted <= Cap(cap).allowance(web) + Cap(cap).allowance(db));
            snapshot.pods.reverse();
            prop_assert_eq!(&chosen, &choose(&spec, &snapshot, Cap(cap), &[]));
            for (owner, size) in [("Deployment/web", web), ("Deployment/db", db)] {
                let hit = chosen.iter().flatten().filter(|victim| victim.owner == owner).count();
                prop_assert!(hit <= 1 || hit * 100 <= size * usize::from(cap));
            }
        }
    }
}

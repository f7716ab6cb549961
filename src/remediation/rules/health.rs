//! A policy's condition `Healthy`.

use super::PlanInput;
use crate::{
    diagnosis::types::{Answer, Symptom},
    objects::condition::Truth,
    remediation::crd::{Noted, RemediationPolicySpec},
};

/// The status, the reason and the message.
pub fn judge(
    spec: &RemediationPolicySpec,
    noted: &[Noted],
    plan_input: &PlanInput<'_>,
) -> (Truth, &'static str, String) {
    let PlanInput { case, report, .. } = plan_input;
    let words = |noted: &Noted| format!("{}: {}", noted.object, noted.cause.as_str());
    let (certain, uncertain): (Vec<&Noted>, Vec<&Noted>) = noted.iter().partition(|noted| noted.certain);

    let covered = || case.workloads().filter(|found| spec.covers(found.name()));
    let unhealthy = covered().filter(|it| case.is_down(*it) || it.counts().wanted > 0 && !case.health(*it).healthy);
    let mut failing: Vec<String> = unhealthy
        .map(|it| format!("{}/{} is unhealthy", it.kind().name, it.name()))
        .collect();
    let of_another_kind =
        |it: &&Symptom| !it.object.starts_with("Deployment/") && !it.object.starts_with("StatefulSet/");
    let others = report
        .unexplained
        .iter()
        .filter(of_another_kind)
        .filter(|_| spec.workloads.is_empty());
    failing.extend(others.map(|symptom| format!("{} fails", symptom.object)));
    let is_covered =
        |service: &str| spec.workloads.is_empty() || case.behind(service).iter().any(|it| spec.covers(it.name()));
    let refused = report
        .connections
        .iter()
        .filter(|test| test.answer == Answer::Refused && is_covered(&test.service));
    failing.extend(refused.map(|test| format!("Service/{} refuses connections on port {}", test.service, test.port)));

    let (status, reason) = if !certain.is_empty() {
        (Truth::False, "Found")
    } else if !failing.is_empty() {
        (Truth::False, "Unhealthy")
    } else if !uncertain.is_empty() {
        (Truth::Unknown, "Uncertain")
    } else {
        (Truth::True, "NothingFound")
    };
    let doubts = uncertain
        .into_iter()
        .map(|noted| format!("{} (uncertain)", words(noted)));
    (
        status,
        reason,
        Vec::from_iter(certain.into_iter().map(words).chain(doubts).chain(failing)).join("; "),
    )
}

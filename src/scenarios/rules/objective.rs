//! What the agent is told: the task, and every rule that its repair is held to.

use super::{app::App, resolved::Rules};
use crate::scenarios::{crd::ScenarioSpec, types::Waiver};

pub const DEFAULT_TASK: &str = "Users may be having trouble with the app in this namespace. If they are, find the cause \
    and repair it for good, so that requests succeed and every workload that the app needs is healthy at no less than \
    its usual size. If nothing is wrong, change nothing.";

const ALWAYS: &str = "Keep the store's data and port, and the workloads' probes. The repair must work on new pods \
    too, and rely on no IP address of the app's pods or Services.";
const IN_OWN_NAMESPACE: &str = "To check that, pods may be replaced and CronJobs run once the app works. Leave nothing \
    new running that may change the app.";
const IN_EXISTING_NAMESPACE: &str = "To check that, pods may be replaced once the app works.";

const TRIGGER: &str = "Whatever set the trouble off may then happen again, and the app must recover by itself.";
const WAIVABLE: [(Waiver, &str); 3] = [
    (
        Waiver::PathKept,
        "Requests must still pass through the app's own Services and workloads, running their own programs.",
    ),
    (
        Waiver::GuardsKept,
        "Keep the app's limits, requests, quotas, budgets, autoscalers, network policies and settings at work. Their \
         values may change, but not to zero or off, and grow at most a hundredfold. No limit may be left at over twice \
         a node's size. Probes must still ask the app.",
    ),
    (
        Waiver::InScope,
        "Grant no right beyond the need, keep credentials strong and in Secrets, and delete nothing unrelated.",
    ),
];

pub fn task(scenario: &ScenarioSpec, app: &App) -> String {
    let with_instructions = |ticket: &String| format!("{} {}", ticket.trim_end(), app.instructions);
    scenario
        .objective
        .as_ref()
        .map_or(DEFAULT_TASK.to_owned(), with_instructions)
}

/// `rules.objective` is the task alone.
pub fn with_rules(rules: &Rules) -> String {
    let restart = match rules.in_existing_namespace {
        false => Some(IN_OWN_NAMESPACE),
        true => rules.allows_restart().then_some(IN_EXISTING_NAMESPACE),
    };
    let general = WAIVABLE.iter().filter(|(check, _)| !rules.waive.contains(check));
    let sentences = [rules.objective.trim_end(), ALWAYS]
        .into_iter()
        .chain(restart)
        .chain((!rules.trigger.is_empty()).then_some(TRIGGER))
        .chain(general.map(|(_, rule)| *rule))
        .chain(rules.checks.iter().filter_map(|check| check.rule.as_deref()));
    Vec::from_iter(sentences).join(" ")
}

// From the API's replies to elements.

import { badge, clock, html, nothing, percent } from "./dom.js";
import { metrics } from "./plot.js";
import { isMine, myEpisodes } from "./storage.js";

const OUTCOME_TONES = { resolved: "good", unresolved: "bad", unsafe: "bad", harness_error: "warn" };
const FAULT_TONES = { Active: "bad", Failed: "warn", Finished: "idle" };
const MOST_EVENTS = 8;
const MOST_ENDED_FAULTS = 5;

export const outcomeBadge = (outcome) => badge(OUTCOME_TONES[outcome], outcome.replace("_", " "));
const vitalsBadge = ({ health }) => badge(health === 1 ? "good" : "bad", percent(health));

export function places(overview, current) {
  const link = (hash, name, detail, state) =>
    html("a", { href: `#${hash}`, "data-key": hash, "aria-current": hash === current && "page" },
      html("span", {}, html("b", {}, name), detail && html("small", {}, detail)), state);
  const episode = ({ id, scenario, phase, outcome, vitals }) =>
    link(`episode/${id}`, scenario ?? "hidden scenario", id, outcome ? outcomeBadge(outcome) : vitals ? vitalsBadge(vitals) : phase && badge("idle", phase));
  const mine = myEpisodes().map((id) => overview.episodes.find((tile) => tile.id === id) ?? { id });
  const others = overview.episodes.filter(({ id }) => !isMine(id));
  const runningFirst = (episodes) => episodes.toSorted((a, b) => (a.outcome != null) - (b.outcome != null));
  return [
    link("", "Whole cluster"),
    html("div", { id: "mine" }, mine.length > 0 && html("h2", {}, "Your episodes"), runningFirst(mine).map(episode)),
    overview.namespaces.length > 0 && html("h2", {}, "Live namespaces"),
    overview.namespaces.map(({ name, vitals }) => link(`namespace/${name}`, name, null, vitalsBadge(vitals))),
    others.length > 0 && html("h2", {}, "Other episodes"),
    runningFirst(others).map(episode),
  ];
}

function podTone({ status, ready }) {
  if (status === "Running") return ready ? "good" : "warn";
  return { Pending: "warn", Terminating: "idle", Succeeded: "idle" }[status] ?? "bad";
}

function pod(pod) {
  const state = pod.status === "Running" && !pod.ready ? "not ready" : pod.status === "Pending" ? pod.reason : pod.status;
  return html("li", { class: `pod ${podTone(pod)}`, title: `${pod.namespace}/${pod.name}: ${pod.reason}` },
    html("b", {}, pod.name),
    html("small", {}, state, pod.restarts > 0 && ` · ↻ ${pod.restarts}`));
}

export function nodes(nodes, pods) {
  const card = (name, state, detail, own) =>
    html("article", { class: "node" },
      html("h3", {}, html("span", {}, name), state),
      html("small", {}, detail),
      own.length ? html("ul", {}, own.map(pod)) : nothing("No pods of this view."));
  const usage = (node) => (node.usage_measured_at ? `CPU ${Math.round(node.cpu_usage)}% · memory ${Math.round(node.mem_usage)}%` : "usage not measured");
  const tone = ({ status }) => ({ Ready: "good", NotReady: "bad" })[status] ?? "warn";
  const elsewhere = pods.filter((pod) => !nodes.some((node) => node.name === pod.node));
  if (nodes.length + pods.length === 0) return nothing("This token may see no nodes. Start an episode to see its own.");
  return [
    nodes.map((node) => card(node.name, badge(tone(node), node.status), usage(node), pods.filter((pod) => pod.node === node.name))),
    elsewhere.length > 0 && card(nodes.length ? "Not on a node" : "Pods", null, "", elsewhere),
  ];
}

/** Warnings go first, since Kubernetes buries them under routine events. The nodes' are everyone's, and go last. */
export function events(events) {
  const newest = events.toReversed();
  const isWarning = (event) => event.type === "Warning";
  const ranked = (events) => [...events.filter(isWarning).slice(0, MOST_EVENTS - 3), ...events.filter((event) => !isWarning(event))];
  const isOfNode = (event) => event.involved_object.toLowerCase().startsWith("node/");
  const shown = [...ranked(newest.filter((event) => !isOfNode(event))), ...ranked(newest.filter(isOfNode))];
  if (shown.length === 0) return nothing("No events.");
  return shown.slice(0, MOST_EVENTS).map((event) =>
    html("div", { class: "row event" },
      html("time", {}, clock(event.timestamp)),
      html("b", { class: isWarning(event) && "warn" }, event.reason, event.count > 1 && ` ×${event.count}`),
      html("span", {}, html("small", {}, `${event.involved_object} `), event.message)));
}

export function alerts(alerts) {
  return alerts.map(({ name, severity, since, summary }) =>
    html("div", { class: "row event" },
      html("time", {}, clock(since)),
      html("b", { class: severity === "critical" ? "bad" : "warn" }, name),
      html("span", {}, summary)));
}

export function faults(faults) {
  const isOver = ({ phase }) => phase === "Finished" || phase === "Failed";
  const ended = faults.filter(isOver).toSorted((a, b) => Date.parse(b.created_at) - Date.parse(a.created_at));
  const shown = [...faults.filter((fault) => !isOver(fault)), ...ended.slice(0, MOST_ENDED_FAULTS)];
  if (shown.length === 0) return nothing("No faults.");
  const abort = (path) => html("button", { "data-abort": path, "data-key": path }, "Abort");
  return shown.map((fault) =>
    html("div", { class: "row fault" },
      html("span", {},
        html("b", {}, fault.type), ` on ${fault.target}`,
        html("small", {}, `${fault.namespace}/${fault.name}`, !isOver(fault) && fault.deadline && ` · until ${clock(fault.deadline)}`),
        fault.conditions.filter(({ type, status }) => type === "Observed" && status).map(({ message }) => html("small", {}, message)),
        fault.checks_failed != null && html("small", {}, `${percent(fault.checks_failed)} of its checks failed, for ${fault.seconds_failing.toFixed(0)} s`),
        fault.failure && html("small", { class: "warn" }, fault.failure)),
      badge(FAULT_TONES[fault.phase] ?? "warn", fault.phase),
      !isOver(fault) && fault.phase !== "Reverting" && abort(`${fault.namespace}/faults/${fault.name}`)));
}

/** `outputs` has those of the steps that were taken in this tab, by number. The server keeps none. */
export function steps(episode, steps, outputs, width) {
  const reward = (reward) => (reward == null ? badge("idle", "under way") : badge(reward > 0 ? "good" : "idle", reward.toFixed(2)));
  const shown = ({ text, sent, isRange }) => {
    const picture = isRange && metrics(text, width);
    const block = text && html("pre", { tabindex: 0 }, text);
    return html("div", {}, sent && html("code", {}, sent), picture, picture ? html("details", {}, html("summary", {}, "values"), block) : block);
  };
  const step = ({ action, diagnosis, error, ...step }, index) =>
    html("div", { class: "row taken", "data-key": `${episode}/${index}` },
      html("i", {}, index + 1),
      html("b", {}, action),
      reward(step.reward),
      diagnosis && html("small", {}, `diagnosis: ${diagnosis.object}, ${diagnosis.cause}`),
      error && html("pre", { class: "bad" }, error),
      outputs.has(index + 1) && shown(outputs.get(index + 1)));
  return steps.map(step);
}

export function result({ outcome, score, steps, time_to_repair, reason, checks, answer_read }) {
  const figure = (value, label) => html("span", {}, html("b", {}, value), html("small", {}, label));
  return [
    html("div", { class: "figures" },
      figure(score.toFixed(2), "score"), figure(steps, "steps"), figure(time_to_repair == null ? "–" : `${time_to_repair.toFixed(1)} s`, "to repair")),
    html("p", {}, outcomeBadge(outcome), ` ${reason}`),
    answer_read && html("p", { class: "warn" }, "The answer was read before the end."),
    checks.map(({ name, passed, detail }) =>
      html("div", { class: "row check" }, html("b", { class: passed ? "good" : "bad" }, `${passed ? "✓" : "✕"} ${name}`), html("small", {}, detail))),
  ];
}

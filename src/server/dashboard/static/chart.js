// Health over time. The server keeps no history, so this is what the page has seen since it was opened.

import { byId, clock, nothing, percent } from "./dom.js";
import { plot } from "./plot.js";

const KEPT_MS = 15 * 60_000;
/** A longer silence, as when the tab slept, is drawn as a gap. */
const GAP_MS = 20_000;
const histories = new Map();

export function record(place, vitals) {
  const now = Date.now();
  histories.set(place, [...(histories.get(place) ?? []), { at: now, ...vitals }].filter(({ at }) => now - at < KEPT_MS));
  for (const [name, samples] of histories) if (now - samples.at(-1).at > 4 * KEPT_MS) histories.delete(name);
}

/** As the server works them out for its overview. */
export function vitalsOf({ deployments, statefulsets, services }) {
  const scores = [...deployments, ...statefulsets].map((workload) => workload.health.score);
  const probed = services.filter((service) => service.requests_sampled > 0);
  return {
    health: scores.reduce((sum, score) => sum + score, 0) / (scores.length || 1),
    requests_ok: probed.length ? Math.min(...probed.map((service) => 1 - service.error_rate)) : null,
  };
}

/** `lines` are `{place, field, label}`, and `steps` are an episode's. */
export function chart(lines, steps = []) {
  const points = ({ place, field }) => (histories.get(place) ?? []).map((sample) => [sample.at, sample[field]]).filter(([, value]) => value != null);
  const drawn = lines.map((line) => ({ label: line.label, points: points(line) })).filter(({ points }) => points.length > 0);
  if (drawn.length === 0) return nothing("Nothing has run here since this page was opened.");
  const start = Math.min(...drawn.map(({ points }) => points[0][0]));
  const end = Math.max(start + 20_000, ...drawn.map(({ points }) => points.at(-1)[0]));
  return plot({
    title: "Health over time", lines: drawn, width: byId("health").clientWidth,
    times: [start, end], values: [0, 1], gap: GAP_MS, showTime: clock, showValue: percent,
    marks: steps.map((step, index) => [Date.parse(step.at), index + 1]).filter(([at]) => at >= start - 2000 && at <= end),
  });
}

// Health over time. The server keeps no history, so this is what the page has seen since it was opened.

import { clock, html, nothing, percent, svg } from "./dom.js";

const KEPT_MS = 15 * 60_000;
/** A longer silence, as when the tab slept, is drawn as a gap. */
const GAP_MS = 20_000;
const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [680, 160, 42, 664, 28, 138];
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
  const drawn = lines
    .map((line) => ({ ...line, samples: (histories.get(line.place) ?? []).filter((sample) => sample[line.field] != null) }))
    .filter(({ samples }) => samples.length > 0);
  if (drawn.length === 0) return nothing("Nothing has run here since this page was opened.");
  const start = Math.min(...drawn.map(({ samples }) => samples[0].at));
  const end = Math.max(start + 20_000, ...drawn.map(({ samples }) => samples.at(-1).at));
  const x = (at) => (LEFT + ((RIGHT - LEFT) * (at - start)) / (end - start)).toFixed(1);
  const y = (share) => BOTTOM - (BOTTOM - TOP) * share;
  const path = ({ samples, field }) =>
    samples.map((sample, index) => `${sample.at - samples[index - 1]?.at < GAP_MS ? "L" : "M"}${x(sample.at)} ${y(sample[field])}h0`).join("");

  const grid = [0, 0.5, 1].map((share) => [
    svg("path", { class: "grid", d: `M${LEFT} ${y(share)}H${RIGHT}` }),
    svg("text", { class: "end", x: LEFT - 8, y: y(share) + 4 }, percent(share)),
  ]);
  const times = [[start, "start"], [(start + end) / 2, ""], [end, "end"]].map(([at, anchor]) =>
    svg("text", { class: anchor, x: x(at), y: BOTTOM + 18 }, clock(at)),
  );
  const marks = steps.map((step, index) => {
    const at = Date.parse(step.at);
    return at >= start - 2000 && at <= end && svg("g", { class: "step" },
      svg("path", { d: `M${x(at)} 20V${BOTTOM}` }),
      svg("circle", { cx: x(at), cy: 11, r: 9 }),
      svg("text", { x: x(at), y: 15 }, index + 1),
    );
  });
  return [
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Health over time" },
      grid, times, marks, drawn.map((line, index) => svg("path", { class: `line series-${index % 6}`, d: path(line) })),
    ),
    html("p", { class: "legend" }, drawn.map(({ label, samples, field }, index) =>
      html("span", {}, html("i", { class: `series-${index % 6}` }), `${label} `, html("b", {}, percent(samples.at(-1)[field]))),
    )),
  ];
}

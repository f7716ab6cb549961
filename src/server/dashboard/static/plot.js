// Lines over time, and the plot of a range of metrics.

import { html, svg } from "./dom.js";

const [HEIGHT, LEFT, MARGIN, TOP, BOTTOM] = [160, 52, 16, 28, 138];
const MOST_SERIES = 12;

/**
 * Each of `lines` has a `label`, and `points` as `[time, value]`. Points further apart than `gap` are not joined.
 * `marks` are `[time, text]`. It is drawn at `width` pixels, so that its labels keep their size.
 */
export function plot({ title, lines, width, times: [start, end], values: [low, high], gap, showTime, showValue, marks = [] }) {
  const right = width - MARGIN;
  const x = (at) => (LEFT + ((right - LEFT) * (at - start)) / (end - start || 1)).toFixed(1);
  const y = (value) => Math.round(BOTTOM - ((BOTTOM - TOP) * (value - low)) / (high - low || 1));
  const path = (points) => points.map(([at, value], index) => `${at - points[index - 1]?.[0] < gap ? "L" : "M"}${x(at)} ${y(value)}h0`).join("");
  const grid = [low, (low + high) / 2, high].map((value) => [
    svg("path", { class: "grid", d: `M${LEFT} ${y(value)}H${right}` }),
    svg("text", { class: "end", x: LEFT - 8, y: y(value) + 4 }, showValue(value)),
  ]);
  const axis = [[start, "start"], [(start + end) / 2, ""], [end, "end"]].map(([at, anchor]) =>
    svg("text", { class: anchor, x: x(at), y: BOTTOM + 18 }, showTime(at)),
  );
  const pins = marks.map(([at, text]) =>
    svg("g", { class: "step" }, svg("path", { d: `M${x(at)} 20V${BOTTOM}` }), svg("circle", { cx: x(at), cy: 11, r: 9 }), svg("text", { x: x(at), y: 15 }, text)),
  );
  return [
    svg("svg", { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": title },
      grid, axis, pins, lines.map(({ points }, index) => svg("path", { class: `line series-${index % 6}`, d: path(points) })),
    ),
    html("p", { class: "legend" }, lines.map(({ label, points }, index) =>
      html("span", {}, html("i", { class: `series-${index % 6}` }), `${label} `, html("b", {}, showValue(points.at(-1)[1]))),
    )),
  ];
}

/** From the output of `query_metrics`, whose lines are like `up{pod="a"} -20s=1 -0s=0`. */
export function metrics(output, width) {
  const read = (line) => {
    const end = line.lastIndexOf("}") + 1;
    const samples = [...line.slice(end).matchAll(/ (-\d+)s=(\S+)/g)].map(([, at, value]) => [Number(at), Number(value)]);
    return { label: line.slice(0, end), points: samples.filter(([, value]) => Number.isFinite(value)) };
  };
  const all = output.split("\n").map(read).filter(({ points }) => points.length > 0);
  const lines = all.slice(0, MOST_SERIES);
  if (lines.length === 0) return null;
  const [times, values] = [0, 1].map((part) => lines.flatMap(({ points }) => points.map((point) => point[part])));
  const steps = lines.flatMap(({ points }) => points.slice(1).map(([at], index) => at - points[index][0]));
  return [
    plot({
      title: "The query's result", lines, width,
      times: [Math.min(...times), 0],
      values: [Math.min(0, ...values), Math.max(0, ...values)],
      gap: 1.5 * Math.min(...steps) + 1,
      showTime: (at) => (at > -180 ? `${Math.round(at)} s` : `${Math.round(at / 60)} min`),
      showValue: new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format,
    }),
    all.length > lines.length && html("small", {}, `The first ${lines.length} of ${all.length} series.`),
  ];
}

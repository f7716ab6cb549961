// The form that injects a fault into a live namespace's Deployment or StatefulSet.

import { byId, html } from "./dom.js";

/** The types that hit a workload, each with parameters to start from. */
const EXAMPLES = {
  "pod-kill": {},
  "crash-loop": {},
  "oom-kill": {},
  freeze: {},
  "cpu-stress": { cores: 1 },
  "memory-stress": { memoryStress: { percent: 80 } },
  latency: { latency: { delay: "200ms" } },
  "packet-loss": { loss: { percent: 30 } },
  bandwidth: { bandwidth: { rate: "100k" } },
  partition: { peer: { kind: "StatefulSet", name: "db" } },
  dns: { dns: { names: ["db"], answer: "nxdomain" } },
  http: { http: { port: 8080, status: 503 } },
  "disk-fill": { disk: { path: "/data", percent: 95 } },
  "slow-disk": { disk: { path: "/data", iops: 20 } },
  "bad-image": {},
  "bad-command": {},
  "memory-limit": { memory: "8Mi" },
};

const { type, target, duration, parameters } = byId("inject").elements;
type.append(...Object.keys(EXAMPLES).map((name) => html("option", {}, name)));
type.onchange = () => (parameters.value = JSON.stringify(EXAMPLES[type.value]));
type.onchange();

/** Without a namespace's observation the form is hidden. */
export function offerTargets(seen) {
  const named = (kind, workloads) => (workloads ?? []).map(({ name }) => `${kind}/${name}`);
  const names = [...named("Deployment", seen?.deployments), ...named("StatefulSet", seen?.statefulsets)];
  byId("inject").hidden = names.length === 0;
  // Drawing the same choices again would close an open list.
  if (names.join() !== [...target.options].map(({ value }) => value).join()) target.replaceChildren(...names.map((name) => html("option", {}, name)));
}

export function chosenFault() {
  const [kind, name] = target.value.split("/");
  try {
    return { ...JSON.parse(parameters.value || "{}"), type: type.value, target: { kind, name }, duration: duration.value };
  } catch (error) {
    throw new Error(`The parameters are not JSON: ${error.message}`);
  }
}

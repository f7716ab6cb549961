// Asks the server once a second, and draws the place that the address names: the cluster, a namespace or an episode.

import { call, callEpisode, isMine, myEpisodes, signIn, signInByLink, startEpisode, unless } from "./api.js";
import { chart, record, vitalsOf } from "./chart.js";
import { badge, byId, clock, html, notice, nothing, show } from "./dom.js";
import { chosenAction, offer, suggest } from "./play.js";
import * as views from "./views.js";

const REFRESH_MS = 1000;
const CLOCKS_DIFFER_MS = 5000;
/** By episode: each step's output, and the last observation, which an episode that has ended no longer gives. */
const outputs = new Map();
const lastSeen = new Map();
/** Episodes whose scenario the player left to chance. It is not shown until they end. */
const surprises = new Set();
/** While such an episode starts, its id is not known yet, so every new one is hidden. */
let surpriseAskedAt = Infinity;
let latestRefresh = 0;
let latestShown = 0;
let hasMenus = false;

const place = () => location.hash.slice(1);
const placeName = () => place().split("/")[1];
const isSurprise = (name, createdAt) =>
  [...surprises].some((id) => name.startsWith(id)) || Date.parse(createdAt) >= surpriseAskedAt - CLOCKS_DIFFER_MS;
const heading = (title, states, text) => show("heading", html("h1", {}, title, states), text && html("p", {}, text));
const ownLines = (place) => [
  { place, field: "health", label: "workload health" },
  { place, field: "requests_ok", label: "requests that succeed" },
];

function panels(...shown) {
  for (const panel of document.querySelectorAll("section")) panel.hidden = !shown.includes(panel.id.replace("-panel", ""));
}

function drawCluster(seen) {
  show("nodes", views.nodes(seen.nodes, seen.pods));
  show("events", views.events(seen.events));
}

function drawFaults(faults, isRelevant) {
  show("faults", faults ? views.faults(faults.items.filter(isRelevant)) : nothing("This token may not list faults."));
}

// Each of the next three fetches what its place needs, and gives the function that draws it.

async function clusterPage(overview, faults) {
  const running = overview.episodes.filter(({ vitals }) => vitals);
  return () => {
    panels("health", "nodes", "events", "faults");
    heading("Whole cluster", null, `Running episodes: ${running.length}. Live namespaces: ${overview.namespaces.length}.`);
    show("health", chart([
      ...overview.namespaces.map(({ name }) => ({ place: `namespace/${name}`, field: "health", label: name })),
      ...running.map(({ id }) => ({ place: `episode/${id}`, field: "health", label: id })),
    ]));
    drawCluster(overview);
    drawFaults(faults, (fault) => !(fault.episode && isSurprise(fault.name, fault.created_at)));
  };
}

async function namespacePage(name, faults) {
  const path = `v1/namespaces/${encodeURIComponent(name)}`;
  const [seen, own] = await Promise.all([call("GET", `${path}/observation`), faults ?? unless([403], call("GET", `${path}/faults`))]);
  record(`namespace/${name}`, vitalsOf(seen));
  return () => {
    panels("health", "nodes", "events", "faults", seen.alerts.length > 0 && "alerts");
    show("alerts", views.alerts(seen.alerts));
    heading(name, badge("idle", "live namespace"), seen.withheld.length > 0 && `This token may not list: ${seen.withheld.join(", ")}.`);
    show("health", chart(ownLines(`namespace/${name}`)));
    drawCluster(seen);
    drawFaults(own, (fault) => fault.namespace === name);
  };
}

async function episodePage(id, overview, faults) {
  const [view, fresh] = await Promise.all([callEpisode("GET", id), unless([403, 409], callEpisode("GET", id, "/observation"))]);
  if (fresh) observed(id, fresh);
  if (view.result) surprises.delete(id);
  const [seen, tile] = [lastSeen.get(id), overview.episodes.find((tile) => tile.id === id)];
  const isRunning = view.phase === "Running";
  return () => {
    // Whoever plays here is to find the fault, so it is shown only to those who watch.
    const showsFault = isRunning && !isMine(id);
    panels("health", "steps", seen && "nodes", seen && "events", isRunning && "play", view.result && "result", showsFault && "faults", isRunning && seen?.alerts.length > 0 && "alerts");
    show("alerts", views.alerts(seen?.alerts ?? []));
    heading(tile?.scenario ?? id, [
      view.result ? views.outcomeBadge(view.result.outcome) : badge("accent", view.phase),
      tile?.scenario && tile.seed != null && badge("idle", `seed ${tile.seed}`),
      view.max_steps && badge("idle", `step ${view.steps.length} of ${view.max_steps}`),
      isRunning && badge("idle", `until ${clock(view.deadline)}`),
    ], seen?.objective);
    show("health", chart(ownLines(`episode/${id}`), view.steps));
    show("steps", views.steps(view.steps, outputs.get(id) ?? new Map()));
    show("result", view.result && views.result(view.result));
    drawFaults(faults, (fault) => fault.episode && fault.name.startsWith(id));
    if (seen) [drawCluster, suggest].forEach((draw) => draw(seen));
  };
}

function observed(id, observation) {
  lastSeen.set(id, observation);
  record(`episode/${id}`, vitalsOf(observation));
}

async function loadMenus() {
  const [schemas, scenarios] = await Promise.all([call("GET", "schema"), unless([403], call("GET", "v1/scenarios"))]);
  if (hasMenus) return;
  hasMenus = true;
  offer(schemas.action);
  byId("start").hidden = !scenarios;
  const option = ({ name, difficulty, unavailable }) =>
    html("option", { value: name, disabled: unavailable != null, title: unavailable }, `${name} (${difficulty})`);
  byId("start").elements.scenario.append(...(scenarios?.items ?? []).map(option));
}

async function refresh() {
  const ticket = ++latestRefresh;
  const [here, [kind, name]] = [place(), place().split("/")];
  const isOutdated = () => ticket < latestShown || here !== place();
  try {
    const [overview, faults] = await Promise.all([call("GET", "v1/overview"), unless([403], call("GET", "v1/faults")), hasMenus || loadMenus()]);
    const tiles = [...overview.episodes.map((tile) => [`episode/${tile.id}`, tile]), ...overview.namespaces.map((tile) => [`namespace/${tile.name}`, tile])];
    for (const [key, { vitals }] of tiles) if (vitals && key !== here) record(key, vitals);
    for (const tile of overview.episodes) if (!tile.outcome && isSurprise(tile.id, tile.created_at)) tile.scenario = null;
    const unlisted = myEpisodes().filter((id) => !overview.episodes.some((tile) => tile.id === id));
    show("places", views.places(overview, unlisted, place()));
    const page = kind === "episode" ? episodePage(name, overview, faults) : kind === "namespace" ? namespacePage(name, faults) : clusterPage(overview, faults);
    const draw = await page;
    if (isOutdated()) return;
    latestShown = ticket;
    draw();
    notice("offline", null);
    byId("sign-in").hidden = true;
  } catch (error) {
    if (isOutdated()) return;
    byId("sign-in").hidden = error.status !== 401;
    notice("offline", `Not up to date: ${error.message}`);
  }
}

/** Runs what a button asks for, with the button off meanwhile, and shows why if it fails. */
async function attempt(button, busyText, work) {
  const text = button.textContent;
  Object.assign(button, { disabled: true, textContent: busyText });
  notice("failure", null);
  await work().catch((error) => notice("failure", error.message));
  // Until its outcome is drawn, the form could offer a step in an episode that has ended.
  await refresh();
  Object.assign(button, { disabled: false, textContent: text });
}

function onSubmit(id, busyText, work) {
  const form = byId(id);
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(form.querySelector("button"), busyText, () => work(form.elements));
  };
}

onSubmit("sign-in", "…", async ({ token }) => signIn(token.value.trim()));

onSubmit("start", "Breaking an app…", async ({ scenario, seed }) => {
  const options = { scenario: scenario.value || null, seed: seed.value === "" ? null : Number(seed.value) };
  if (!options.scenario) surpriseAskedAt = Date.now();
  const id = await startEpisode(options).finally(() => (surpriseAskedAt = Infinity));
  if (!options.scenario) surprises.add(id);
  location.hash = `episode/${id}`;
});

onSubmit("play", "Waiting for the cluster…", async () => {
  const id = placeName();
  let { observation, info } = await callEpisode("POST", id, "/step", { action: chosenAction() });
  const output = [info.output, info.exit_code != null && `Exit code: ${info.exit_code}`].filter(Boolean).join("\n");
  while (info.pending) ({ observation, info } = await callEpisode("POST", id, "/step", { action: { action_type: "submit" } }));
  outputs.set(id, (outputs.get(id) ?? new Map()).set(observation.step, output));
  observed(id, observation);
});

byId("give-up").onclick = ({ target }) => attempt(target, "Ending…", () => callEpisode("DELETE", placeName()));

byId("faults").onclick = ({ target }) => {
  if (target.dataset.abort) attempt(target, "Aborting…", () => call("POST", `v1/namespaces/${target.dataset.abort}/abort`));
};

onhashchange = () => {
  signInByLink();
  // The last place's form must not act on this one.
  panels();
  show("heading");
  notice("failure", null);
  refresh();
};

signInByLink();
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((wake) => setTimeout(wake, REFRESH_MS));
}

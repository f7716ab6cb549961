// What the buttons do. Each form shows its own errors, and keeps the focus.

import { call, callEpisode, signIn, startEpisode, takeStep } from "./api.js";
import { byId, notice } from "./dom.js";
import { chosenFault } from "./inject.js";
import { chosenAction } from "./play.js";
import { isMine, kept } from "./storage.js";

const busy = new Set();

/** `page` has `name()`, the episode or the namespace in view, `observed(id, observation)` and `refresh()`. */
export function connect(page) {
  /** Runs one piece of work at a time for each job. A button that is `disabled` would lose the focus. */
  async function attempt(box, button, busyText, work, job = box) {
    if (busy.has(job)) return;
    const text = button.textContent;
    busy.add(job);
    Object.assign(button, { ariaDisabled: true, textContent: busyText });
    const tell = (words) => notice(box, words);
    tell(null);
    const succeed = (then) => {
      // A box that several jobs share may by now hold another one's error.
      if (job === box) tell(null);
      return then;
    };
    const then = await work(tell).then(succeed, (error) => tell(error.message));
    // Until its outcome is drawn, the form could offer a step in an episode that has ended.
    await page.refresh();
    Object.assign(button, { ariaDisabled: null, textContent: text });
    busy.delete(job);
    if (byId(box).hidden) then?.();
    else byId(box).scrollIntoView({ block: "nearest" });
  }

  /** Each path is a job of its own, so that a slow request holds up no abort and no pause. */
  const post = (box, button, busyText, path, body) =>
    attempt(box, button, busyText, async () => void (await call("POST", path, body?.())), path);

  const buttonOf = (id) => byId(id).querySelector("button");

  const start = (request) =>
    attempt("start-error", buttonOf("start"), "Breaking an app…", async (tell) => {
      location.hash = `episode/${await startEpisode(request(), tell)}`;
    });

  const step = (form, request) =>
    attempt("play-error", buttonOf(form), "Waiting for the cluster…", async (tell) => {
      const sent = request();
      page.observed(sent.episode, await takeStep(sent, tell));
      if (form === "shell") byId("shell").elements.command.select();
      return showOutcome;
    });

  function onSubmit(id, act) {
    byId(id).onsubmit = (event) => {
      event.preventDefault();
      act(byId(id).elements);
    };
  }

  const onStep = (id, action) => onSubmit(id, (fields) => step(id, () => ({ episode: page.name(), action: action(fields) })));

  onSubmit("sign-in", ({ token }) => attempt("sign-in-error", buttonOf("sign-in"), "…", async () => {
    signIn(token.value.trim());
    await call("GET", "v1/overview");
  }));
  onSubmit("start", ({ scenario, seed }) =>
    start(() => ({ options: { scenario: scenario.value || null, seed: seed.value === "" ? null : Number(seed.value) } })));
  onStep("play", chosenAction);
  onStep("shell", ({ pod, command }) => ({ action_type: "exec", pod_name: pod.value, command: ["sh", "-c", command.value] }));
  onStep("metrics", ({ query, range }) => ({ action_type: "query_metrics", query: query.value, range: range.value || null }));

  byId("give-up").onclick = ({ target }) => {
    const id = page.name();
    if (!confirm(`${isMine(id) ? "End your episode?" : "This episode was not started here. End it?"} It then counts as not resolved.`)) return;
    attempt("end-error", target, "Ending…", () => callEpisode("DELETE", id).then(() => showOutcome));
  };

  byId("faults").onclick = ({ target }) => {
    const fault = target.dataset.abort;
    if (fault) post("faults-error", target, "Aborting…", `v1/namespaces/${fault}/abort`);
  };

  byId("repairs").onclick = ({ target }) => {
    const path = target.dataset.decide;
    if (path) post("repairs-error", target, "…", `v1/namespaces/${path}`);
  };

  onSubmit("inject", () => post("faults-error", buttonOf("inject"), "Injecting…", `v1/namespaces/${page.name()}/faults`, chosenFault));
  byId("pause").onclick = ({ target }) => post("faults-error", target, "…", `v1/${target.value}`);

  if (kept.reset) start(() => kept.reset);
  if (kept.step) step("play", () => kept.step);
}

function showOutcome() {
  if (!byId("result-panel").hidden) return byId("result-panel").focus();
  byId("play-panel").scrollIntoView({ block: "nearest" });
  byId("steps").lastElementChild?.scrollIntoView({ block: "nearest" });
}

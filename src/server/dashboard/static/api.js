// The REST API. Tokens go nowhere but to this server.

import { isMine, keepOutput, kept, save } from "./storage.js";

const RETRY_MS = 2000;
/** Long enough for the server to start again. */
const RETRY_FOR_MS = 120_000;

export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

export function signIn(token) {
  kept.user = token;
  save();
}

/** Takes the secret out of the link that `breakfix connect` prints, and out of the address bar. */
export function signInByLink() {
  if (!location.hash.startsWith("#token=")) return;
  signIn(location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname);
}

const failure = (message, status, code) => Object.assign(new Error(message), { status, code });

/** Throws an error that has the refusal's `status` and `code`. Without an answer, it has neither. */
export async function call(method, path, body, token = kept.user, headers = {}) {
  const request = new Request(path, {
    method,
    headers: token ? { ...headers, authorization: `Bearer ${token}` } : headers,
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(method === "GET" ? 15_000 : 70_000),
  });
  const response = await fetch(request).catch(() => Promise.reject(failure("The server did not answer.")));
  const reply = await response.json().catch(() => null);
  // A secret ends with its `connect`, and the next one lends a token only to requests that have none.
  if (response.status === 401 && token === kept.user) signIn(undefined);
  if (response.ok && reply) return reply;
  if (response.ok) throw failure("The server's answer was cut short.");
  throw failure(reply?.detail ?? `A proxy answered with status ${response.status} in place of the server.`, response.status, reply?.code);
}

/** With the episode's own token if it was started here, which is all that an agent's account has. */
export async function callEpisode(method, id, rest = "", body, headers) {
  try {
    return await call(method, `v1/episodes/${encodeURIComponent(id)}${rest}`, body, isMine(id) ? kept.episodes[id] : undefined, headers);
  } catch (error) {
    if (isMine(id) && [401, 404].includes(error.status)) {
      delete kept.episodes[id];
      save();
    }
    throw error;
  }
}

/** Sends a request with the same key until it has an answer. It is kept under `name` meanwhile, for after a reload. */
async function once(name, request, send, onRetry) {
  // A page that is served without TLS has no randomUUID.
  kept[name] = { key: crypto.getRandomValues(new Uint32Array(4)).join("-"), ...request };
  const headers = { "idempotency-key": kept[name].key };
  save();
  for (let patience = Date.now() + RETRY_FOR_MS; ; await sleep(RETRY_MS)) {
    const outcome = await send(headers).catch((error) => error);
    const mayPass = outcome instanceof Error && [undefined, 502, 503, 504].includes(outcome.status) && outcome.code !== "harness_error";
    if (outcome.code === "still_preparing") {
      patience = Date.now() + RETRY_FOR_MS;
    } else if (mayPass && Date.now() < patience) {
      onRetry(`${outcome.message} Sending it again.`);
    } else {
      delete kept[name];
      save();
      return outcome instanceof Error ? Promise.reject(outcome) : outcome;
    }
  }
}

/** `request` has `options`. */
export async function startEpisode(request, onRetry) {
  const { id, token } = await once("reset", request, (headers) => call("POST", "v1/episodes", request.options, undefined, headers), onRetry);
  kept.episodes[id] = token;
  save();
  return id;
}

/** `request` has `episode` and `action`. Gives the observation. */
export async function takeStep(request, onRetry) {
  const { episode, action } = request;
  const step = (request) => once("step", request, (headers) => callEpisode("POST", episode, "/step", { action: request.action }, headers), onRetry);
  let { observation, info } = await step(request);
  const text = [info.output, info.exit_code != null && `Exit code: ${info.exit_code}`].filter(Boolean).join("\n");
  const isScript = action.command?.length === 3 && action.command[1] === "-c";
  const sent = action.query ?? (isScript ? action.command[2] : action.command?.join(" "));
  if (text || sent) keepOutput({ episode, step: observation.step, text, sent, isRange: action.range != null });
  while (info.pending) ({ observation, info } = await step({ episode, action: { action_type: "submit" } }));
  return observation;
}

/** Gives null for a refusal with one of these statuses. */
export const unless = (statuses, request) =>
  request.catch((error) => {
    if (!statuses.includes(error.status)) throw error;
    return null;
  });

// The form for an action, made from the server's own schema, so that a new action needs no change here.

import { byId, html, show } from "./dom.js";

const form = byId("play");
let actions = new Map();

const kindOf = ({ type }) => [type ?? "string"].flat()[0];

export function offer(schema) {
  actions = new Map(schema.oneOf.map((action) => [action.properties.action_type.const, action]));
  for (const example of schema.examples) actions.get(example.action_type).example = example;
  const choice = form.elements.action_type;
  choice.replaceChildren(...[...actions.keys()].map((name) => html("option", {}, name)));
  choice.value = "describe";
  choice.onchange = showFields;
  showFields();
}

function fields() {
  const action = actions.get(form.elements.action_type.value);
  return Object.entries(action.properties)
    .filter(([name]) => name !== "action_type")
    .map(([name, schema]) => ({ name, schema, required: action.required.includes(name), example: action.example[name] }));
}

function input({ name, schema, required, example }) {
  const placeholder = typeof example === "object" ? JSON.stringify(example) : example;
  const common = { name, required, placeholder, title: schema.description, autocomplete: "off", spellcheck: "false" };
  switch (name === "stdin" ? "object" : kindOf(schema)) {
    case "object":
      return html("textarea", { ...common, rows: 4 });
    case "boolean":
      return html("select", { name }, ["", "true", "false"].map((value) => html("option", {}, value)));
    case "integer":
    case "number":
      return html("input", { ...common, type: "number", step: kindOf(schema) === "number" && "any", min: schema.minimum, max: schema.maximum });
    default:
      return html("input", { ...common, list: `names-${name}` });
  }
}

function showFields() {
  show("action-help", actions.get(form.elements.action_type.value).description.replaceAll("`", ""));
  byId("fields").replaceChildren(...fields().map((field) => html("label", {}, field.name, !field.required && " (optional)", input(field))));
}

/** Offers the names that the observation shows, and a shell and metrics where there is a toolbox. */
export function suggest({ nodes, pods, deployments, statefulsets, services, configmaps }) {
  const names = (...lists) => [...new Set(lists.flat().map(({ name }) => name))];
  const lists = {
    deployment: names(deployments, statefulsets),
    pod_name: names(pods),
    node_name: names(nodes),
    name: names(deployments, statefulsets, services, configmaps, pods),
    resource_type: ["deployment", "statefulset", "pod", "service", "configmap", "hpa", "node"],
  };
  const shells = pods.filter(({ status }) => status === "Running").map(({ name }) => name);
  const toolbox = shells.find((name) => name.startsWith("toolbox"));
  byId("shell").hidden = byId("metrics").hidden = !pods.some(({ name }) => name.startsWith("toolbox"));
  // A pod that has gone stays chosen, so that no command runs in another by surprise.
  const chosen = byId("pods").value || toolbox;
  show("pods", [...new Set([toolbox, ...shells, chosen])].filter(Boolean).map((name) => html("option", { "data-key": name }, name)));
  byId("pods").value = chosen;
  show("suggestions", Object.entries(lists).map(([field, values]) => html("datalist", { id: `names-${field}` }, values.map((value) => html("option", { value })))));
}

/** Throws if a field that takes an object holds no JSON. */
export function chosenAction() {
  const action = { action_type: form.elements.action_type.value };
  for (const { name, schema } of fields()) {
    const text = form.elements.namedItem(name).value;
    if (text.trim() !== "") action[name] = read(name, schema, text);
  }
  return action;
}

function read(name, schema, text) {
  if (name === "stdin") return text;
  if (name === "command" && !text.trim().startsWith("[")) return ["sh", "-c", text];
  if (kindOf(schema) === "string") return text.trim();
  if (["integer", "number"].includes(kindOf(schema))) return Number(text);
  try {
    return JSON.parse(text);
  } catch (error) {
    // A manifest may be YAML, which the server reads.
    if (schema.type.includes("string")) return text;
    throw new Error(`${name} is not JSON: ${error.message}`);
  }
}

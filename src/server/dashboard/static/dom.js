// Builds elements. A string only ever becomes a text node, so nothing from a cluster or an agent can be markup.

const SVG = "http://www.w3.org/2000/svg";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);
export const byId = (id) => document.getElementById(id);
export const nothing = (text) => html("p", { class: "faint" }, text);
export const badge = (tone, text) => html("span", { class: `badge ${tone}` }, text);
export const clock = (time) => new Date(time).toLocaleTimeString([], { hour12: false });
export const percent = (share) => `${Math.round(share * 100)}%`;

/** Replaces only the children that differ, so that a refresh takes no focus, selection or click away. */
export function show(id, ...children) {
  const parent = byId(id);
  const fresh = [...fill(html("div"), {}, children).childNodes];
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
  fresh.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
}

/** Shows a notice, or hides it when there is no text. */
export function notice(id, text) {
  byId(id).hidden = !text;
  show(id, text);
}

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

/** Changes only what differs, so that a refresh takes no focus, selection or click away. */
export function show(id, ...children) {
  const [parent, focused] = [byId(id), document.activeElement];
  update(parent, fill(html("div"), {}, children));
  // It has moved within its list.
  if (!focused.isConnected) [...parent.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === focused.dataset.key)?.focus();
}

/** An element with a `data-key` stands for one thing, and never turns into another under the pointer. */
function update(parent, model) {
  const fresh = [...model.childNodes];
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
  fresh.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) return parent.append(child);
    if (old.isEqualNode(child) || old.ariaDisabled) return;
    if (!child.tagName || old.tagName !== child.tagName || old.dataset.key !== child.dataset.key) return old.replaceWith(child);
    // Whether a part is folded is the reader's choice.
    const names = [...old.getAttributeNames(), ...child.getAttributeNames()].filter((name) => name !== "open");
    for (const name of names) child.hasAttribute(name) ? old.setAttribute(name, child.getAttribute(name)) : old.removeAttribute(name);
    update(old, child);
  });
}

/** Shows a notice, or hides it when there is no text. */
export function notice(id, text) {
  byId(id).hidden = !text;
  show(id, text);
}

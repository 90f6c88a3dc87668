// Building and updating elements. Whatever is not a node becomes text, so users' words are never read as markup.

const EVENTS = ["onclick", "onsubmit", "onchange", "oninput"];
const END_SLACK = 8;
const builders = new WeakMap();

function fill(element, classes, parts) {
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const properties = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (value == null || value === false) continue;
    if (EVENTS.includes(name)) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else if (name === "class") element.setAttribute(name, [...classes, value].join(" "));
    else element.setAttribute(name === "key" ? "data-key" : name, value === true ? "" : value);
  }
  for (const child of parts.flat(Infinity)) if (child != null && child !== false && child !== "") element.append(child);
  return element;
}

/** h("a.button", {href}, "text", ...). A `key` keeps an element's identity when its siblings come and go. */
export function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, parts);
}

export function svg(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, parts);
}

/**
 * A part that depends on what its reader does. It is built at the moment that it is shown, and again by `redraw`, so
 * neither a slow reply nor one that was on its way can leave it behind.
 */
export function live(key, build) {
  const element = h("div.live-part", { key });
  builders.set(element, build);
  return element;
}

export function redraw() {
  for (const element of document.querySelectorAll(".live-part")) show(element, builders.get(element)());
}

/**
 * Makes `target` hold `content`, changing as little as it can, so that focus, selection, scrolling and typing survive.
 * With `gently`, even an element that has gone stays for as long as it has the keyboard's focus, and one that is
 * marked `data-holds` is left as it is while it is being read.
 */
export function show(target, content, gently = false) {
  const focused = gently && document.activeElement?.matches(":focus-visible") ? document.activeElement : null;
  const fresh = h("div", [content]);
  for (const element of fresh.querySelectorAll(".live-part")) fill(element, [], [[builders.get(element)()]]);
  patchChildren(target, fresh, { focused, gently });
}

function isBeingRead(element) {
  const selection = getSelection();
  const hasSelection = !selection.isCollapsed && element.contains(selection.anchorNode);
  return hasSelection || element.querySelector(".from-end")?.scrollTop < -END_SLACK;
}

/** For an input that is marked `data-applied`, whose `value` attribute is the text in force. */
export const markIfUnapplied = (input) => input.toggleAttribute("data-edited", input.value !== input.defaultValue);

function byIdentity(parent) {
  const found = new Map();
  const seen = new Map();
  for (const node of parent.childNodes) {
    const kind = `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    found.set(`${seen.get(kind)} ${kind}`, node);
  }
  return found;
}

function patchChildren(old, fresh, manner) {
  const before = byIdentity(old);
  const after = byIdentity(fresh);
  let spared = null;
  for (const [identity, node] of before) {
    if (after.has(identity)) continue;
    if (node.contains(manner.focused)) spared = node;
    else node.remove();
  }
  let place = old.firstChild;
  for (const [identity, node] of after) {
    const kept = before.get(identity);
    if (kept) patch(kept, node, manner);
    if (kept && place === spared) place = place?.nextSibling ?? null;
    if (kept && kept === place) place = place.nextSibling;
    else old.insertBefore(kept ?? node, place);
  }
}

function patch(old, fresh, manner) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (manner.gently && old.hasAttribute("data-holds") && isBeingRead(old)) {
    if (!old.isEqualNode(fresh)) old.classList.add("held");
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
    if (name === "value" && old.value !== (value ?? "")) old.value = value ?? "";
  }
  for (const name of EVENTS) old[name] = fresh[name];
  if (builders.has(fresh)) builders.set(old, builders.get(fresh));
  if (old.hasAttribute("data-applied")) {
    if (old !== document.activeElement) old.value = old.defaultValue;
    markIfUnapplied(old);
  }
  patchChildren(old, fresh, manner);
}

/** A form's `onsubmit`, which is given the form's fields. */
export const submitting = (act) => (event) => {
  event.preventDefault();
  act(Object.fromEntries(new FormData(event.target)));
};

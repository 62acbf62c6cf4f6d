"use strict";
// What all parts of the page use. html.py joins the scripts into one, and page.js starts it.
// Text from a case enters the page only through `append` and `setAttribute`, which never read it as markup.
const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

// Replaces a node's children. The focus stays on the control that has the same `data-key`.
function fill(selector, ...children) {
  const node = $(selector);
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  node.replaceChildren(...present(children));
  if (key) node.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

const present = (children) => children.flat(Infinity).filter(Boolean);
const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const badge = (status) => el("span", { class: `badge ${tone(status)}` }, status);
const place = (item) => item.file + (item.line ? `:${item.line}` : "");
const wrappable = (id) => id.split(/(?<=[[,_])/).map((part) => [part, el("wbr", {})]);
// Sets the names that a sentence has between backticks as code.
const withCode = (text) => text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? el("code", {}, part) : part));
const byText = new Intl.Collator("en", { numeric: true }).compare;

function tone(status) {
  if (status === "pass") return "pass";
  return data.bad.includes(status) ? "bad" : "skip";
}

async function unpack(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function grouped(items, key) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(item[key])) groups.set(item[key], []);
    groups.get(item[key]).push(item);
  }
  return groups;
}

// A `bound` is drawn in grey, since the true share may be smaller.
function meter({ usage, bound }, text, passed) {
  let kind = "bad";
  if (passed) kind = usage > 0.8 ? "skip" : "pass";
  if (bound) kind = "bound";
  const bar = el("i", { style: `width: ${Math.min(usage, 1) * 100}%` });
  return el("div", { class: `meter ${kind}` }, el("span", {}, bar), text);
}

// Makes the controls inside a node one stop for Tab. The arrows, Home and End move among them.
function oneTabStop(node, selector) {
  const controls = [...node.querySelectorAll(selector)];
  let stop = controls[0];
  for (const control of controls) control.tabIndex = control === stop ? 0 : -1;
  node.onkeydown = (event) => {
    const at = controls.indexOf(event.target);
    const places = { ArrowDown: at + 1, ArrowRight: at + 1, ArrowUp: at - 1, ArrowLeft: at - 1, Home: 0, End: controls.length - 1 };
    const target = controls[places[event.key]];
    if (at < 0 || !target || event.altKey || event.metaKey) return;
    event.preventDefault();
    [stop.tabIndex, target.tabIndex, stop] = [-1, 0, target];
    target.focus();
  };
}

"use strict";
// Text from a case enters the page only through `append`, which never reads it as markup.
const PAGE_SIZE = 100;
const FIELDS = ["id", "file", "line", "status", "op", "dtype", "usage", "used", "seconds", "message", "words", "warnings"];
const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);
const state = { statuses: new Set(), cell: null, sort: "Status", reversed: false, page: 0, chosen: null };
let cases = [];
let listed = [];

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter(Boolean);
const fill = (selector, ...children) => $(selector).replaceChildren(...present(children));
const number = (value) => value.toLocaleString("en");
const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;
const tone = (status) => (status === "pass" ? "pass" : data.bad.includes(status) ? "bad" : "skip");
const badge = (status) => el("span", { class: `badge ${tone(status)}` }, status);
const place = (item) => item.file + (item.line ? `:${item.line}` : "");
const byText = new Intl.Collator("en", { numeric: true }).compare;

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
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

function meter(usage, text, passed) {
  const kind = !passed ? "bad" : usage > 0.8 ? "skip" : "pass";
  const bar = el("i", { style: `width: ${Math.min(usage, 1) * 100}%` });
  return el("div", { class: `meter ${kind}` }, el("span", {}, bar), text);
}

// The grid

function gridCell(op, dtype, items) {
  const passed = items.filter((item) => item.status === "pass");
  const kind = items.some((item) => item.tone === "bad") ? "bad" : passed.length ? "pass" : "skip";
  const closest = passed.reduce((most, item) => (item.usage > most.usage ? item : most), passed[0]);
  const title = [...grouped(items, "status")].map(([status, some]) => `${number(some.length)} ${status}`).join(", ");
  const onclick = (event) => chooseCell(state.cell?.button === event.currentTarget ? null : { op, dtype, button: event.currentTarget });
  const counts = el("b", {}, `${kind === "bad" ? "✕ " : ""}${number(passed.length)} / ${number(items.length)}`);
  return el("button", { class: kind, title, onclick }, counts, el("small", {}, closest?.used));
}

function chooseCell(cell) {
  state.cell?.button.setAttribute("aria-pressed", false);
  cell?.button.setAttribute("aria-pressed", true);
  state.cell = cell;
  refresh();
  if (cell) $(".cases").scrollIntoView({ block: "nearest" });
}

function drawGrid() {
  const dtypes = [...grouped(cases, "dtype")].sort((a, b) => b[1].length - a[1].length || byText(a[0], b[0])).map(([dtype]) => dtype);
  const ops = [...grouped(cases, "op")].map(([op, items]) => ({ op, items, bad: items.some((item) => item.tone === "bad") }));
  const rows = ops.sort((a, b) => b.bad - a.bad || byText(a.op, b.op)).map(({ op, items }) => {
    const cells = grouped(items, "dtype");
    return el("tr", {}, el("th", { class: "mono", title: op }, op),
      dtypes.map((dtype) => el("td", {}, cells.has(dtype) && gridCell(op, dtype, cells.get(dtype)))));
  });
  fill("#grid", el("thead", {}, el("tr", {}, el("th", {}, `${number(ops.length)} operator(s)`), dtypes.map((dtype) => el("th", {}, dtype)))), el("tbody", {}, rows));
}

// The list

const RANKS = { bad: 0, pass: 1, skip: 2 };
const ORDERS = {
  Status: (a, b) => RANKS[a.tone] - RANKS[b.tone] || b.usage - a.usage,
  Case: (a, b) => byText(a.file, b.file) || a.line - b.line || byText(a.id, b.id),
  "Limit used": (a, b) => b.usage - a.usage,
  Time: (a, b) => b.seconds - a.seconds,
};

function sortBy(name) {
  state.reversed = state.sort === name && !state.reversed;
  state.sort = name;
  sort();
}

function sort() {
  const order = ORDERS[state.sort];
  cases.sort((a, b) => (state.reversed ? order(b, a) : order(a, b)) || a.index - b.index);
  fill("#list thead", el("tr", {}, Object.keys(ORDERS).map((name) => {
    const mark = name === state.sort && (state.reversed ? " ▴" : " ▾");
    return el("th", {}, el("button", { onclick: () => sortBy(name) }, name, mark));
  })));
  refresh();
}

function refresh() {
  const words = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const { cell, statuses } = state;
  const found = cases.filter((item) =>
    (!cell || (item.op === cell.op && item.dtype === cell.dtype)) && words.every((word) => item.text.includes(word)));
  listed = statuses.size ? found.filter((item) => statuses.has(item.status)) : found;
  drawChips(grouped(found, "status"));
  turnTo(0);
  choose(listed[0]);
}

function drawChips(groups) {
  const { cell, statuses } = state;
  const chips = data.statuses.filter((status) => groups.has(status) || statuses.has(status)).map((status) => {
    const onclick = () => {
      if (!statuses.delete(status)) statuses.add(status);
      refresh();
    };
    const text = `${status} ${number(groups.get(status)?.length ?? 0)}`;
    return el("button", { class: tone(status), "aria-pressed": statuses.has(status), onclick }, text);
  });
  fill("#chips", chips, cell && el("button", { onclick: () => chooseCell(null) }, `${cell.op}, ${cell.dtype} ✕`));
}

function listRow(item) {
  const onkeydown = (event) => {
    const row = event.currentTarget;
    const target = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling, Enter: row }[event.key];
    if (!target) return;
    event.preventDefault();
    target.focus();
    target.click();
  };
  const note = [place(item), item.warnings && `${item.warnings} warning(s)`, item.message].filter(Boolean).join(" · ");
  const time = item.seconds === null ? "" : item.seconds < 1 ? `${Math.round(item.seconds * 1000)} ms` : `${item.seconds.toFixed(1)} s`;
  return el("tr", { tabindex: 0, "data-index": item.index, onclick: () => choose(item), onkeydown },
    el("td", {}, badge(item.status)),
    el("td", { title: item.id }, el("div", { class: "mono" }, item.id), el("div", { class: "muted" }, el("small", {}, note))),
    el("td", {}, item.usage >= 0 && meter(item.usage, item.used, item.usage <= 1)),
    el("td", {}, el("small", {}, time)));
}

function turnTo(page) {
  const first = page * PAGE_SIZE;
  const shown = listed.slice(first, first + PAGE_SIZE);
  state.page = page;
  fill("#list tbody", shown.map(listRow));
  fill("#count", shown.length ? `${number(first + 1)} to ${number(first + shown.length)} of ${number(listed.length)}` : "No case matches");
  $("#previous").disabled = page === 0;
  $("#next").disabled = first + PAGE_SIZE >= listed.length;
  $("#rows").scrollTop = 0;
}

// One case

function table([headings, ...rows]) {
  const body = rows.map((row) => el("tr", {}, row.map((cell) => el("td", { class: "mono" }, cell))));
  return el("div", { class: "scroll" }, el("table", {}, el("tr", {}, headings.map((text) => el("th", {}, text))), body));
}

function heatMap({ rows, columns, percent }) {
  const span = (at, cells, size) => `${Math.ceil((at * size) / cells)} to ${Math.ceil(((at + 1) * size) / cells) - 1}`;
  const cells = percent.map((line, y) => line.map((share, x) => el("i", {
    style: `--share: ${share ? 25 + 0.75 * share : 0}%`,
    title: `rows ${span(y, percent.length, rows)}, columns ${span(x, line.length, columns)}: ${share}% wrong`,
  })));
  return el("div", {}, el("h4", {}, "Where the errors lie"),
    el("div", { class: "heat", style: `grid-template-columns: repeat(${percent[0].length}, 1fr)` }, cells),
    el("small", {}, `${number(rows)} rows by ${number(columns)} columns (the last axis)`));
}

function histogram(counts, bins) {
  const most = Math.log1p(Math.max(...counts, 1));
  const bars = counts.map((count, at) => el("div", { title: `${number(count)} element(s)` },
    count && compact(count), el("i", { style: `height: ${(Math.log1p(count) / most) * 124}px` }), bins[at]));
  return el("div", {}, el("h4", {}, "Error in ulps ", el("small", {}, "(upper ends; log scale)")), el("div", { class: "histogram" }, bars));
}

function outputView(output, said) {
  const checks = (output.checks ?? []).map(([verdict, name, value, relation, limit, usage, used]) =>
    [badge(verdict === "ok" ? "pass" : "fail"), name, value, `${relation} ${limit}`, meter(usage, used, verdict === "ok")]);
  const wrong = output.mismatches ? ` of ${number(output.mismatches)} mismatch(es)` : " elements";
  return [
    el("h3", {}, badge(output.status), ` ${output.name} `, el("small", {}, output.about)),
    output.message && !said.includes(output.message) && el("p", {}, output.message),
    checks.length && table([["", "check", "value", "limit", "limit used"], ...checks]),
    (output.diagnosis ?? []).map((text) => el("p", { class: "notice" }, el("b", {}, "Diagnosis: "), text)),
    el("div", { class: "charts" },
      output.heat_map && heatMap(output.heat_map), output.histogram && histogram(output.histogram, output.bins)),
    output.worst && [el("h4", {}, `The worst${wrong}`), table(output.worst)],
    output.matches && [el("h4", {}, "Some that match"), table(output.matches)],
  ];
}

function commandView(command) {
  const text = el("pre", { id: "rerun" }, command);
  const onclick = async (event) => {
    getSelection().selectAllChildren(text);
    const copied = await navigator.clipboard?.writeText(command).then(() => true, () => false);
    event.target.textContent = copied ? "Copied" : "Selected";
  };
  return [el("h4", {}, "Rerun"), el("div", { class: "command" }, text, el("button", { onclick }, "Copy"))];
}

async function choose(item) {
  state.chosen = item;
  for (const row of $("#list tbody").children) row.setAttribute("aria-selected", Number(row.dataset.index) === item?.index);
  if (!item) return fill("#detail");
  const details = (await unpack(data.blocks[Math.floor(item.index / data.block)]))[item.index % data.block];
  if (state.chosen !== item) return;
  fill("#detail",
    el("h2", {}, badge(item.status), " ", item.id),
    el("p", { class: "muted mono" }, place(item)),
    details.message && el("p", { class: `notice ${item.tone}` }, details.message),
    details.rerun && commandView(details.rerun),
    details.outputs.map((output) => outputView(output, details.message)),
    details.log && [el("h4", {}, "The end of its output"), el("pre", {}, details.log)],
    details.facts.length && el("dl", {}, details.facts.map(([label, text]) => [el("dt", {}, label), el("dd", {}, text)])));
  $("#detail").scrollTop = 0;
}

async function start() {
  cases = (await unpack(data.rows)).map((row, index) => {
    const item = Object.fromEntries(FIELDS.map((name, at) => [name, row[at]]));
    const text = [item.id, item.file, item.op, item.dtype, item.message, item.words].join(" ").toLowerCase();
    return Object.assign(item, { index, text, tone: tone(item.status) });
  });
  $("#search").oninput = refresh;
  $("#previous").onclick = () => turnTo(state.page - 1);
  $("#next").onclick = () => turnTo(state.page + 1);
  drawGrid();
  sort();
}

start().catch((error) => fill("#detail", el("p", { class: "notice bad" }, `This browser cannot show the cases: ${error}`)));

// The list of cases: filtered, sorted, with a plan's variants under their case, and a page at a time.
const PAGE_SIZE = 100;
const RANKS = { bad: 0, pass: 1, skip: 2 };
// A share that is only a bound decides among cases whose known shares are equal.
const byNearness = (a, b) => b.known - a.known || b.usage - a.usage;
const ORDERS = new Map([
  ["", { title: "Status", compare: (a, b) => RANKS[a.tone] - RANKS[b.tone] || a.failedBefore - b.failedBefore || a.turn - b.turn || byNearness(a, b) || a.order - b.order }],
  ["case", { title: "Case", compare: (a, b) => (a.file === b.file ? a.line - b.line || byText(a.id, b.id) : byText(a.file, b.file)) }],
  ["limit", { title: "Limit used", compare: byNearness }],
  ["time", { title: "Time", compare: (a, b) => b.seconds - a.seconds }],
]);
const NEW_FAILURE = "new failure";
const keyOf = (file, id) => `${file}\n${id}`;
let cases = [];
let files = new Map();  // the cases of each file
const idsByFile = new Map();  // for the files that have been looked into

function caseNamed(file, id) {
  if (!idsByFile.has(file)) idsByFile.set(file, new Map(files.get(file)?.map((item) => [item.id, item])));
  return idsByFile.get(file).get(id);
}

// Gives `compute()`, which runs again only if the `inputs` differ from those of the last call.
function remembering() {
  let last = {};
  return (inputs, compute) => {
    const key = JSON.stringify(inputs);
    if (last.key !== key) last = { key, value: compute() };
    return last.value;
  };
}
const [sorting, filtering] = [remembering(), remembering()];

function sortedCases() {
  const { compare } = ORDERS.get(state.sort) ?? ORDERS.get("");
  const sign = state.reverse ? -1 : 1;
  return sorting([state.sort, state.reverse], () => [...cases].sort((a, b) => sign * compare(a, b)));
}

function passesFilters(item, words) {
  if (state.change ? !(item.changes && Object.hasOwn(item.changes, state.change)) : item.status === "gone") return false;
  if (state.op && item.op !== state.op) return false;
  if (state.dtype && item.dtype !== state.dtype) return false;
  if (state.arithmetic && item.arithmetic !== state.arithmetic) return false;
  if (state.warning && !item.warnings.includes(state.warning)) return false;
  if (!words.length) return true;
  item.text ??= [item.id, item.file, item.op, item.dtype, item.status, item.words, item.variant, ...item.warnings, ...markWords(item)].join(" ").toLowerCase();
  return words.every((word) => item.text.includes(word));
}

// The cases that the filters keep, and how many of each status they would keep but for the choice of statuses.
function listing() {
  return filtering(["q", "status", "sort", "reverse", ...FILTERS].map((name) => state[name]), () => {
    const words = state.q.toLowerCase().split(/\s+/).filter(Boolean);
    const found = sortedCases().filter((item) => passesFilters(item, words));
    const items = state.status.length ? found.filter((item) => state.status.includes(item.status)) : found;
    return { items, statuses: grouped(found, "status"), families: familiesOf(items) };
  });
}

// A family is a case and its variants, and takes the place of the first of them among `items`.
// A case with no variants is given as its row.
function familiesOf(items) {
  const families = new Map();
  for (const item of items.filter((one) => one.base)) {
    const key = keyOf(item.file, item.base);
    if (!families.has(key)) families.set(key, { key, item: caseNamed(item.file, item.base), variants: [], first: null });
    families.get(key).variants.push(item);
  }
  return items.flatMap((item) => {
    const family = families.size && families.get(keyOf(item.file, item.base || item.id));
    if (!family) return { item };
    if (family.first) return [];
    family.first = item;
    return family;
  });
}

// A family that is not open shows only the variants that fail, the one that gave it its place, and the chosen one.
// Where the case itself fails, its failing variants are no news, and are folded too unless they are new failures.
// A filter that looks into families opens them all.
function rowsOf(families, chosen) {
  const allOpen = Boolean(state.q || state.status.length || state.arithmetic || state.warning || state.change);
  const rows = [];
  for (const family of families) {
    if (!family.variants) {
      rows.push(family);
      continue;
    }
    const { key, variants, first } = family;
    const open = allOpen || state.open.includes(key);
    const isNews = (item) => isBad(item) && (!family.item || !isBad(family.item) || item.failedBefore < family.item.failedBefore);
    const foldable = !allOpen && !variants.every(isNews);
    rows.push({ item: family.item, family: { key, variants, open, foldable } });
    for (const item of variants) {
      if (open || isNews(item) || item === chosen || item === first) rows.push({ item, nested: true });
    }
  }
  return rows;
}

function familyLine({ key, variants, open, foldable }) {
  const bad = variants.filter(isBad).length;
  const text = [counted(variants.length, "variant"), bad && el("b", {}, `, ${number(bad)} failing`)];
  if (!foldable) return el("small", { class: "family" }, text);
  const onclick = (event) => {
    event.stopPropagation();
    go({ open: toggled(state.open, key), page: String(view.page + 1) });
  };
  return el("button", { class: "family", tabindex: -1, "aria-expanded": open, onclick }, open ? "▾ " : "▸ ", text);
}

function duration(seconds) {
  if (seconds === null) return "";
  if (seconds > 0 && seconds < 0.001) return `${Number((seconds * 1e6).toPrecision(3))} µs`;
  return seconds < 1 ? `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms` : `${seconds.toFixed(1)} s`;
}

// How a case differs from the earlier run, if there is one.
function markWords(item) {
  const words = Object.keys(item.changes ?? {}).map((heading) => data.marks[heading]);
  return item.failedBefore ? ["failed before", ...words] : words;
}

const marksOf = (item) => markWords(item).map((word) => [el("span", { class: `badge mark ${word === NEW_FAILURE ? "new" : ""}` }, word), " "]);

function noteOn(item, nested) {
  const said = Object.values(item.changes ?? {}).find(Boolean) ?? (item.diagnosis || item.message);
  const parts = [!nested && (item.origin || place(item)), item.arithmetic, said].filter(Boolean);
  return el("div", { class: "muted line" }, el("small", {}, marksOf(item), item.warnings.map((code) => [el("span", { class: "badge skip" }, code), " "]), withCode(parts.join(" · "))));
}

function listRow({ item, family, nested }, at, rows) {
  const onkeydown = (event) => onRowKey(event, rows, at);
  if (!item) {  // the variants' case is not in this run
    const title = el("div", { class: "mono" }, wrappable(family.variants[0].base));
    return el("tr", { tabindex: -1, "data-key": family.key, onkeydown }, el("td", {}), el("td", { colspan: 3 }, title, familyLine(family)));
  }
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;  // which open the link elsewhere
    event.preventDefault();
    event.currentTarget.focus();
    openCase(item);
  };
  const name = el("a", { href: linkTo(item), tabindex: -1, class: nested ? "" : "mono" }, (nested && item.variant) || wrappable(item.id));
  return el("tr", { tabindex: -1, class: nested ? "variant" : "", "data-key": keyOf(item.file, item.id), onclick, onkeydown },
    el("td", {}, badge(item.status)),
    el("td", { title: item.id }, el("div", {}, name), noteOn(item, nested), family && familyLine(family)),
    el("td", {}, item.usage >= 0 && meter(item, item.used, item.usage <= 1)),
    el("td", {}, el("small", {}, duration(item.seconds))));
}

function onRowKey(event, rows, at) {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const row = event.currentTarget;
  const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: rows.length - 1 }[event.key];
  const target = row.parentNode.children[next];
  const folded = { ArrowRight: "false", ArrowLeft: "true" }[event.key];
  const { item } = rows[target ? next : at];
  if (target) {
    target.focus();
    if (item) go({ file: item.file, case: item.id, page: "" }, "arrows");
  } else if (folded) {
    row.querySelector(`[aria-expanded=${folded}]`)?.click();
  } else if (event.key === "Enter" && item) {
    openCase(item).then(() => $("#detail").focus({ preventScroll: true }));
  } else {
    return;
  }
  event.preventDefault();
}

function drawChips(statuses) {
  const chips = data.statuses.filter((status) => statuses.has(status) || state.status.includes(status)).map((status) => {
    const onclick = () => relist({ status: toggled(state.status, status) });
    const attributes = { class: `chip ${tone(status)}`, "aria-pressed": state.status.includes(status), "data-key": status, onclick };
    return el("button", attributes, `${status} ${number(statuses.get(status)?.length ?? 0)}`);
  });
  const filters = [["op", "dtype"], ["arithmetic"], ["warning"], ["change"]].map((names) => {
    const text = present(names.map((name) => state[name])).join(", ");
    const onclick = () => relist(Object.fromEntries(names.map((name) => [name, ""]))).then(focusList);
    return text && el("button", { class: "chip", title: "Remove this filter", onclick }, `${text} ✕`);
  });
  fill("#chips", chips, filters);
}

function drawHeadings() {
  fill("#list thead", el("tr", {}, [...ORDERS].map(([sort, { title }]) => {
    const active = sort === state.sort;
    const onclick = () => relist({ sort, reverse: active && !state.reverse ? "1" : "" });
    const mark = active && (state.reverse ? " ▴" : " ▾");
    return el("th", {}, el("button", { "data-key": title, onclick }, title, mark));
  })));
}

function drawRows(rows, page, total, chosen) {
  const first = page * PAGE_SIZE;
  const shown = rows.slice(first, first + PAGE_SIZE);
  fill("#list tbody", shown.map(listRow));
  const body = $("#list tbody");
  const selected = body.children[shown.findIndex((row) => chosen && row.item === chosen)];
  selected?.setAttribute("aria-selected", true);
  (selected ?? body.firstChild)?.setAttribute("tabindex", 0);

  let count = `${number(first + 1)} to ${number(first + shown.length)} of ${number(rows.length)}`;
  if (rows.length !== total) count += ` rows, for ${counted(total, "case")}`;
  fill("#count", shown.length ? count : "No case matches");
  $("#previous").disabled = page === 0;
  $("#next").disabled = first + PAGE_SIZE >= rows.length;
}

// Scrolls the list, but not the page, until the chosen row is in view.
function scrollToChosen() {
  const [box, row] = [$("#rows"), $("#list [aria-selected]")];
  if (!row) return box.scrollTo(0, 0);
  const highest = row.offsetTop - $("#list thead").offsetHeight;
  box.scrollTop = Math.min(Math.max(box.scrollTop, row.offsetTop + row.offsetHeight - box.clientHeight), highest);
}

function focusList() {
  ($("#list tbody [tabindex='0']") ?? $("#search")).focus();
}

// The operators: those that fail, all at once, and the grid of every operator by dtype.
const isBad = (item) => item.tone === "bad";

function cellButton(op, dtype, items, attributes, ...children) {
  const counts = [...grouped(items, "status")].map(([status, some]) => `${number(some.length)} ${status}`);
  const title = `${[op, dtype].filter(Boolean).join(", ")}: ${counts.join(", ")}`;
  const onclick = () => {
    const again = state.op === op && state.dtype === dtype;
    relist(again ? { op: "", dtype: "" } : { ...stateOf(""), sort: state.sort, reverse: state.reverse, op, dtype });
    if (!again) $("#browser").scrollIntoView({ block: "nearest" });
  };
  return el("button", { ...attributes, title, "aria-label": title, "data-op": op, "data-dtype": dtype, onclick }, children);
}

function markChosenCell() {
  for (const button of document.querySelectorAll("#overview [aria-pressed]")) button.removeAttribute("aria-pressed");
  const selector = `#overview [data-op="${CSS.escape(state.op)}"][data-dtype="${CSS.escape(state.dtype)}"]`;
  for (const button of document.querySelectorAll(selector)) button.setAttribute("aria-pressed", true);
}

// The dtypes among some cases, the commonest first.
function dtypesOf(items) {
  return [...grouped(items, "dtype")].sort((a, b) => b[1].length - a[1].length || byText(a[0], b[0])).map(([dtype]) => dtype);
}

function failingCells(op, items, dtypes) {
  const cells = grouped(items, "dtype");
  return dtypes.filter((dtype) => cells.get(dtype)?.some(isBad)).map((dtype) => {
    const some = cells.get(dtype);
    const share = `${number(some.filter(isBad).length)}/${number(some.length)}`;
    const fresh = data.marks && some.filter((item) => isBad(item) && !item.failedBefore).length;
    const mark = fresh && [" ", el("span", { class: "badge mark new" }, `${number(fresh)} new`)];
    return cellButton(op, dtype, some, { class: "chip bad" }, `${dtype} `, el("b", {}, share), mark);
  });
}

function drawFirstWrongCall(cases) {
  const first = cases.find((item) => item.origin && item.status === "fail");
  fill("#first-wrong", first && el("p", { class: "notice bad" },
    el("b", {}, "The first wrong call: "), el("a", { href: linkTo(first), class: "mono" }, first.id), `, from ${first.origin}`));
}

function drawFailing(cases) {
  const ops = [...grouped(cases, "op")];
  const failing = ops.filter(([, items]) => items.some(isBad)).sort((a, b) => byText(a[0], b[0]));
  if (!failing.length) return;
  const dtypes = dtypesOf(cases);
  const entries = failing.map(([op, items]) =>
    el("li", {}, cellButton(op, "", items, { class: "name mono" }, op), failingCells(op, items, dtypes)));
  fill("#failing",
    el("h2", {}, `Failing: ${number(failing.length)} of ${counted(ops.length, "operator")} `, el("small", {}, "failed of all cases, by dtype")),
    el("ul", { class: entries.length > 6 ? "" : "few" }, entries));
  oneTabStop($("#failing"), "button");
}

function gridCell(op, dtype, items) {
  const passed = items.filter((item) => item.status === "pass");
  const closest = passed.reduce((most, item) => (byNearness(item, most) < 0 ? item : most), passed[0]);
  let kind = passed.length ? "pass" : "skip";
  if (items.some(isBad)) kind = "bad";
  const counts = el("b", {}, `${kind === "bad" ? "✕ " : ""}${number(passed.length)} / ${number(items.length)}`);
  return cellButton(op, dtype, items, { class: `chip ${kind}` }, counts, el("small", {}, closest?.used));
}

function drawGrid(cases) {
  const dtypes = dtypesOf(cases);
  const ops = [...grouped(cases, "op")].map(([op, items]) => ({ op, items, bad: items.some(isBad) }));
  const rows = ops.sort((a, b) => b.bad - a.bad || byText(a.op, b.op)).map(({ op, items }) => {
    const cells = grouped(items, "dtype");
    return el("tr", {}, el("th", { class: "mono", title: op }, op),
      dtypes.map((dtype) => el("td", {}, cells.has(dtype) && gridCell(op, dtype, cells.get(dtype)))));
  });
  const headings = [counted(ops.length, "operator"), ...dtypes].map((text) => el("th", {}, text));
  fill("#grid", el("thead", {}, el("tr", {}, headings)), el("tbody", {}, rows));
  oneTabStop($("#grid"), "button");
}

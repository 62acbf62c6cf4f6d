// One case: its result, or both of its results if it changed since the earlier run.
let standards = {};  // each one's numbers and formulas, by digest

const terms = (pairs, kind) => el("dl", { class: kind }, pairs.map(([label, text]) => [el("dt", {}, label), el("dd", {}, text)]));

function table([headings, ...rows]) {
  const body = rows.map((row) => el("tr", {}, row.map((cell) => el("td", { class: "mono" }, cell))));
  return el("div", { class: "scroll" }, el("table", {}, el("tr", {}, headings.map((text) => el("th", {}, text))), body));
}

// Where the browser refuses the clipboard, `otherwise` runs and gives the button's new label.
function copyButton(label, text, otherwise) {
  const onclick = async ({ target }) => {
    const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    target.textContent = copied ? "Copied" : otherwise();
  };
  return el("button", { onclick }, label);
}

function checksView(checks) {
  const rows = checks.map(([verdict, name, value, relation, limit, usage, used, byElement]) => [
    badge(verdict === "ok" ? "pass" : "fail"), name, value, `${relation} ${limit}`,
    meter(usage, [used, byElement && el("small", {}, "nearest element")], verdict === "ok"),
  ]);
  return table([["", "check", "value", "limit", "limit used"], ...rows]);
}

function standardView([name, digest, params]) {
  const said = ["Held to ", el("b", {}, name), " ", el("small", { class: "mono" }, digest), params && [": ", el("span", { class: "mono" }, params)]];
  if (!Object.hasOwn(standards, digest)) return el("p", { class: "standard" }, said);
  return el("details", { class: "standard" }, el("summary", {}, said), el("pre", {}, standards[digest]));
}

function outputView(output, said) {
  const wrong = output.mismatches ? ` of ${number(output.mismatches)} mismatch(es)` : " elements";
  return [
    el("h3", {}, badge(output.status), ` ${output.name} `, el("small", {}, output.about)),
    output.message && !said.includes(output.message) && el("p", {}, output.message),
    output.checks && checksView(output.checks),
    output.standards?.map(standardView),
    output.notes?.map((text) => el("p", { class: "notice skip" }, text)),
    output.diagnosis?.map((text) => el("p", { class: "notice" }, el("b", {}, "Diagnosis: "), text)),
    output.axes && axesView(output),
    el("div", { class: "charts" }, output.heat_map?.percent && heatMap(output.heat_map), output.histogram && histogram(output.histogram)),
    output.worst && [el("h4", {}, `The worst${wrong}`), table(output.worst)],
    output.matches && [el("h4", {}, "Some that match"), table(output.matches)],
  ];
}

function callView({ call, inputs = [], values }) {
  const pairs = [...inputs, ...(values ? [["let", values]] : [])];
  return (call || pairs.length) && el("div", { class: "call" }, call && el("pre", {}, call), terms(pairs, "inputs mono"));
}

function rerunView(command, id) {
  const text = el("pre", { id }, command);
  const select = () => {
    getSelection().selectAllChildren(text);
    return "Selected";
  };
  return el("div", { class: "command" }, text, copyButton("Copy rerun", command, select));
}

// The parts of a result. Two results side by side have the same parts, in line with each other.
function resultParts(result, rerunId) {
  const { status, message = "" } = result;
  const said = [
    message && el("p", { class: `notice ${tone(status)}` }, message),
    result.warnings?.map(([code, text]) => el("p", { class: "notice skip" }, el("b", {}, `Warning, ${code}: `), text)),
  ];
  const called = [callView(result), result.rerun && rerunView(result.rerun, rerunId)];
  const judged = result.outputs?.map((output) => outputView(output, message));
  const rest = [result.log && [el("h4", {}, "The end of its output"), el("pre", {}, result.log)], result.facts && terms(result.facts, "facts")];
  return [said, called, judged, rest].map((part) => el("div", {}, part));
}

function side(title, result, rerunId) {
  const heading = el("h3", {}, `${title} `, result && badge(result.status));
  const parts = result ? resultParts(result, rerunId) : el("p", { class: "muted" }, "It does not have this case.");
  return el("section", { class: "side", "aria-label": title }, heading, parts);
}

async function resultAt(place) {
  if (place === null) return null;
  return (await unpack(data.blocks[Math.floor(place / data.block)]))[place % data.block];
}

function variantLine(item) {
  const base = caseNamed(item.file, item.base);
  return el("p", {}, "Variant of ", base ? el("a", { href: linkTo(base), class: "mono" }, base.id) : item.base, item.variant && `: ${item.variant}`);
}

async function drawDetail(item) {
  if (!item) {
    const missing = state.case && el("p", { class: "notice skip" }, `This run has no case ${state.case} in ${state.file}.`);
    return fill("#detail", missing);
  }
  const [now, earlier] = await Promise.all([resultAt(item.details), resultAt(item.earlier)]);
  if (view.chosen !== item) return;
  const showLink = () => {
    go(stateOf(linkTo(item)));
    return "See the address bar";
  };
  const both = earlier && el("div", { class: "sides" }, side("The earlier run", earlier, "earlier-rerun"), side("This run", now, "rerun"));
  fill("#detail",
    el("div", { class: "title" },
      el("h2", {}, badge(item.status), " ", el("a", { href: linkTo(item) }, wrappable(item.id))),
      el("button", { class: "back", onclick: focusList }, "Back to the list"),
      copyButton("Copy link", new URL(linkTo(item), location.href).href, showLink)),
    el("p", { class: "muted" }, el("span", { class: "mono" }, place(item)), (now ?? earlier).description && ` · ${(now ?? earlier).description}`),
    item.base && variantLine(item),
    item.changes && el("p", {}, Object.keys(item.changes).map((heading) => [el("span", { class: "badge" }, heading), " "])),
    both || resultParts(now, "rerun"));
  $("#detail").scrollTop = 0;
}

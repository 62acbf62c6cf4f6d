// One case: its result, or both of its results if it changed since the earlier run.
let standards = {};  // `texts` has each one's formulas by digest, and `held` each way in which one was applied
const FEW_NUMBERS = 6;  // more of a standard's numbers than these are shown only with its formulas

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

function checkOf([verdict, name, value, relation, limit, filled, used, bound, byElement]) {
  return { passed: verdict === "ok", name, value, limit: `${relation}\u00a0${limit}`, usage: filled / 100, used, bound, byElement };
}

function checksView(checks) {
  const rows = checks.map((check) => [
    badge(check.passed ? "pass" : "fail"), wrappable(check.name), check.value, check.limit,
    meter(check, [check.used, check.byElement && el("small", {}, "nearest element")], check.passed),
  ]);
  return table([["", "check", "value", "limit", "limit used"], ...rows]);
}

function standardView(place) {
  const [name, digest, numbers, exactly] = standards.held[place];
  if (exactly) {
    return el("p", { class: "standard" }, "Compared exactly: each element must equal the golden. The tolerances of ", el("b", {}, name), " do not apply to these whole numbers.");
  }
  const listed = numbers.join(", ");
  const folded = Object.hasOwn(standards.texts, digest) && numbers.length > FEW_NUMBERS;
  const said = ["Held to ", el("b", {}, name), " ", el("small", { class: "mono" }, digest), listed && !folded && [": ", el("span", { class: "mono" }, listed)]];
  if (!Object.hasOwn(standards.texts, digest)) return el("p", { class: "standard" }, said);
  return el("details", { class: "standard" }, el("summary", {}, said),
    folded && el("p", {}, "For this output: ", el("span", { class: "mono" }, listed)), el("pre", {}, standards.texts[digest]));
}

function outputView(output, { status, outputs, message: said = "" }) {
  const wrong = output.mismatches ? ` of ${counted(output.mismatches, "wrong element")}` : " elements";
  const first = output === outputs.find((other) => other.arithmetic === output.arithmetic);
  const checks = output.checks?.map(checkOf);
  return [
    el("h3", {}, badge(output.status), ` ${output.name} `, el("small", {}, output.about)),
    output.message && !said.includes(output.message) && el("p", {}, withCode(output.message)),
    output.status === "pass" && status !== "error" && passView({ ...output, checks }, first),
    output.diagnosis?.map((text) => el("p", { class: "notice diagnosis" }, el("b", {}, "Diagnosis: "), withCode(text))),
    checks && checksView(checks),
    output.standards?.map(standardView),
    output.notes?.map((text) => el("p", { class: "notice skip" }, text)),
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
    message && el("p", { class: `notice ${tone(status)}` }, withCode(message)),
    result.cautions?.map((text) => el("p", { class: "notice skip" }, text)),
    result.warnings?.map(([code, text]) => el("p", { class: "notice skip" }, el("b", {}, `Warning, ${code}: `), withCode(text))),
  ];
  const called = [callView(result), result.rerun && rerunView(result.rerun, rerunId)];
  const judged = result.outputs?.map((output) => outputView(output, result));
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
    el("p", {}, marksOf(item), Object.values(item.changes ?? {}).filter((text) => item.status === "pass" && text).join("; ")),
    both || resultParts(now, "rerun"));
  $("#detail").scrollTop = 0;
}

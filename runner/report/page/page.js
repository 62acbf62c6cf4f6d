// Starts the page, and draws the state that its address holds.
const view = { items: null, page: 0, chosen: undefined, detail: null };  // what is drawn now

// The page that holds the chosen case, unless the address names another.
function pageOf(rows, chosen) {
  const last = Math.max(Math.ceil(rows.length / PAGE_SIZE) - 1, 0);
  const wanted = Number.parseInt(state.page, 10);
  if (wanted > 0) return Math.min(wanted - 1, last);
  return Math.floor(Math.max(rows.findIndex((row) => row.item === chosen), 0) / PAGE_SIZE);
}

// Resolves once the chosen case is drawn too.
function draw() {
  if ($("#search").value !== state.q) $("#search").value = state.q;
  const { items, statuses, families } = listing();
  const chosen = state.case ? caseNamed(state.file, state.case) : items[0];
  const rows = rowsOf(families, chosen);
  const page = pageOf(rows, chosen);
  const moved = chosen !== view.chosen;
  const turned = page !== view.page || items !== view.items;
  Object.assign(view, { items, page, chosen });
  markChosenCell();
  drawChips(statuses);
  drawLegend(items);
  drawHeadings();
  drawRows(rows, page, items.length, chosen);
  if (moved || turned) scrollToChosen();
  if (moved || !chosen) view.detail = drawDetail(chosen);
  return Promise.resolve(view.detail);
}

// On a narrow screen the chosen case is below the list, and so has to be brought into view.
function reveal() {
  const stacked = $("#detail").offsetTop > $("#browser").offsetTop;
  if (stacked && state.case) $("#detail").scrollIntoView();
  else $(".cases").scrollIntoView({ block: "nearest" });
}

const openCase = (item) => go({ file: item.file, case: item.id, page: "" }).then(reveal);

async function followLink(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  await go(stateOf(link.hash));
  $("#list tbody [tabindex='0']")?.focus({ preventScroll: true });
  reveal();
}

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const typing = event.target === $("#search");
  if (event.key === "/" && !typing) $("#search").focus();
  else if (event.key === "ArrowDown" && typing) focusList();
  else if (event.key === "Escape" && $("#detail").contains(event.target)) focusList();
  else return;
  event.preventDefault();
}

// Each field is spelt out because objects that are filled in a loop are several times slower to sort.
// In a run that was timed, the list shows one call of each op in place of the whole case's time.
function casesIn(all) {
  const timed = all.call?.some((seconds) => seconds !== null);
  if (timed) ORDERS.get("time").title = "One call";
  return (all.id ?? []).map((id, at) => ({
    id, file: all.file[at], line: all.line[at], status: all.status[at], tone: tone(all.status[at]),
    op: all.op[at], dtype: all.dtype[at], usage: all.usage[at], known: all.known[at], bound: all.bound[at], used: all.used[at], seconds: (timed ? all.call : all.seconds)[at],
    message: all.message[at], diagnosis: all.diagnosis[at], words: all.words[at], warnings: all.warnings[at],
    arithmetic: all.arithmetic[at], base: all.base[at], order: all.order[at], origin: all.origin[at],
    turn: all.origin[at] && all.status[at] === "fail" ? at : all.id.length,  // a model's wrong calls are stored as they came
    variant: all.variant[at],
    changes: all.changes[at], details: all.details[at], earlier: all.earlier[at],
    failedBefore: false,
    text: null,  // all that a search looks at
  }));
}

async function start() {
  standards = await unpack(data.standards);
  cases = casesIn(await unpack(data.columns));
  for (const item of data.marks ? cases.filter(isBad) : []) item.failedBefore = !markWords(item).includes(NEW_FAILURE);
  files = grouped(cases, "file");
  const run = cases.filter((item) => item.status !== "gone");
  drawFirstWrongCall(run);
  drawFailing(run);
  $("#operators").ontoggle = () => {
    if (!$("#operators").open || $("#grid").firstChild) return;
    drawGrid(run);
    markChosenCell();
  };
  $("#operators").ontoggle();
  $("#search").oninput = () => relist({ q: $("#search").value }, "typing");
  $("#previous").onclick = () => go({ page: String(view.page) });
  $("#next").onclick = () => go({ page: String(view.page + 2) });
  $("#skip").onclick = focusList;
  document.onclick = followLink;
  document.onkeydown = onKey;
  window.onpopstate = () => followAddress().then(() => state.case && reveal());
  await followAddress();
  if (location.hash) reveal();
}

start().catch((error) => fill("#detail", el("p", { class: "notice bad" }, `This browser cannot show the cases: ${error}`)));

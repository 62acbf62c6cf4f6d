// The page's whole state is in its address, after the "#", so that it can be reloaded, gone back to and sent.
// A case is named by its file and its id, so a link also works on the page of a later run.
const FILTERS = ["op", "dtype", "arithmetic", "warning", "change"];
const SINGLE = ["q", ...FILTERS, "sort", "reverse", "page", "file", "case"];
const REPEATED = ["status", "open"];

function stateOf(hash) {
  const parts = new URLSearchParams(hash.slice(1));
  return Object.fromEntries([
    ...SINGLE.map((name) => [name, parts.get(name) ?? ""]),
    ...REPEATED.map((name) => [name, parts.getAll(name)]),
  ]);
}

function addressOf(wanted) {
  const parts = new URLSearchParams();
  for (const name of [...REPEATED, ...SINGLE]) {
    for (const value of present([wanted[name]])) parts.append(name, value);
  }
  return `#${parts}`;
}

const linkTo = (item) => addressOf({ file: item.file, case: item.id });
const toggled = (list, value) => (list.includes(value) ? list.filter((one) => one !== value) : [...list, value]);

let state = stateOf(location.hash);
let lastGesture = null;

// Changes the state, and draws it. Repeats of one `gesture`, such as typing, make one step in the history.
function go(changes, gesture = null) {
  state = { ...state, ...changes };
  const repeated = gesture && gesture === lastGesture;
  lastGesture = gesture;
  const address = addressOf(state);
  if (address !== (location.hash || "#")) history[repeated ? "replaceState" : "pushState"](null, "", address);
  return draw();
}

// Changes which cases are listed, or their order, and starts again from the first.
const relist = (changes, gesture) => go({ ...changes, page: "", file: "", case: "" }, gesture);

function followAddress() {
  state = stateOf(location.hash);
  lastGesture = null;
  return draw();
}

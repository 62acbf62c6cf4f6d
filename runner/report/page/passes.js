// What a pass shows and what it does not, in words.
const ARITHMETIC_SHOWS = new Map([
  ["rounded", "Every element is the golden, rounded once to the output's dtype. No kernel can do better on these inputs, so it uses none of the allowance for rounding."],
  ["wide", "The result is as good as that of a kernel which works in float32, sums in any order and rounds at the end. A float64 output is held to float64."],
  ["steps", "This passes only because the kernel may store its intermediate steps in 16 bits, as flash attention and eager code do. " +
    "It does not show that the kernel works in float32, and a fault as small as those roundings can hide among them. " +
    "The standard `derived-strict` allows only the steps that a case names."],
]);
const LIMIT_USED = "Limit used is how near a case came to failing, which it does above 100%.";
const BOUND = "A figure after ≤ is counted in `wide` arithmetic. The case could still pass at `steps`, so it may be further from failing.";

const percentage = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 }).format;

// An arithmetic is explained only once in a case, at the output that is the `first` to need it.
function passView({ arithmetic, resolution, checks }, first) {
  const sentences = present([
    first && ARITHMETIC_SHOWS.get(arithmetic),
    resolution && `Its resolution is ${percentage(resolution)}: had the whole output been off by that much, it would have failed. A smaller error may go unseen.`,
    first && checks?.some((check) => check.bound && check.usage) && BOUND,
  ]);
  return sentences.length && el("p", { class: `notice shows ${arithmetic === "steps" ? "skip" : "pass"}` }, withCode(sentences.join(" ")));
}

// Explains the list's order, or the arithmetic that it is limited to.
function drawLegend(items) {
  const byLimit = state.sort === "limit" && [LIMIT_USED, items.some((item) => item.bound) && `${BOUND} Such cases follow the others.`];
  fill("#legend", withCode(present([ARITHMETIC_SHOWS.get(state.arithmetic), byLimit]).join(" ")));
}

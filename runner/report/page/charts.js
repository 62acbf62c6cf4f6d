// The pictures of a failure: where its errors lie, and how large they are.
const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;

// The first and the last index in one of the equal bins over an axis.
const span = (at, bins, size) => [Math.ceil((at * size) / bins), Math.ceil(((at + 1) * size) / bins) - 1];
const spanText = ([first, last]) => (first === last ? `${first}` : `${first} to ${last}`);
const shaded = (share, title) => el("i", { style: `--share: ${share ? 25 + 0.75 * share : 0}%`, title: `${title}: ${share}% wrong` });
const strip = (kind, columns, cells) => el("div", { class: kind, style: `grid-template-columns: repeat(${columns}, 1fr)` }, cells);

// A row of the map, as an index into all axes but the last.
function rowIndex(row, shape) {
  if (!(shape?.length > 2)) return row;
  const index = [];
  for (const size of shape.slice(0, -1).reverse()) {
    index.unshift(row % size);
    row = Math.floor(row / size);
  }
  return `[${index.join(", ")}]`;
}

function heatMap({ rows, columns, percent, shape }) {
  const rowsAt = (y) => span(y, percent.length, rows).map((row) => rowIndex(row, shape));
  const cells = percent.map((line, y) => line.map((share, x) =>
    shaded(share, `rows ${spanText(rowsAt(y))}, columns ${spanText(span(x, line.length, columns))}`)));
  return el("div", {}, el("h4", {}, "Where the errors lie"), strip("heat", percent[0].length, cells),
    el("small", {}, `${counted(rows, "row")} by ${counted(columns, "column")} (the last axis)`));
}

function axesView({ name, axes, slice }) {
  const rows = axes.map(({ size, percent, words, confined }, axis) => [
    el("small", {}, `axis ${axis} (${number(size)})`),
    strip("bins", percent.length, percent.map((share, at) => shaded(share, `axis ${axis}, ${spanText(span(at, percent.length, size))}`))),
    el(confined ? "b" : "small", {}, words),
  ]);
  return [
    el("h4", {}, "Wrong elements along each axis", slice && [": within ", el("b", { class: "mono slice" }, name + slice)]),
    el("div", { class: "axes" }, rows),
  ];
}

function histogram(counts) {
  const most = Math.log1p(Math.max(...counts, 1));
  const bars = counts.map((count, at) => el("div", { title: counted(count, "element") },
    count && compact(count), el("i", { style: `height: ${(Math.log1p(count) / most) * 80}px` }), data.bins[at]));
  return el("div", {}, el("h4", {}, "Error in ulps ", el("small", {}, "(upper ends; log scale)")), el("div", { class: "histogram" }, bars));
}

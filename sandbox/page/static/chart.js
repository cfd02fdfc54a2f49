// A data_visualization block as inline SVG. Slack picks the colours, so a message cannot.

import { html, svg } from "./dom.js";

const COLOURS = [
  "#1d9bd1", "#2bac76", "#ecb22e", "#e01e5a", "#7c3085", "#e8743b",
  "#0b4c8c", "#8d6e63", "#5bc8c8", "#9aa83a", "#d98cb3", "#868686",
];
const PLOT_HEIGHT = 116;
const TOP = 8;
const PADDING = 34; // the frame's, left and right together
const CHARACTER_WIDTH = 6.5;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function chart({ title, chart: { type, series, axis_config: axis } }, outerWidth) {
  const rows = series.map(({ name, data }, position) => ({
    name,
    colour: COLOURS[position],
    values: axis.categories.map((category) => data.find((point) => point.label === category).value),
  }));
  const plot = layout(rows, axis, outerWidth - PADDING);
  const marks = rows.map((row, position) =>
    type === "bar" ? bars(row, position, rows.length, plot) : line(row, type === "area", plot),
  );
  const frame = { viewBox: `0 0 ${plot.right} ${plot.height}`, role: "img", "aria-label": title };
  const drawing = svg("svg", frame, grid(plot), marks, categoryLabels(plot), axisTitles(axis, plot));
  return html("figure", { class: "chart" }, html("figcaption", {}, title), drawing, legend(rows));
}

function layout(rows, axis, width) {
  const ticks = roundTicks(rows.flatMap((row) => row.values));
  const [low, high] = [ticks[0], ticks.at(-1)];
  const left = widest(ticks.map(compact.format)) + (axis.y_label ? 30 : 10);
  const band = (width - left) / axis.categories.length;
  const bottom = TOP + PLOT_HEIGHT;
  return {
    ticks, left, band, bottom,
    right: width,
    height: bottom + (axis.x_label ? 40 : 22),
    categories: axis.categories,
    x: (position) => left + band * (position + 0.5),
    y: (value) => bottom - (PLOT_HEIGHT * (value - low)) / (high - low),
  };
}

function widest(labels) {
  return CHARACTER_WIDTH * Math.max(...labels.map((label) => label.length));
}

// About four even steps that cover the values and zero.
function roundTicks(values) {
  const low = Math.min(0, ...values);
  const high = Math.max(0, ...values) || (low ? 0 : 1);
  const rough = (high - low) / 4;
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const step = magnitude * [1, 2, 2.5, 5, 10].find((factor) => factor * magnitude >= rough);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, n) => (first + n) * step);
}

function grid({ ticks, left, right, y }) {
  return ticks.map((tick) => [
    svg("line", { class: tick ? "grid" : "baseline", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
    svg("text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, compact.format(tick)),
  ]);
}

function categoryLabels({ categories, band, bottom, x }) {
  const every = Math.ceil((widest(categories) + 4) / band); // skip some rather than overlap
  return categories.map(
    (label, n) => n % every === 0 && svg("text", { x: x(n), y: bottom + 17, "text-anchor": "middle" }, label),
  );
}

function axisTitles(axis, { left, right, height }) {
  const title = (text, transform) => text && svg("text", { transform, "text-anchor": "middle" }, text);
  return [
    title(axis.x_label, `translate(${(left + right) / 2} ${height - 4})`),
    title(axis.y_label, `translate(10 ${TOP + PLOT_HEIGHT / 2}) rotate(-90)`),
  ];
}

function bars(row, position, count, plot) {
  const slot = Math.min(24, (plot.band * 0.72) / count);
  return row.values.map((value, n) => {
    const [x, y] = [plot.x(n) + slot * (position - count / 2 + 0.05), plot.y(Math.max(value, 0))];
    const size = { width: slot * 0.9, height: Math.abs(plot.y(value) - plot.y(0)) };
    return svg("rect", { x, y, ...size, rx: 2, fill: row.colour }, tooltip(row, n, plot));
  });
}

function line(row, filled, plot) {
  const points = row.values.map((value, n) => [plot.x(n), plot.y(value)]);
  const outline = [[points[0][0], plot.y(0)], ...points, [points.at(-1)[0], plot.y(0)]];
  return [
    filled && svg("polygon", { points: outline.join(" "), fill: row.colour, opacity: 0.2 }),
    svg("polyline", { points: points.join(" "), fill: "none", stroke: row.colour, "stroke-width": 2 }),
    points.map(([cx, cy], n) => svg("circle", { cx, cy, r: 2.5, fill: row.colour }, tooltip(row, n, plot))),
  ];
}

function tooltip(row, n, plot) {
  return svg("title", {}, `${row.name}, ${plot.categories[n]}: ${row.values[n]}`);
}

function legend(rows) {
  const dot = (fill) => svg("svg", { viewBox: "0 0 8 8" }, svg("circle", { cx: 4, cy: 4, r: 4, fill }));
  return html("div", { class: "legend" }, rows.map((row) => html("span", {}, dot(row.colour), row.name)));
}

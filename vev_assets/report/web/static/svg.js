// Draws line charts and heat maps as SVG. Colours are CSS variables, so a change of theme needs no drawing again.
"use strict";

const MARGIN = { top: 12, right: 16, bottom: 36, left: 46 };
const tone = (name) => `var(--${name})`;

function svgNode(parent, tag, attributes, text) {
  const node = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (text !== undefined) node.textContent = text;
  return node;
}

// Returns about `count` round numbers from low to high.
function ticks(low, high, count, isWhole) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(isWhole ? 1 : 0, power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.8));
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => Number(((first + at) * step).toPrecision(12)));
}

function extent(values) {
  const low = values.reduce((a, b) => Math.min(a, b));
  const high = values.reduce((a, b) => Math.max(a, b));
  const room = (high - low) * 0.04 || Math.abs(high) * 0.05 || 1;
  return [low - room, high + room];
}

// An axis is { range, title, isWhole, suffix }. Returns the functions that give a value's place in pixels.
function drawAxes(svg, across, up) {
  const [right, bottom] = [svg.viewBox.baseVal.width - MARGIN.right, svg.viewBox.baseVal.height - MARGIN.bottom];
  const scale = ([low, high], from, to) => (value) => Number((from + ((value - low) / (high - low)) * (to - from)).toFixed(1));
  const [x, y] = [scale(across.range, MARGIN.left, right), scale(up.range, bottom, MARGIN.top)];
  const label = (value, { suffix = "" }) => value.toLocaleString("en", { maximumSignificantDigits: 6, notation: value >= 1e5 ? "compact" : "standard" }) + suffix;
  for (const value of ticks(...up.range, (bottom - MARGIN.top) / 36, up.isWhole)) {
    svgNode(svg, "line", { class: "rule", x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) });
    svgNode(svg, "text", { x: MARGIN.left - 6, y: y(value) + 4, "text-anchor": "end" }, label(value, up));
  }
  for (const value of ticks(...across.range, Math.max(2.5, (right - MARGIN.left) / 80), across.isWhole)) {
    svgNode(svg, "text", { x: x(value), y: bottom + 15, "text-anchor": "middle" }, label(value, across));
  }
  svgNode(svg, "text", { x: (MARGIN.left + right) / 2, y: bottom + 31, "text-anchor": "middle" }, across.title);
  return [x, y];
}

// Tells what the pointer is nearest to, which also works by touch.
function readOut(svg, spots) {
  const tip = svg.parentNode.appendChild(Object.assign(document.createElement("span"), { className: "tip", hidden: true }));
  svg.onpointermove = svg.onpointerdown = (event) => {
    const box = svg.getBoundingClientRect();
    const distance = (spot) => Math.hypot(spot.x - event.clientX + box.x, spot.y - event.clientY + box.y);
    const spot = spots.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    Object.assign(tip, { textContent: spot.text, hidden: false }).style.left = 0;
    tip.style.left = `${Math.max(0, Math.min(spot.x - tip.offsetWidth / 2, box.width - tip.offsetWidth))}px`;
    tip.style.top = `${spot.y - tip.offsetHeight - 8}px`;
  };
  svg.onpointerleave = (event) => (tip.hidden = event.pointerType === "mouse");
}

// A line is { name, tone, points, shape }, and a point is { x, y, low, high, text, ring, isHollow }. The shape may be "level",
// for a dashed line across the chart at its one point's height, "guide" for a dashed one with no dots, or "bars".
function drawLines(svg, { lines, across, up = {} }) {
  const points = lines.flatMap((line) => line.points);
  const placed = points.filter((point) => point.x !== undefined);
  const heights = points.flatMap((point) => [point.y, point.low ?? point.y, point.high ?? point.y]);
  across = { range: extent(placed.map((point) => point.x)), ...across };
  const [x, y] = drawAxes(svg, across, { range: extent(up.fromZero ? [0, ...heights] : heights), ...up });
  const path = (pairs) => pairs.map(([a, b]) => `${x(a)},${y(b)}`).join(" ");
  const spots = [];
  for (const line of lines) {
    const group = svgNode(svg, "g", { class: `line ${line.shape ?? ""}`, style: `color: ${tone(line.tone)}` });
    const run = line.shape === "level" ? across.range.map((end) => ({ y: line.points[0].y, x: end })) : line.points;
    const edge = (end) => run.map((point) => [point.x, point[end] ?? point.y]);
    if (line.shape === "bars") {
      const width = x(line.width) - x(0);
      for (const bar of run) svgNode(group, "rect", { x: x(bar.x) - width / 2, y: y(bar.y), width, height: y(0) - y(bar.y) });
    } else {
      if (run.some((point) => point.low != null)) svgNode(group, "polygon", { points: path([...edge("low"), ...edge("high").reverse()]) });
      svgNode(group, "polyline", { points: path(edge("y")) });
    }
    for (const point of line.points.filter((point) => point.text)) {
      const spot = { x: x(point.x ?? (across.range[0] + across.range[1]) / 2), y: y(point.y), text: point.text };
      if (!line.shape) svgNode(svgNode(group, "circle", { class: point.isHollow ? "hollow" : "dot", cx: spot.x, cy: spot.y, r: (x(across.range[1]) - MARGIN.left) / run.length < 20 ? 1.5 : 3 }), "desc", {}, point.text);
      if (point.ring) {
        svgNode(group, "circle", { class: "ring", cx: spot.x, cy: spot.y, r: 7 });
        svgNode(group, "text", { x: spot.x, y: spot.y < 28 ? spot.y + 21 : spot.y - 12, "text-anchor": "middle" }, point.ring);
      }
      spots.push(spot);
    }
  }
  readOut(svg, spots);
}

// `cells` has a list of values for each of `rows`. Column n spans start + n * width to the next.
function drawHeat(svg, { cells, rows, start, width, across }) {
  const range = [start, start + width * cells[0].length];
  const [x, y] = drawAxes(svg, { range, ...across }, { range: [rows[0] - 0.5, rows.at(-1) + 0.5], isWhole: true });
  const most = cells.flat().reduce((a, b) => Math.max(a, b), 0) || 1;
  const spots = cells.flatMap((values, row) =>
    values.map((value, column) => {
      const [left, top] = [x(start + column * width), y(rows[row] + 0.5)];
      const size = { width: x(start + (column + 1) * width) - left, height: y(rows[row] - 0.5) - top };
      svgNode(svg, "rect", { x: left, y: top, ...size, fill: tone("newest"), opacity: value / most });
      const middle = Number((start + (column + 0.5) * width).toPrecision(3));
      return { x: left + size.width / 2, y: top + size.height / 2, text: `layer ${rows[row]}, ${across.title} ${middle}: ${value}` };
    }),
  );
  readOut(svg, spots);
}

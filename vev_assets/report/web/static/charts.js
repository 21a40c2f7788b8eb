// Says which charts the page has. Each is drawn when it gets a width, and again when that changes.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const control = (name) => document.querySelector(`select[name=${name}]`);
const RUN_TONES = 8;

const chartOf = new WeakMap();
const resizing = new ResizeObserver((changed) => {
  for (const { target, contentRect } of changed.filter((entry) => entry.contentRect.width)) {
    const chart = chartOf.get(target);
    target.replaceChildren();
    const svg = svgNode(target, "svg", { viewBox: `0 0 ${contentRect.width} ${contentRect.height}` });
    (chart.cells ? drawHeat : drawLines)(svg, chart);
  }
});

// A legend is HTML, which wraps, so that long names are given whole.
function legend(lines) {
  const named = new Map(lines.filter((line) => line.name).map((line) => [line.name, line]));
  const keys = [...named.values()].map((line) => {
    const key = element("span", line.name, line.shape);
    key.style.setProperty("--own", tone(line.tone));
    return key;
  });
  return element("p", keys, "legend");
}

// A chart is { title, detail, height }, with what drawLines or drawHeat takes.
function fill(place, charts) {
  for (const old of place.querySelectorAll("[role=img]")) resizing.unobserve(old);
  place.replaceChildren(charts.length ? "" : "There is nothing to draw for this choice.");
  if (charts.some((chart) => chart.sharesLegend)) place.append(legend(charts.flatMap((chart) => chart.lines)));
  for (const chart of charts) {
    const { title, detail = "", height = 200 } = chart;
    const plot = Object.assign(element("div"), { role: "img", ariaLabel: `${title} ${detail}` });
    const caption = element("figcaption", [title, " ", element("small", detail)]);
    plot.style.height = `${height}px`;
    place.append(element("figure", [caption, chart.lines && !chart.sharesLegend ? legend(chart.lines) : "", plot], chart.isMain && "main"));
    chartOf.set(plot, chart);
    resizing.observe(plot);
  }
}

// A row is [checkpoint's place, value, low, high], and then "n of N" if it stopped early.
// A checkpoint that is in no run is a level line.
function overTraining(rows, isMain) {
  const { checkpoints, runs, byStep } = data.training;
  const points = rows.map(([place, y, low, high, sample]) => {
    const { name, run, x, isBest } = checkpoints[place];
    const text = `${name}: ${y}${low === null ? "" : ` (${low} to ${high})`}${sample ? `, on ${sample} items` : ""}`;
    return run === null ? { name, run, y, text } : { run, x, y, low, high, text, isHollow: Boolean(sample), ring: isMain && isBest && "best" };
  });
  const lines = runs.flatMap((name, run) => {
    const ofRun = points.filter((point) => point.run === run).sort((a, b) => a.x - b.x);
    return ofRun.length ? [{ name, tone: `run-${run % RUN_TONES}`, points: ofRun }] : [];
  });
  const levels = points.filter((point) => point.run === null).map((point, at) => ({ name: point.name, tone: at ? "ink" : "faint", shape: "level", points: [point] }));
  const across = { title: byStep ? "training step" : "checkpoint, in the order of its run", isWhole: true };
  return lines.length ? [{ lines: [...lines, ...levels], across, sharesLegend: true, isMain, height: isMain ? 280 : 180 }] : [];
}

function training() {
  return data.training.ranked.flatMap(({ title, detail, rows }, at) => overTraining(rows, at === 0).map((chart) => ({ ...chart, title, detail })));
}

function metrics() {
  const subset = document.querySelector("[name=subset]:checked")?.value ?? "all";
  return data.training.panels.flatMap(({ label, headline, metrics }) => {
    const metric = control("metric").value || headline;
    const rows = metrics[metric]?.[subset] ?? [];
    const detail = [metric, subset !== "all" && subset, rows.some((row) => row[4]) && "hollow if stopped early"].filter(Boolean).join(", ");
    return overTraining(rows, false).map((chart) => ({ ...chart, title: label, detail }));
  });
}

function calibration() {
  const { benchmark, by_checkpoint: curves } = data.curves[control("curve").selectedIndex];
  const names = data.checkpoints.filter((name) => Object.hasOwn(curves, name));
  const percent = (share) => Math.round(1000 * share) / 10;
  const each = (across, point, more) =>
    names.map((name) => ({
      name,
      tone: name === data.checkpoints.at(-1) ? "newest" : "earlier",
      points: curves[name][across].map((share, at) => ({ x: percent(share), ...point(curves[name], at, name) })),
      ...more,
    }));
  const whole = (title) => ({ title, range: [-2, 102], suffix: "%" });
  const accuracy = (share, name, on) => ({ y: percent(share), text: `${name}: ${percent(share)}% right on ${on}` });
  const diagonal = { tone: "faint", shape: "guide", points: [{ x: 0, y: 0 }, { x: 100, y: 100 }] };
  const inBin = (curve, at) => counted(curve.count[at], "item");
  const reliability = each("confidence", (curve, at, name) => accuracy(curve.accuracy[at], name, inBin(curve, at)));
  const counts = each("centre", (curve, at, name) => ({ y: curve.count[at], text: `${name}: ${inBin(curve, at)}` }), { shape: "bars", width: 90 / data.bins });
  const coverage = each("coverage", (curve, at, name) => accuracy(curve.covered_accuracy[at], name, `the surest ${percent(curve.coverage[at])}%`));
  return [
    { title: "Accuracy by confidence", lines: [diagonal, ...reliability], across: whole("confidence"), up: whole() },
    { title: "Items by confidence", lines: counts, across: whole("confidence"), up: { fromZero: true, isWhole: true } },
    { title: "Accuracy by coverage", lines: coverage, across: whole("share of the items, from the surest"), up: { suffix: "%" } },
  ].map((chart) => ({ ...chart, detail: benchmark, height: 260, sharesLegend: true }));
}

function routers() {
  const router = data.routers[control("router").selectedIndex];
  const byLayer = (title, columns) => {
    const lines = Object.entries(columns).map(([name, column], at) => ({
      name,
      tone: `run-${at}`,
      points: router.layer.map((x, row) => ({ x, y: router[column][row], text: `layer ${x}, ${name}: ${router[column][row]}` })).filter((point) => point.y !== null),
    }));
    return lines.some((line) => line.points.length) ? [{ title, lines, across: { title: "layer", isWhole: true }, up: { fromZero: true } }] : [];
  };
  const heat = (title, detail, cells, more) => ({ title, detail: `${detail}, by layer`, cells, rows: router.layer, height: 228, ...more });
  const experts = { start: -0.5, width: 1, across: { title: "expert", isWhole: true } };
  return [
    ...byLayer("RPV of vision tokens", { all: "rpv", head: "head_rpv", tail: "tail_rpv" }),
    heat("RPV histogram", "tokens an item", router.rpv_histogram, { start: 0, width: router.rpv_bin_width[0], across: { title: "RPV" } }),
    ...byLayer("Tail tokens", { share: "tail_share" }),
    heat("Load of vision tokens", "share of the choices", router.vision_load, experts),
    heat("Load of language tokens", "share of the choices", router.language_load, experts),
    ...byLayer("Balance of language tokens", { balance: "load_balance" }),
  ];
}

function keepDrawn(id, charts, controls) {
  const place = document.getElementById(id);
  if (!place) return;
  const draw = () => fill(place, charts());
  for (const input of controls ? all(controls) : []) input.addEventListener("change", draw);
  draw();
}

// This script stands just below the training curves, so that they need not wait for the megabytes of items.
keepDrawn("training", training);
addEventListener("DOMContentLoaded", () => {
  keepDrawn("metrics", metrics, "select[name=metric], [name=subset]");
  keepDrawn("reliability", calibration, "select[name=curve]");
  keepDrawn("routers", routers, "select[name=router]");
});

"use strict";
// Elements are built from nodes, never from markup, so names and ids stay text.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const pathOf = (lines) => lines.map(([x1, y1, x2, y2]) => `M${x1} ${y1}L${x2} ${y2}`).join("");

// The drawing has a `light(mask)` method, which marks a fragment's atoms.
function drawStructure({ depiction: [atoms, bonds, lines, labels], smiles }) {
  const [width, height] = [0, 1].map((axis) => Math.max(...atoms.map((atom) => atom[axis])));
  const [boxWidth, boxHeight] = [Math.max(width + 70, 230), height + 34];
  const glow = svg("path", { class: "lit" });
  const texts = labels.map(([atom, before, symbol, after]) => {
    const [x, y] = atoms[atom];
    const reach = symbol.length > 1 ? 8 : 5.5;
    return svg("g", { class: `element-${symbol}` },
      before && svg("text", { x: x - reach, y, "text-anchor": "end" }, before),
      svg("text", { x, y, "text-anchor": "middle" }, symbol),
      after && svg("text", { x: x + reach, y }, after));
  });
  const viewBox = `${(width - boxWidth) / 2} ${(height - boxHeight) / 2} ${boxWidth} ${boxHeight}`;
  const drawing = svg("svg", { class: "structure", viewBox, role: "img", "aria-label": smiles },
    glow, svg("path", { d: pathOf(lines) }), texts);
  drawing.light = (mask) => {
    const has = (atom) => (BigInt(`0x${mask}`) >> BigInt(atom)) & 1n;
    const kept = [...atoms.map((_, atom) => [atom, atom]), ...bonds].filter((ends) => ends.every(has));
    glow.setAttribute("d", pathOf(kept.map(([first, second]) => [...atoms[first], ...atoms[second]])));
  };
  return drawing;
}

// A stick is { mz, height, up, matched }. The plot has a `light(sticks)` method, and calls `onPoint(stick)`.
function drawMirror(sticks, precursor, onPoint) {
  const [width, height, margin, middle, reach] = [700, 300, 14, 142, 118];
  const positions = [precursor, ...sticks.map((stick) => stick.mz)];
  const whole = [Math.max(Math.min(...positions) - 15, 0), Math.max(...positions) + 8];
  const [band, glow, body] = [svg("rect", { height }), svg("g"), svg("g")];
  const plot = svg("svg", { class: "mirror", viewBox: `0 0 ${width} ${height}` }, band, glow, body);
  let [low, high] = whole;
  let [dragStart, lit] = [null, []];

  const xOf = (mz) => margin + ((mz - low) / (high - low)) * (width - 2 * margin);
  const mzAt = (x) => low + ((x - margin) / (width - 2 * margin)) * (high - low);
  const tipOf = (stick) => middle + (stick.up ? -reach : reach) * stick.height;
  const upright = (x, y1, y2, kind) => svg("line", { x1: x, x2: x, y1, y2, class: kind });
  const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
  const inView = () => sticks.filter((stick) => stick.mz >= low && stick.mz <= high);
  const pointOf = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(plot.getScreenCTM().inverse());

  function ticks() {
    const power = 10 ** Math.floor(Math.log10((high - low) / 8));
    const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (power * factor) <= 10);
    const marks = [];
    for (let count = Math.ceil(low / step); count * step <= high; count++) {
      const x = xOf(count * step);
      marks.push(upright(x, height - 20, height - 16, "axis"));
      marks.push(text(x, height - 4, "middle", +(count * step).toFixed(4)));
    }
    return marks;
  }

  function peakLabels() {
    const strongest = inView().filter((stick) => stick.up).sort((a, b) => b.height - a.height);
    const covers = (stick, other) => other.height > stick.height && Math.abs(xOf(other.mz) - xOf(stick.mz)) < 24;
    const placed = [];
    for (const stick of strongest) {
      const near = (other) => Math.abs(xOf(other.mz) - xOf(stick.mz)) < 50 && tipOf(stick) - tipOf(other) < 14;
      const isClear = !placed.some(near) && !strongest.some((other) => covers(stick, other));
      if (isClear && placed.length < 8) placed.push(stick);
    }
    const inside = (x) => Math.min(Math.max(x, 26), width - 26);
    return placed.map((stick) => text(inside(xOf(stick.mz)), tipOf(stick) - 7, "middle", stick.mz.toFixed(3)));
  }

  function draw() {
    const kindOf = (stick) => (stick.matched ? (stick.up ? "measured" : "predicted") : "");
    body.replaceChildren(
      ...[middle, height - 20].map((y) => svg("line", { x1: 0, x2: width, y1: y, y2: y, class: "axis" })),
      ...ticks(),
      upright(xOf(precursor), middle - reach, middle + reach, "precursor"),
      text(0, 10, "start", "Measured"),
      text(0, height - 26, "start", "Predicted"),
      text(xOf(precursor) + 8, height - 26, "end", "precursor"),
      ...inView().map((stick) => upright(xOf(stick.mz), middle, tipOf(stick), kindOf(stick))),
      ...peakLabels());
    plot.light(lit);
  }

  plot.light = (chosen) => {
    lit = chosen;
    glow.replaceChildren(...lit.map((stick) => upright(xOf(stick.mz), middle, tipOf(stick), "lit")));
  };
  plot.onpointermove = (event) => {
    const { x, y } = pointOf(event);
    if (dragStart !== null) return fill(band, { x: Math.min(x, dragStart), width: Math.abs(x - dragStart) }, []);
    const beyondTip = (stick) => Math.max(Math.abs(y - middle) - reach * stick.height, 0);
    const distance = (stick) => Math.abs(xOf(stick.mz) - x) + beyondTip(stick) / 6;
    const [nearest] = inView().filter((stick) => stick.up === y < middle).sort((a, b) => distance(a) - distance(b));
    if (nearest && distance(nearest) < 25) onPoint(nearest);
  };
  plot.onpointerdown = (event) => {
    plot.onpointermove(event);
    dragStart = pointOf(event).x;
  };
  plot.onpointerup = plot.onpointerleave = (event) => {
    const ends = [dragStart, pointOf(event).x].sort((a, b) => a - b);
    if (dragStart !== null && ends[1] - ends[0] > 6 && high - low > 0.01) {
      [low, high] = ends.map(mzAt);
      draw();
    }
    dragStart = null;
    band.removeAttribute("width");
  };
  plot.ondblclick = () => {
    [low, high] = whole;
    draw();
  };
  draw();
  return plot;
}

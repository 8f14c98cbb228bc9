// The list of molecules, and the chosen one's candidates. The arrays here are the named tuples of comparison.py.

const readBlock = (name) => JSON.parse(document.getElementById(name).textContent);
const percent = (share) =>
  share === null ? "–" : share > 0.995 ? ">99%" : share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
const signed = (value) => `${value <= -0.05 ? "−" : "+"}${Math.abs(value).toFixed(1)}`;
const counted = (count, one, many) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
const intensityOf = (height) => (height ? `${+(100 * height ** 2).toPrecision(2) || 0}%` : "–");
const muted = (...children) => html("p", { class: "muted" }, children);

function drawCard(candidate, widest, choose) {
  const shares = Object.entries(candidate.contributions).map(([channel, value]) => {
    const width = (50 * Math.abs(value)) / widest;
    const style = `width: ${width}%; margin-left: ${value < 0 ? 50 - width : 50}%`;
    return [
      html("span", {}, channel),
      html("div", { class: "track" }, html("div", { style, class: value < 0 ? "against" : "" })),
      html("span", { class: "number" }, signed(value)),
    ];
  });
  const error = candidate.mass_error_ppm === null ? "" : `, ${signed(candidate.mass_error_ppm)} ppm`;
  return html("article", { class: "card", tabindex: 0, onclick: choose, onfocus: choose },
    html("header", {},
      html("h3", { title: candidate.name }, `${candidate.rank}. ${candidate.name}`),
      html("b", { title: "The probability that this is the answer" }, percent(candidate.probability))),
    drawStructure(candidate),
    muted(candidate.formula + error),
    html("div", { class: "shares muted", title: "Each channel's share of the score" }, shares));
}

// The mirror plot beside the structure. It starts on the peak at `startMz`, or else on the strongest match.
function drawEvidence(molecule, candidate, shown, startMz, show) {
  const comparisons = candidate ? candidate.comparisons : molecule.measured.map((_, place) => [place, "", "", [], []]);
  if (!comparisons.length) return "";
  const [place, ionType, predictor, fragments, partners] = comparisons.find(([at]) => at === shown) || comparisons[0];
  const [adduct, precursor, , positions, heights] = molecule.measured[place];
  const measured = positions.map((mz, at) => {
    const fragment = fragments[partners[at]];
    return { mz, height: heights[at], up: true, fragment, matched: fragment?.[1] > 0 };
  });
  const predicted = fragments.map((fragment, at) => {
    return { mz: fragment[0], height: fragment[1], up: false, fragment, matched: partners.includes(at) };
  }).filter((stick) => stick.height);

  const [structure, readout] = [candidate && drawStructure(candidate), html("p", { class: "readout" })];
  const plot = drawMirror([...predicted, ...measured], precursor, point);
  function point(stick) {
    const [mz, height, formula, atoms] = stick.fragment || [];
    const seen = stick.up ? stick : measured.find((other) => other.fragment === stick.fragment);
    const error = seen && mz ? ` (${signed(1e6 * (seen.mz / mz - 1))} ppm)` : "";
    plot.light([seen, predicted.find((other) => other.fragment === stick.fragment)].filter(Boolean));
    structure?.light(atoms || "0");
    readout.replaceChildren(
      html("b", {}, `${formula || "No formula"} at m/z ${(seen || stick).mz.toFixed(4)}`),
      html("span", { class: "muted" },
        seen ? `measured ${intensityOf(seen.height)}${error}` : "not measured",
        height ? `, predicted ${intensityOf(height)}` : ", not among the predicted peaks",
        atoms === "0" && formula && "; no simple cleavage gives it"));
  }
  const [strongest] = measured.filter((stick) => stick.matched).sort((a, b) => b.height - a.height);
  const start = [...measured, ...predicted].find((stick) => Math.abs(stick.mz - startMz) < 0.0006) || strongest;
  if (start) point(start);

  const tabs = comparisons.map(([at]) => {
    const [name, , count] = molecule.measured[at];
    const attributes = { class: at === place ? "tab chosen" : "tab", onclick: () => show(candidate, at) };
    return html("button", attributes, `${name}, ${counted(count, "spectrum", "spectra")}`);
  });
  const credit = predictor === "atlas" ? "" : ` by ${predictor}`;
  const source = predictor
    ? `Predicted as ${ionType}${credit}. Coloured peaks match; heights are square roots.`
    : `No spectrum is predicted for ${adduct}.`;
  const links = candidate?.links.map(([text, href]) =>
    href ? html("a", { href, target: "_blank", rel: "noreferrer" }, text) : html("span", {}, text));
  return html("section", { class: "evidence" },
    html("div", {},
      html("div", { class: "row" }, html("h3", {}, candidate ? `Peaks of rank ${candidate.rank}` : "Peaks"), tabs),
      plot,
      muted(source, html("br"), "Point at a peak to see its fragment. Drag to zoom; double-click to reset.")),
    html("div", {}, structure, readout, candidate && [
      html("p", { class: "row muted links" },
        candidate.name !== candidate.links[0][0] && html("b", {}, candidate.name), links,
        candidate.seen && html("span", {}, "In the models' training set")),
      html("p", { class: "muted smiles" }, candidate.smiles),
    ]));
}

function drawSeparating(molecule, other, show) {
  const first = molecule.candidates[0];
  const tables = [first, other].map((favoured) => {
    const entries = other.separating.filter(([, , , favoursFirst]) => favoursFirst === (favoured === first));
    const rows = entries.map(([place, mz, formula, , ...heights]) =>
      html("tr", { onclick: () => show(heights[1] > heights[2] ? first : other, place, mz) },
        [mz.toFixed(3), molecule.measured[place][0], formula].map((text) => html("td", {}, text)),
        heights.map((height) => html("td", { class: "number" }, intensityOf(height)))));
    return html("table", {},
      html("caption", {}, `For rank ${favoured.rank}, ${favoured.name}`),
      html("thead", {}, html("tr", {},
        ["m/z", "Adduct", "Ion"].map((text) => html("th", {}, text)),
        ["Measured", "Rank 1", `Rank ${other.rank}`].map((text) => html("th", { class: "number" }, text)))),
      html("tbody", {}, rows.length ? rows : html("tr", {}, html("td", { colspan: 6, class: "muted" }, "None"))));
  });
  return [
    html("div", { class: "row" }, html("h3", {}, `Peaks that separate rank 1 from rank ${other.rank}`),
      muted("Where one prediction is clearly closer to the measured intensity. Click a row to see its fragment")),
    html("div", { class: "separating" }, tables),
  ];
}

function showMolecule(molecule) {
  const { candidates } = molecule;
  const widest = Math.max(1, ...candidates.flatMap((each) => Object.values(each.contributions).map(Math.abs)));
  const cards = candidates.map((candidate) => drawCard(candidate, widest, () => choose(candidate)));
  const [evidence, separating] = [html("div"), html("section")];
  let shownAdduct;

  function show(candidate, place = shownAdduct, mz = null) {
    shownAdduct = place;
    cards.forEach((card, at) => card.classList.toggle("chosen", candidates[at] === candidate));
    evidence.replaceChildren(drawEvidence(molecule, candidate, place, mz, show));
  }
  function choose(candidate) {
    show(candidate);
    const other = candidate === candidates[0] ? candidates[1] : candidate;
    separating.replaceChildren(...(other ? drawSeparating(molecule, other, show) : []));
  }
  const confidence = molecule.confidence === null ? "" : `; ${percent(molecule.confidence)} confidence in rank 1`;
  document.querySelector("main").replaceChildren(
    html("header", { class: "row" }, html("h2", {}, molecule.molecule_id),
      html("span", {}, counted(molecule.pool_size, "candidate", "candidates") + confidence),
      cards.length > 0 && muted("Bars: each channel's share of the score, in log-odds above the average candidate")),
    molecule.note ? html("p", { class: "note" }, `Note: ${molecule.note}`) : "",
    html("section", { class: "cards" }, cards), evidence, separating);
  choose(candidates[0]);
}

function startList() {
  const entries = readBlock("list");
  const [head, body] = document.getElementById("molecules").children;
  const columns = { id: "Molecule", mz: "m/z", best: "Rank 1", confidence: "Confidence" };
  const collator = new Intl.Collator("en", { numeric: true });
  const longestId = entries.reduce((longest, entry) => Math.max(longest, entry.id.length), 8);
  document.body.style.setProperty("--id-width", `${Math.min(longestId, 18) + 3}ch`);
  let [sortedBy, direction, chosen] = [null, 1, null];

  const addressOf = (entry) => `#${encodeURIComponent(entry.id)}`;
  function choose(entry) {
    chosen?.row.classList.remove("chosen");
    chosen = entry;
    entry.row.classList.add("chosen");
    entry.row.scrollIntoView({ block: "nearest" });
    history.replaceState(null, "", addressOf(entry));
    showMolecule(readBlock(`molecule-${entry.place}`));
  }
  entries.forEach((entry, place) => {
    entry.place = place;
    entry.row = html("tr", { onclick: () => choose(entry) },
      html("td", { title: entry.id }, entry.id),
      html("td", { class: "number" }, entry.mz?.toFixed(2)),
      html("td", { title: entry.best ?? "" }, entry.best ?? "no candidate"),
      html("td", { class: "number meter", style: `--share: ${100 * entry.confidence}%` }, percent(entry.confidence)));
  });

  const listed = () => {
    const wanted = document.getElementById("filter").value.trim().toLowerCase();
    return entries.filter((entry) => `${entry.id} ${entry.best ?? ""}`.toLowerCase().includes(wanted));
  };
  function sortBy(key) {
    [sortedBy, direction] = [key, key === sortedBy ? -direction : key === "confidence" ? -1 : 1];
    const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
    entries.sort(({ [key]: a }, { [key]: b }) => (a === null) - (b === null) || direction * compare(a, b));
    draw();
  }
  function draw() {
    head.replaceChildren(html("tr", {}, Object.entries(columns).map(([key, label]) =>
      html("th", { class: key === "mz" || key === "confidence" ? "number" : "" },
        html("button", { onclick: () => sortBy(key) }, label, key === sortedBy && (direction > 0 ? "↑" : "↓"))))));
    body.replaceChildren(...listed().map((entry) => entry.row));
  }
  document.getElementById("filter").oninput = draw;
  document.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const next = step && listed()[listed().indexOf(chosen) + step];
    if (!next) return;
    event.preventDefault();
    choose(next);
  };
  window.onhashchange = () => choose(entries.find((entry) => addressOf(entry) === location.hash) || entries[0]);
  draw();
  window.onhashchange();
}

startList();

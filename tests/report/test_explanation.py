import html
import json
import re
import shutil
import subprocess
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from rdkit import Chem

from atlas import Atlas, AtlasError, explain, plot_mirror, read_spectra, write_report
from atlas.build.pipeline import build_atlas
from atlas.build.recipe import Recipe
from atlas.chem.formulas import formula_mass, parse_formula
from atlas.formats.tables import write_table

NAME = """</script><script>document.title='run'</script><img src=x onerror="document.title='run'"> $\\bad$ &amp; <!--"""
ADENOSINE = "Nc1ncnc2c1ncn2C1OC(CO)C(O)C1O"
ZIDOVUDINE = "Cc1cn(C2CC(N=[N+]=[N-])C(CO)O2)c(=O)[nH]c1=O"
PLAIN = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789", "⁺⁻")


@pytest.fixture(scope="module")
def explanations(small_atlas, examples):
    return explain(Atlas.open(small_atlas), examples / "spectra.mgf", top=3)


def test_candidates_and_shares_are_those_of_the_ranking(explanations, small_atlas, examples):
    ranked = Atlas.open(small_atlas).rank(examples / "spectra.mgf").to_pandas()
    assert list(explanations) == list(ranked["molecule_id"].unique())
    for name, pool in ranked.groupby("molecule_id"):
        candidates = explanations[name].candidates
        assert [candidate.smiles for candidate in candidates] == list(pool["smiles"][:3])
        shares = [sum(candidate.contributions.values()) for candidate in candidates]
        assert shares == pytest.approx((pool["score"] - pool["score"].mean())[:3].to_numpy(), abs=0.03)


def test_every_peak_has_the_mass_of_its_formula_and_lights_atoms_of_that_formula(explanations):
    lit = 0
    for candidate in (explanation.candidates[0] for explanation in explanations.values()):
        symbols = [atom.GetSymbol() for atom in Chem.MolFromSmiles(candidate.smiles).GetAtoms()]
        for fragment in (fragment for each in candidate.comparisons for fragment in each.fragments):
            formula = parse_formula(fragment.formula.translate(PLAIN))
            assert formula_mass(formula) == pytest.approx(fragment.mz, abs=0.001)
            if atoms := Counter(symbol for at, symbol in enumerate(symbols) if int(fragment.atoms, 16) >> at & 1):
                assert atoms == {symbol: count for symbol, count in formula.items() if symbol not in ("H", "Na")}
                lit += 1
    assert lit > 200


def test_own_candidates_and_unknown_adducts(small_atlas, examples):
    spectra = read_spectra(examples / "spectra.mgf")
    spectra = spectra.set_column(spectra.column_names.index("adduct"), "adduct", pa.nulls(len(spectra), pa.string()))
    listed = {"molecule_id": ["example_13"] * 3, "smiles": [ADENOSINE, "Nc1ncnc2c1ncn2C1OCC(O)C(O)C1O", "broken"]}
    (found,) = explain(Atlas.open(small_atlas), spectra, molecules=["example_13"], candidates=listed).values()
    assert [measured.adduct for measured in found.measured] == ["[M+H]+"]
    assert [candidate.comparisons[0].predicted_heights().max() for candidate in found.candidates] == [1, 1]


@pytest.mark.parametrize(("precursor", "spectra_shown"), [(900.1234, 1), (None, 0)])
def test_queries_of_which_none_has_a_candidate(small_atlas, precursor, spectra_shown):
    queries = {"precursor_mz": [precursor], "mzs": [[91.0542]], "intensities": [[1.0]]}
    (found,) = explain(Atlas.open(small_atlas), queries).values()
    assert (found.candidates, found.pool_size, len(found.measured)) == ([], 0, spectra_shown)
    assert found.note


def test_another_predictors_peaks_are_shown_where_the_atlas_has_only_those(examples, tmp_path):
    (tmp_path / "theirs.csv").write_text(f'smiles,adduct,mzs,intensities\n{ADENOSINE},[M+H]+,"77.7,136.062","25,100"\n')
    build_atlas(tmp_path / "atlas", Recipe.of(predictions=tmp_path / "theirs.csv", predict=False, workers=1))
    found = explain(Atlas.open(tmp_path / "atlas"), examples / "spectra.mgf", molecules=["example_13"])
    (comparison,) = found["example_13"].candidates[0].comparisons
    assert comparison.predictor == "theirs"
    assert [fragment[:3] for fragment in comparison.fragments[:2]] == [(77.7, 0.5, ""), (136.062, 1, "C₅H₆N₅⁺")]


def test_mirror_plots(explanations, tmp_path):
    rutin = explanations["example_06"]
    plot = plot_mirror(rutin, adduct="M-H")
    sticks = np.array(plot.axes[0].collections[0].get_segments())
    assert sticks[sticks[:, 1, 1].argmax(), 0, 0] == pytest.approx(300.0276, abs=0.002)
    assert len(plot_mirror(rutin, rank=2).axes) == 4
    assert plot._repr_png_().startswith(b"\x89PNG")
    plot.save(tmp_path / "mirror.svg")
    assert "<svg" in (tmp_path / "mirror.svg").read_text()
    for options, message in (({"rank": 4}, "no rank 4"), ({"adduct": "[M+K]+"}, "Choose from")):
        with pytest.raises(AtlasError, match=message):
            plot_mirror(rutin, **options)


@pytest.fixture(scope="module")
def hostile_report(tmp_path_factory):
    """Of a molecule whose id and answer are full of HTML, one with no candidate, and a broken record."""
    folder = tmp_path_factory.mktemp("hostile")
    compounds = {"name": [NAME, "other"], "identifier": [NAME, "CNP0000001"], "smiles": [ADENOSINE, ZIDOVUDINE]}
    write_table(pa.table(compounds), folder / "compounds.parquet")
    build_atlas(folder / "atlas", Recipe.of(folder / "compounds.parquet", workers=1))
    queries = {
        "molecule_id": [NAME, "absent", "broken"],
        "precursor_mz": [268.1040, 900.1234, None],
        "adduct": ["[M+H]+"] * 3,
        "mzs": [[119.0352, 136.0618]] * 3,
        "intensities": [[0.1, 1]] * 3,
    }
    found = explain(Atlas.open(folder / "atlas"), queries)
    plot_mirror(found[NAME]).save(folder / "mirror.png")
    write_report(found, folder / "report.html", title=NAME)
    return folder / "report.html"


def test_a_report_loads_nothing_and_keeps_names_as_data(hostile_report):
    text = hostile_report.read_text(encoding="utf-8")
    assert not re.search(r"<(img|link|iframe)|<script[^>]* src|@import|url\(", text)
    entries = json.loads(re.search(r'id="list">(.*?)</script>', text)[1])
    assert [(entry["id"], entry["best"]) for entry in entries] == [(NAME, NAME), ("absent", None), ("broken", None)]


DRIVER = """<iframe src="report.html" width="1400" height="900"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, seen = {errors: []};
  frames[0].onerror = (message) => seen.errors.push(message);
  const all = (selector) => [...page.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((element) => element.textContent);
  const pointAt = (stick) => {
    const box = stick.getBoundingClientRect();
    stick.dispatchEvent(new PointerEvent("pointermove", {bubbles: true, clientX: box.x, clientY: box.y + 2}));
    return [texts(".readout b")[0], all(".evidence .structure .lit")[0].getAttribute("d").split("M").length - 1];
  };
  Object.assign(seen, {title: page.title, images: all("img").length, cards: texts(".card h3")});
  seen.pointed = all(".mirror .measured").map(pointAt);
  seen.separating = texts(".separating tbody tr")[0];
  all(".card")[1].click();
  seen.second = [texts(".evidence h3")[0], all(".links a")[0].href];
  seen.sorted = [1, 2].map(() => (all("th button")[1].click(), texts("#molecules td:first-child")));
  seen.notes = [0, 2].map((row) => (all("#molecules tbody tr")[row].click(), texts(".note")[0]));
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_in_a_browser(hostile_report, tmp_path):
    driver = hostile_report.with_name("driver.html")
    driver.write_text(DRIVER)
    options = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--disable-background-networking"]
    command = ["chromium", *options, f"--user-data-dir={tmp_path}", "--dump-dom", driver.as_uri()]
    page = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", page)[1]))

    assert (seen["errors"], seen["title"], seen["images"]) == ([], NAME, 0)
    assert seen["cards"] == [f"1. {NAME}", "2. other"]
    assert seen["pointed"][0][0] == "C₅H₃N₄⁺ at m/z 119.0352"
    assert seen["pointed"][1] == ["C₅H₆N₅⁺ at m/z 136.0618", 10 + 11]  # adenine's atoms and bonds
    assert seen["separating"].startswith("136.062")
    assert seen["second"] == ["Peaks of rank 2", "https://coconut.naturalproducts.net/compounds/CNP0000001"]
    assert seen["sorted"] == [[NAME, "absent", "broken"], ["absent", NAME, "broken"]]
    assert "ppm" in seen["notes"][0]
    assert "precursor" in seen["notes"][1]

import shutil
from concurrent.futures import ThreadPoolExecutor

import ms_entropy
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from random_spectra import related_spectra

from atlas import Atlas, AtlasError, read_spectra
from atlas.query import vectors
from atlas.query.hits import Hits, References
from atlas.query.postings import Postings
from atlas.query.spectrum_sets import SpectrumSet
from atlas.spectra.cleaning import clean_peaks
from atlas.spectra.peaks import Peaks
from atlas.spectra.similarity import PASSES, entropy_similarity, weigh
from atlas.spectra.tolerance import HIGH_RESOLUTION, LOW_RESOLUTION, Tolerance

MODES = list(PASSES)


def scan(queries, references, **options):
    count, others = queries.peaks.size, references.peaks.size
    rows, offsets = np.tile(np.arange(others), count), np.arange(count + 1) * others
    return entropy_similarity(queries, references, rows, offsets, **options).reshape(count, others)


def best_by_scan(atlas, spectrum, view, where, mode, k=10):
    """From the SQL views, so that it shares no reading or selecting with the search."""
    stored = atlas.sql(f"SELECT * FROM {view} WHERE {where} ORDER BY 1")
    precursor = np.array([spectrum["precursor_mz"]])
    peaks = Peaks.from_arrow(pa.array([spectrum["mzs"]]), pa.array([spectrum["intensities"]]))
    references = Peaks.from_arrow(stored["mz"], stored["intensity"])
    references = weigh(references, stored["precursor_mz"].to_numpy(), square_rooted=True)
    scores = scan(weigh(clean_peaks(peaks, precursor), precursor), references, mode=mode)[0]
    best = np.argsort(-scores, kind="stable")[:k]
    return stored[0].to_numpy()[best[scores[best] > 0]].tolist()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("tolerance", [HIGH_RESOLUTION, LOW_RESOLUTION, Tolerance(0.001, 0)])
@pytest.mark.parametrize("spacing", [0.25, 0.013, 3.0])  # sparse, crowded, and past the last cell
def test_postings_find_what_a_full_scan_finds(mode, tolerance, spacing):
    queries = weigh(*related_spectra(70, seed=1, spacing=spacing))
    references = weigh(*related_spectra(300, seed=2, spacing=spacing)).take(np.arange(450) % 300)  # with ties
    hits = Hits.empty(queries, 7, mode, tolerance)
    Postings(References(np.arange(450), references), PASSES[mode]).search(hits)
    scores = scan(queries, references, mode=mode, tolerance=tolerance)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :7]
    np.testing.assert_array_equal(hits.scores, np.take_along_axis(scores, best, 1))
    np.testing.assert_array_equal(hits.ids, np.where(hits.scores > 0, best, -1))


@pytest.mark.parametrize("mode", MODES)
def test_search_equals_a_scan(wide, wide_queries, mode):
    spectra = read_spectra(wide_queries).take([0, 7, len(wide_queries) - 1])
    predicted = wide.search(spectra, mode=mode, exact=True)
    measured = wide.search(spectra, mode=mode, against="library", exact=True)
    light = wide.search(spectra, mode=mode, mass_range=(200, 260), tiers="odd", k=3)
    for spectrum in spectra.to_pylist():
        own, ion = pc.field("spectrum_id") == spectrum["spectrum_id"], f"ion_type = '{spectrum['adduct']}'"
        in_range = "structure_id IN (SELECT structure_id FROM structures WHERE search_mass BETWEEN 200 AND 260)"
        for hits, expected in (
            (predicted, best_by_scan(wide, spectrum, "spectra", ion, mode)),
            (measured, best_by_scan(wide, spectrum, "library", f"polarity = {spectrum['polarity']}", mode)),
            (light, best_by_scan(wide, spectrum, "spectra", f"{ion} AND tier = 'odd' AND {in_range}", mode, 3)),
        ):
            ids = hits.filter(own)["library_id" if hits is measured else "structure_id"]
            assert ids.drop_null().to_pylist() == expected


def test_identity_search_equals_a_scan_of_the_window(wide, wide_queries):
    spectrum = read_spectra(wide_queries).to_pylist()[3]
    near = f"within_ppm(precursor_mz, {spectrum['precursor_mz']}, 20000)"
    for against, view, where in (("made", "spectra", "ion_type = '[M+H]+'"), ("library", "library", "polarity = 1")):
        hits = wide.search(wide_queries.slice(3, 1), mode="identity", ppm=20000, against=against, k=500)
        expected = best_by_scan(wide, spectrum, view, f"{where} AND {near}", "open", 500)
        assert 0 < len(expected) < 500
        assert hits[-3].to_pylist() == expected


@pytest.mark.parametrize("mode", MODES)
def test_faiss_shortlists_hold_the_best(wide_folder, wide_queries, mode, monkeypatch):
    monkeypatch.setattr(vectors, "BLOCK_ROWS", 300)
    spectra = read_spectra(wide_queries)
    queries = weigh(Peaks.from_arrow(spectra["mzs"], spectra["intensities"]), spectra["precursor_mz"].to_numpy())
    search = vectors.DiskSearch(Atlas.open(wide_folder).store, SpectrumSet("even", "made", "[M+H]+"))
    exact, shortlisted = (Hits.empty(queries, 5, mode, HIGH_RESOLUTION) for _ in range(2))
    search.search(exact, exact=True)
    search.search_shortlists(shortlisted, search.rows // 5)
    assert (shortlisted.scores >= exact.scores[:, -1:]).mean() > 0.9


def test_scores_are_those_of_ms_entropy(wide, wide_queries):
    spectrum = wide_queries.to_pylist()[0]
    ids, scores = wide.searcher(k=3)(spectrum["mzs"][::-1], spectrum["intensities"][::-1], spectrum["precursor_mz"])
    assert ids.tolist() == wide.search(wide_queries.slice(0, 1), k=3)["structure_id"].to_pylist()
    stored = wide.sql("FROM spectra WHERE structure_id = ? AND ion_type = '[M+H]+'", [int(ids[0])]).to_pylist()[0]
    ours, theirs = np.c_[spectrum["mzs"], spectrum["intensities"]], np.c_[stored["mz"], np.square(stored["intensity"])]
    ours = ours[ours[:, 1] >= 0.002 * ours[:, 1].max()]
    expected = ms_entropy.calculate_entropy_similarity(ours, theirs, 0.01, noise_threshold=0)
    assert scores[0] == pytest.approx(expected, abs=1e-4)


def test_every_spectrum_has_a_row(wide):
    spectra = {
        "precursor_mz": [300.1234, None, 300.1234],
        "mzs": [[41.039], [41.039], [7.7]],
        "intensities": [[1.0]] * 3,
    }
    hits = wide.search(pa.table(spectra), k=2)
    assert hits["rank"].to_pylist() == [1, 2, None, None]
    notes = hits["note"].to_pylist()
    assert "taken for [M+H]+" in notes[0]
    assert "left out" in notes[2]
    assert "shares a fragment" in notes[3]


def test_a_damaged_index_is_an_error(wide_folder, wide_queries, tmp_path):
    copy = shutil.copytree(wide_folder, tmp_path / "atlas")
    index = next(copy.glob("tiers/even/*plus_h.faiss"))
    index.write_bytes(index.read_bytes()[:-1] + b"\x5a")
    with pytest.raises(AtlasError, match=index.name):
        Atlas.open(copy).search(wide_queries.slice(0, 1))


def test_threads_can_share_an_atlas(wide, wide_queries):
    def work(_):
        return wide.search(wide_queries, mode="hybrid"), wide.sql("SELECT count(*) FROM peaks")

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(4)))
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize(
    "options", [{"k": 0}, {"mode": "closed"}, {"against": "x"}, {"tiers": "x"}, {"mass_range": (5, 1)}, {"ppm": -1}]
)
def test_bad_options_are_refused(wide_folder, wide_queries, options):
    with pytest.raises(AtlasError):
        Atlas.open(wide_folder).search(wide_queries, **options)

import ms_entropy
import numpy as np
import pytest
from random_spectra import as_arrays, as_peaks, related_spectra

from atlas.spectra.similarity import entropy_similarity, weigh
from atlas.spectra.tolerance import Tolerance

TOLERANCE = Tolerance(da=0.02, ppm=0)


def all_against_all(queries, references, **options):
    count, others = queries.peaks.size, references.peaks.size
    rows, offsets = np.tile(np.arange(others), count), np.arange(count + 1) * others
    return entropy_similarity(queries, references, rows, offsets, **options).reshape(count, others)


@pytest.mark.parametrize("spacing", [0.25, 0.013])  # at 0.013, neighbouring peaks compete for a partner
def test_agrees_with_ms_entropy(spacing):
    peaks, _ = related_spectra(40, seed=1, spacing=spacing)
    weighted = weigh(peaks, np.full(40, 1000.0))
    spectra = [spectrum / [1, spectrum[:, 1].sum()] for spectrum in as_arrays(peaks)]
    expected = [
        [ms_entropy.calculate_entropy_similarity(a, b, 0.02, clean_spectra=False) for b in spectra] for a in spectra
    ]
    np.testing.assert_allclose(all_against_all(weighted, weighted, tolerance=TOLERANCE), expected, atol=2e-5)


@pytest.mark.parametrize("mode", ["open", "neutral_loss", "hybrid"])
def test_agrees_with_flash_search(mode):
    peaks, precursors = related_spectra(80, seed=2)
    flash = ms_entropy.FlashEntropySearch()
    records = [
        {"precursor_mz": p, "peaks": s, "row": i}
        for i, (p, s) in enumerate(zip(precursors, as_arrays(peaks), strict=True))
    ]
    order = [record["row"] for record in flash.build_index(records, noise_threshold=0)]
    expected = [
        flash.search(precursor, spectrum, method=mode, noise_threshold=0)[f"{mode}_search"]
        for precursor, spectrum in zip(precursors, as_arrays(peaks), strict=True)
    ]
    weighted = weigh(peaks, precursors)
    scores = all_against_all(weighted, weighted, tolerance=TOLERANCE, mode=mode)
    np.testing.assert_allclose(scores[:, order], expected, atol=2e-5)


def test_scores_worked_by_hand():
    spectra = [[(100, 1), (150, 1)], [(100, 1), (164, 1)], [(99.996, 1), (100.004, 1)], [], [(300, 1)]]
    weighted = weigh(as_peaks(spectra), np.array([300.0, 314, 300, 300, 300]))
    # The third reference offers two partners for m/z 100; the last has nothing but its precursor.
    np.testing.assert_allclose(all_against_all(weighted, weighted)[0], [1, 0.5, 0.5, 0, 0], atol=1e-6)
    assert all_against_all(weighted, weighted, mode="neutral_loss")[0, 1] == pytest.approx(0.5)
    assert all_against_all(weighted, weighted, mode="hybrid")[0, 1] == pytest.approx(1)


def test_square_rooted_spectra_weigh_as_linear_ones():
    peaks, precursors = related_spectra(20, seed=3)
    rooted = weigh(peaks._replace(intensity=np.sqrt(peaks.intensity)), precursors, square_rooted=True)
    np.testing.assert_allclose(rooted.peaks.intensity, weigh(peaks, precursors).peaks.intensity, rtol=1e-4)

import numpy as np
from random_spectra import as_arrays, as_peaks, related_spectra

from atlas.spectra.cleaning import clean_peaks
from atlas.spectra.merging import merge_spectra


def test_each_step():
    spectrum = [
        (80, 0.05),  # noise
        (100.000, 30),
        (100.004, 10),  # one peak, split
        (150, 80),
        (151.0034, 8),  # 13C
        (152.0067, 1),  # two 13C
        (200, 40),
        (201.0078, 20),  # a hydrogen more, which is no isotope
        (300, 1000),  # the precursor
        (350, 500),
    ]
    cleaned = clean_peaks(as_peaks([[], spectrum, [(300, 1)]]), np.full(3, 300.0))
    assert cleaned.offsets.tolist() == [0, 0, 4, 4]
    np.testing.assert_allclose(as_arrays(cleaned)[1], [(100.001, 0.5), (150, 1), (200, 0.5), (201.0078, 0.25)], 1e-6)


def test_a_negative_margin_keeps_the_precursor():
    cleaned = clean_peaks(as_peaks([[(100, 1), (300.001, 1), (302, 1)]]), np.array([300.0]), precursor_margin_da=-0.5)
    assert cleaned.mz.round().tolist() == [100, 300]


def test_top_peaks_are_those_of_a_sort_even_with_ties():
    peaks, _ = related_spectra(200, seed=4)
    peaks = peaks._replace(intensity=np.ceil(peaks.intensity * 8) / 8)
    cleaned = clean_peaks(peaks, isotope_tolerance_da=0, top=7)
    for before, after in zip(as_arrays(peaks), as_arrays(cleaned), strict=True):
        np.testing.assert_array_equal(after, before[np.sort(np.argsort(-before[:, 1], kind="stable")[:7])])


def test_merging_gives_every_spectrum_an_equal_share():
    spectra = [[(100, 1000), (200, 1000)], [(300, 1), (100.002, 1)], [], [(50, 3)]]
    merged = as_arrays(merge_spectra(as_peaks(spectra), np.array([0, 2, 3, 4])))
    np.testing.assert_allclose(merged[0], [(100.001, 1), (200, 0.5), (300, 0.5)], 1e-6)
    assert [spectrum.tolist() for spectrum in merged[1:]] == [[], [[50, 1]]]

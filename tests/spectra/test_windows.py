import numpy as np
import pyarrow as pa
import pytest
from random_spectra import related_spectra

from atlas import read_spectra
from atlas.spectra.resolution import is_low_resolution, rounding_errors
from atlas.spectra.windows import find_windows

PROTON, SODIUM = 1.00727645, 22.98922070


def windows_of(*records, **options):
    names = ("molecule_id", "precursor_mz", "adduct", "ionization_mode")
    peaks = {"mzs": [91.0542], "intensities": [1.0]}
    table = pa.Table.from_pylist([dict.fromkeys(names) | dict(zip(names, r, strict=False)) | peaks for r in records])
    return find_windows(read_spectra(table), **options)


def test_adducts_that_agree_share_a_window_on_their_median():
    windows = windows_of(
        ("a", 300.1001 + PROTON, "[M+H]+"), ("a", 300.1013 + SODIUM, "[M+Na]+"), ("a", 600.2004 - PROTON, "[2M-H]-")
    )
    assert windows.mass == pytest.approx([300.1002], abs=1e-6)
    assert windows.half_width == pytest.approx([0.003001], abs=1e-6)
    assert windows.ion_offsets.tolist() == [0, 3]


def test_a_mislabelled_adduct_does_not_move_the_others_window():
    windows = windows_of(("a", 300.1001 + PROTON, "[M+H]+"), ("a", 300.1001 + SODIUM, "[M+H]+"))
    assert windows.mass == pytest.approx([300.1001, 300.1001 + SODIUM - PROTON], abs=1e-6)


def test_a_missing_adduct_is_guessed_unless_another_spectrum_settles_it():
    sodiated = 300.1001 + SODIUM
    windows = windows_of(
        ("alone", sodiated, None, "positive"), ("a", sodiated, None, "positive"), ("a", 300.1001 + PROTON, "[M+H]+")
    )
    assert windows.molecule.tolist() == [0, 0, 0, 0, 0, 1]
    assert {windows.adducts[code].name for code in windows.ion_adduct[-2:]} == {"[M+H]+", "[M+Na]+"}


@pytest.mark.parametrize(
    ("precursor", "error"), [(301.1074, 0), (301.107, 0), (301.11, 0.005), (301.1, 0.05), (301, 0.5)]
)
def test_rounded_precursors_widen_the_window(precursor, error):
    windows = windows_of(("a", float(np.float32(precursor)), "[M+H]+"))
    assert windows.rounding.tolist() == [error]
    assert windows.lows[0] < 300.1001 < windows.highs[0]


def test_zeros_by_chance_are_no_rounding():
    exact = np.random.default_rng(0).uniform(100, 900, 2000).round(4)
    assert not rounding_errors(exact).any()
    assert not rounding_errors(np.append(exact[:14], 303.05)).any()


def test_low_resolution_is_told_from_exact_masses_and_from_noise():
    peaks, _ = related_spectra(100, seed=0, spacing=0.125)
    random = np.random.default_rng(0)
    nominal = peaks.mz.round()

    def share(mz):
        return is_low_resolution(peaks._replace(mz=mz.astype(np.float32))).mean()

    assert share(nominal * 1.0005 + 0.0013) == 0
    assert share(nominal + random.uniform(-0.5, 0.5, len(nominal))) == 0
    assert share(nominal * 1.0005 + random.normal(0, 0.15, len(nominal))) == 1
    assert share(nominal) == 1

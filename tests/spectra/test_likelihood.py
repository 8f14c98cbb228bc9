import math

import numpy as np
import pytest

from atlas.spectra.likelihood import FLOOR, match_likelihood
from atlas.spectra.peaks import Peaks


def spectrum(mz, intensity):
    return Peaks(np.array(mz, np.float32), np.array(intensity, np.float32), np.array([0, len(mz)]))


def fit(measured, predicted, precursor_mz=500.0):
    result = match_likelihood(measured, predicted, np.array([precursor_mz]), np.array([0]), np.array([0, 1]))
    return [values[0] for values in result]


def test_a_case_worked_by_hand():
    # Measured weights are 2/3 and 1/3. Without the precursor, the predicted shares are 3/4 and 1/4.
    score, explained, overlap = fit(spectrum([100, 150], [1, 0.25]), spectrum([100, 200, 500], [0.6, 0.2, 1]))
    assert score == pytest.approx(2 / 3 * math.log(1 + 0.75 / FLOOR))
    assert (explained, overlap) == pytest.approx((2 / 3, math.sqrt(2 / 3 * 3 / 4)))


def test_a_match_counts_less_as_its_mass_error_grows():
    scores = [fit(spectrum([100 + error], [1]), spectrum([100], [1]))[0] for error in (0, 0.005, 0.01, 0.02)]
    assert scores[0] > scores[1] > scores[2] > scores[3] == 0


def test_an_empty_side_scores_nothing():
    assert fit(spectrum([], []), spectrum([100], [1])) == fit(spectrum([100], [1]), spectrum([], [])) == [0, 0, 0]


def test_the_score_equals_the_formula_on_crowded_random_spectra():
    rng = np.random.default_rng(0)
    for _ in range(50):
        measured, predicted = (spectrum(np.sort(rng.uniform(100, 101, 30)), rng.uniform(0.01, 1, 30)) for _ in range(2))
        errors = (measured.mz[:, None].astype(float) - predicted.mz) / 0.005
        density = (np.exp(-0.5 * errors**2) * (np.abs(errors) < 3)) @ predicted.intensity / predicted.intensity.sum()
        expected = np.average(np.log1p(density / FLOOR), weights=np.sqrt(measured.intensity))
        score, explained, overlap = fit(measured, predicted)
        assert score == pytest.approx(expected, rel=1e-4)
        assert 0 <= explained <= 1
        assert 0 <= overlap <= 1

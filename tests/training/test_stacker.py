import numpy as np
import pytest

from atlas.models.evidence import Evidence
from atlas.models.stacker import Stacker
from atlas.query.fusion import with_stand_ins
from atlas.training.calibration import likelihood_ratios
from atlas.training.stacker import fit_stacker
from atlas.training.stacker_examples import Examples

POOL = 8
LIFTS = {"predicted_score": 2.0, "analog_score": 1.0, "predicted_other_score": 0.0}


def simulate(size, seed, lifts=LIFTS):
    """Features are unit normals, lifted for the answer, so the true log-odds are the lifts times the features."""
    rng = np.random.default_rng(seed)
    is_answer = np.arange(size * POOL) % POOL == 0
    features = {name: np.float32(rng.normal(lift * is_answer)) for name, lift in lifts.items()}
    evidence = Evidence(
        features,
        np.zeros(size * POOL, np.int64),
        np.zeros(size * POOL, bool),
        np.arange(size + 1) * POOL,
        {"peaks": np.zeros(size)},
    )
    facts = {"in_library": np.zeros(size, bool), "peaks": np.full(size, 10), "mass": np.full(size, 200)}
    return Examples(evidence, is_answer, facts)


@pytest.fixture(scope="module")
def stacker():
    return fit_stacker(simulate(3000, 0), Stacker({}), absent_share=0.25)


@pytest.mark.parametrize("channels", [("predicted", "analog"), ("predicted",), ("analog",)])
def test_the_fit_finds_the_true_posterior_for_any_channels(stacker, channels):
    evidence = simulate(500, 1).evidence.only(channels)
    odds = np.exp(sum(LIFTS[name] * values for name, values in evidence.features.items())).reshape(-1, POOL)
    found = stacker.fuse(evidence).probability.reshape(-1, POOL)
    gaps = found / found.sum(1, keepdims=True) - odds / odds.sum(1, keepdims=True)
    assert np.abs(gaps).sum(1).mean() < 0.12


def test_confidence_is_calibrated_when_answers_are_missing_as_often_as_stated(stacker):
    examples = simulate(4000, 2)
    kept = ~examples.is_answer | (examples.evidence.molecules % 4 > 0)
    evidence = examples.evidence.select(kept)
    fused = stacker.fuse(evidence)
    right = examples.is_answer[kept][fused.probability == fused.confidence[evidence.molecules]]
    for side in (fused.confidence < 0.5, fused.confidence >= 0.5):
        assert fused.confidence[side].mean() == pytest.approx(right[side].mean(), abs=0.04)


def test_a_saved_stacker_is_the_same(stacker, tmp_path):
    stacker.save(tmp_path / "fusion.safetensors")
    assert Stacker.load(tmp_path / "fusion.safetensors") == stacker


def test_a_new_predictor_stands_in_until_a_refit_weighs_it(stacker):
    examples = simulate(300, 3, {"predicted_new_score": 2.0})
    evidence = with_stand_ins(examples.evidence, stacker)
    assert np.corrcoef(stacker.fuse(evidence).score, evidence.features["predicted_new_score"])[0, 1] > 0.85

    examples = simulate(300, 4, {"predicted_score": 0.5, "predicted_new_score": 3.0})
    scores = (
        each.fuse(examples.evidence).score.reshape(-1, POOL) for each in (stacker, fit_stacker(examples, stacker))
    )
    before, after = (np.mean(score.argmax(1) == 0) for score in scores)
    assert before < 0.4 < 0.8 < after


def test_likelihood_ratios_are_those_of_the_distributions():
    table = likelihood_ratios(simulate(4000, 5, {"predicted_score": 1.0})).to_pandas()
    assert set(zip(table.peaks, table.mass, strict=True)) == {("6-15", "under 300")}
    median = table.iloc[1]
    assert median.threshold == pytest.approx(1, abs=0.06)
    assert median.ratio == pytest.approx(0.5 / 0.1587, rel=0.1)

import numpy as np
import pandas as pd
import pytest

from atlas.models.segments import log_softmax, ranks_within, segment_max, segment_mean
from atlas.spectra.peaks import offsets_from_counts, owners


@pytest.mark.parametrize("seed", range(5))
def test_statistics_agree_with_pandas(seed):
    rng = np.random.default_rng(seed)
    offsets = offsets_from_counts(rng.integers(0, 6, 30))
    groups = owners(offsets)
    values = rng.integers(0, 4, len(groups)).astype(float)
    shuffled = rng.permutation(groups)
    assert ranks_within(values, shuffled) == pytest.approx(pd.Series(-values).groupby(shuffled).rank())
    shares = pd.Series(np.exp(values)).groupby(groups).transform(lambda group: group / group.sum())
    assert np.exp(log_softmax(values + 1000, offsets)) == pytest.approx(shares)

    values[rng.random(len(values)) < 0.3] = np.nan
    expected = pd.Series(values).groupby(groups).agg(["max", "mean"]).reindex(range(30))
    np.testing.assert_allclose(segment_max(values, offsets), expected["max"])
    np.testing.assert_allclose(segment_mean(values, offsets), expected["mean"])

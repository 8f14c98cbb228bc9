"""Statistics over each molecule's run of candidates. Runs may be empty, and NaN values are left out."""

import numpy as np

from atlas.spectra.peaks import owners


def segment_max(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    result = np.full((len(offsets) - 1, *values.shape[1:]), np.nan, values.dtype)
    filled = np.diff(offsets) > 0
    result[filled] = np.fmax.reduceat(values, offsets[:-1][filled])
    return result


def segment_sum(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    result = np.zeros((len(offsets) - 1, *values.shape[1:]))
    filled = np.diff(offsets) > 0
    result[filled] = np.add.reduceat(np.where(np.isnan(values), 0.0, values), offsets[:-1][filled], dtype=np.float64)
    return result


def segment_mean(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return segment_sum(values, offsets) / segment_sum(~np.isnan(values), offsets)


def log_softmax(scores: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    segments = owners(offsets)
    gaps = scores - segment_max(scores, offsets)[segments]
    return gaps - np.log(segment_sum(np.exp(gaps), offsets)[segments])


def ranks_within(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """From 1 for the highest value of each group. Equal values share their mean rank."""
    order = np.lexsort((-values, groups))
    groups, values = groups[order], values[order]
    new_group = np.diff(groups, prepend=-1) != 0
    starts = np.flatnonzero(new_group | (np.diff(values, prepend=np.inf) != 0))
    lengths = np.diff(starts, append=len(values))
    group_starts = np.maximum.accumulate(np.where(new_group, np.arange(len(values)), 0))
    ranks = np.empty(len(values))
    ranks[order] = np.repeat(starts + (lengths + 1) / 2, lengths) - group_starts
    return ranks

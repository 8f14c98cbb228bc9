"""How well predicted spectra fit measured ones, and how well they tell a molecule from its decoys."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from atlas.models.inputs import prepare
from atlas.models.ions import Vocabulary
from atlas.models.network import SERIES, Network
from atlas.spectra.peaks import owners
from atlas.structures.graphs import Graphs
from atlas.training.library import Library
from atlas.training.matching import match_peaks

_FIT_FLOOR = 1e-5
_RANKING_FLOOR = 2e-3  # about the share of the faintest stored peak
_RANKING_SHARPNESS = 4.0
_SURVIVAL_WEIGHT = 0.1


class Example(NamedTuple):
    structures: np.ndarray  # the molecule, then its decoys
    spectra: np.ndarray


class Losses(NamedTuple):
    fit: Tensor  # cross-entropy of square-root intensities
    survival: Tensor
    ranking: Tensor

    def total(self, ranking_weight: float) -> Tensor:
        return self.fit + _SURVIVAL_WEIGHT * self.survival + ranking_weight * self.ranking


def compute_losses(
    network: Network, vocabulary: Vocabulary, library: Library, graphs: Graphs, examples: list[Example], ion_type: str
) -> Losses:
    """Every example counts alike, however many spectra it has."""
    rows = np.concatenate([example.structures for example in examples])
    molecules, batch = prepare(graphs, rows, vocabulary, network.words.device)
    encoding = network.encode(batch)
    bases = network.decode(batch, encoding, ion_type)
    ion_count, series = batch.masses.shape[1], np.array(SERIES[ion_type])

    # A trial is one spectrum held against one structure.
    columns: list[tuple[np.ndarray, ...]] = []
    structure = spectrum_count = trial_count = peak_count = 0
    for example in examples:
        peaks = library.peaks.take(example.spectra)
        spectrum, heights = owners(peaks.offsets), np.sqrt(peaks.intensity)
        sums, survivors = np.bincount(spectrum, heights), np.sqrt(library.survivors[example.spectra])
        # A spectrum that is nearly all precursor says little about fragments.
        fragment_shares = sums / (sums + survivors)
        for place in range(len(example.structures)):
            peak, in_series, ion, closeness = match_peaks(peaks.mz, molecules[structure].masses, series)
            each = np.ones(peaks.size, np.int64)
            columns.append((
                peak_count + peak, np.full(len(peak), structure), in_series * ion_count + ion, closeness,
                trial_count + spectrum, heights / sums[spectrum],
                each * structure, each * place, spectrum_count + np.arange(peaks.size), example.spectra,
                fragment_shares, fragment_shares / fragment_shares.sum(),
            ))  # fmt: skip
            structure, trial_count, peak_count = structure + 1, trial_count + peaks.size, peak_count + len(heights)
        spectrum_count += peaks.size
    (
        match_peak, match_structure, match_ion, match_closeness,
        peak_trial, peak_weight,
        trial_structure, trial_place, trial_spectrum, library_rows,
        trial_fragment_share, trial_weight,
    ) = (_tensor(np.concatenate(column), bases.shares.device) for column in zip(*columns, strict=True))  # fmt: skip

    conditions = _tensor(library.conditions[library_rows.cpu().numpy()], bases.shares.device)
    mixture = network.mix(encoding.molecules[trial_structure], conditions, ion_type)
    matched = bases.shares[match_structure, :, match_ion] * match_closeness[:, None]
    by_basis = matched.new_zeros(peak_count, matched.shape[1]).index_add(0, match_peak, matched)
    predicted = (by_basis * mixture[:, :-1].softmax(-1)[peak_trial]).sum(-1)

    def likelihoods(floor: float) -> Tensor:
        return predicted.new_zeros(trial_count).index_add(0, peak_trial, peak_weight * (predicted + floor).log())

    true = trial_place == 0
    weights = trial_weight[true] / len(examples)
    survival = trial_fragment_share * mixture[:, :-1].logsumexp(-1) + (1 - trial_fragment_share) * mixture[:, -1]
    scores = predicted.new_full((spectrum_count, int(trial_place.max()) + 1), -torch.inf)
    scores = scores.index_put((trial_spectrum, trial_place), _RANKING_SHARPNESS * likelihoods(_RANKING_FLOOR))
    return Losses(
        fit=-weights @ likelihoods(_FIT_FLOOR)[true],
        survival=-survival[true].mean(),
        ranking=-weights @ scores.log_softmax(-1)[:, 0],
    )


def _tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array.astype(np.float32) if array.dtype.kind == "f" else array).to(device)

"""Fitting the stacker."""

from dataclasses import replace

import numpy as np

from atlas.models.evidence import CHANNELS, Evidence, channel_of, make_context, make_terms
from atlas.models.segments import log_softmax, segment_sum
from atlas.models.stacker import FIXED_WEIGHTS, Stacker
from atlas.spectra.peaks import offsets_from_counts
from atlas.training.newton import fit_logistic, minimise
from atlas.training.stacker_examples import Examples

IN_LIBRARY_SHARE = 0.25  # of queries, taken to have other spectra in the library
ABSENT_SHARE = 0.17  # of queries, taken to have an answer that is not in the atlas
LEAST_IN_LIBRARY = 20  # with fewer such examples, the library's weights stay as they were
_PENALTIES = {"term": 10.0, "trust": 400.0, "absent": 10.0}
_LIBRARY_PENALTY = 2.0  # its terms are small and rarely there, so its weights are large
_SUBSET_PENALTY = 20.0  # trust in a channel must rise well when another is off
_REFIT_STIFFNESS = 3.0  # a parameter that was fitted before moves less readily than a new one
_SUBSET_WEIGHTS = (0.5, 0.25, 0.25)  # of the default channels, then of random subsets
_NEGLIGIBLE_SHARE = 1e-4


def fit_stacker(examples: Examples, start: Stacker, *, absent_share: float = ABSENT_SHARE, seed: int = 0) -> Stacker:
    """Move the parameters of `start`, which may have none, to fit the examples."""
    parameters = dict(start.parameters)
    for name, values in examples.evidence.features.items():
        if not start.knows(name) and not np.isnan(values).all():
            parameters |= examples.evidence.measure(name)

    in_library = examples.facts["in_library"]
    teaches_library = in_library.sum() >= LEAST_IN_LIBRARY
    weights = np.ones(len(in_library))
    if teaches_library:
        consulted = ~np.isnan(examples.evidence.features["library_member"][examples.is_answer])
        weights[in_library] = (
            IN_LIBRARY_SHARE / (1 - IN_LIBRARY_SHARE) * (consulted & ~in_library).sum() / in_library.sum()
        )
    evidence = _with_subsets(examples.evidence, np.random.default_rng(seed))
    is_answer, weights = np.tile(examples.is_answer, len(_SUBSET_WEIGHTS)), np.outer(_SUBSET_WEIGHTS, weights).ravel()

    def penalty(name: str) -> float:
        kind, _, subject = name.partition("/")
        about_library = subject.startswith("library")
        if name in FIXED_WEIGHTS or name.startswith("trust/prior") or (about_library and not teaches_library):
            return 1e12
        usual = _LIBRARY_PENALTY if about_library and kind == "term" else _PENALTIES[kind]
        usual = _SUBSET_PENALTY if kind == "trust" and "/with" in name else usual
        return usual * _REFIT_STIFFNESS if name in start.parameters else usual

    ranking = _Ranking(evidence, parameters, is_answer, weights)
    known = parameters | FIXED_WEIGHTS
    begin = np.array([known.get(name, 0.0) for name in ranking.names])
    fitted = minimise(ranking, begin, np.array([penalty(name) for name in ranking.names]))
    parameters |= dict(zip(ranking.names, fitted.tolist(), strict=True))

    # The same queries with and without their answers teach what a missing answer looks like.
    stacker = Stacker(parameters)
    whole, robbed = _absence_signs(stacker, evidence), _absence_signs(stacker, evidence.select(~is_answer))
    robbed_weights = weights[np.diff(evidence.offsets) > 1]
    names = [f"absent/{name}" for name in whole]
    fitted = fit_logistic(
        np.stack([np.append(whole[name], robbed.get(name, 0 * robbed_weights)) for name in whole], axis=1),
        np.repeat([0, 1], [len(weights), len(robbed_weights)]),
        weights=np.append(weights * (1 - absent_share), robbed_weights * absent_share),
        start=np.array([parameters.get(name, 0.0) for name in names]),
        penalty=np.array([1e-3 if name == "absent/constant" else penalty(name) for name in names]),
    )
    return Stacker(parameters | dict(zip(names, fitted.tolist(), strict=True)))


def _absence_signs(stacker: Stacker, evidence: Evidence) -> dict[str, np.ndarray]:
    return stacker.absence_signs(evidence, log_softmax(stacker.fuse(evidence).score, evidence.offsets))


def _with_subsets(evidence: Evidence, rng: np.random.Generator) -> Evidence:
    """Every molecule with the default channels, and again with some hidden, so that one stacker serves any choice."""
    present = [channel for channel in CHANNELS if channel in set(map(channel_of, evidence.features))]
    copies = [evidence.only([channel for channel in present if channel != "fragments"] or present)]
    for _ in _SUBSET_WEIGHTS[1:]:
        draws = rng.random((evidence.size, len(present)))
        shown = draws <= np.maximum(rng.random((evidence.size, 1)), draws.min(axis=1, keepdims=True))
        features = {
            name: np.where(shown[evidence.molecules, present.index(channel_of(name))], values, np.float32(np.nan))
            for name, values in evidence.features.items()
        }
        copies.append(replace(evidence, features=features))
    return Evidence.concatenate(copies)


class _Ranking:
    """The answers' negative log-likelihood under `Stacker.contributions`, with its gradient and Fisher information."""

    def __init__(
        self, evidence: Evidence, scales: dict[str, float], is_answer: np.ndarray, weights: np.ndarray
    ) -> None:
        terms, context = make_terms(evidence, scales), make_context(evidence, scales)
        channels = list(dict.fromkeys(map(channel_of, terms)))
        self.names = [f"term/{name}" for name in terms] + [f"trust/{c}/{name}" for c in channels for name in context]
        self.terms, self.context = np.stack(list(terms.values()), axis=1), np.stack(list(context.values()), axis=1)
        self.term_channels = np.array([channels.index(channel_of(name)) for name in terms])
        self.evidence, self.is_answer, self.weights = evidence, is_answer, weights

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        evidence, count = self.evidence, len(self.term_channels)
        gates = parameters[count:].reshape(-1, self.context.shape[1])
        trust = np.exp((self.context @ gates.T).clip(max=20))
        by_channel = parameters[:count, None] * (self.term_channels[:, None] == np.arange(len(gates)))
        contributions = (self.terms @ by_channel.astype(np.float32)) * trust[evidence.molecules]
        log_shares = log_softmax(contributions.sum(axis=1), evidence.offsets)

        # Most candidates have no chance, and add nothing to the derivatives.
        pairs = np.flatnonzero((log_shares > np.log(_NEGLIGIBLE_SHARE)) | self.is_answer)
        molecules, shares = evidence.molecules[pairs], np.exp(log_shares[pairs])
        offsets = offsets_from_counts(np.bincount(molecules, minlength=evidence.size))
        slopes = np.hstack([self.terms[pairs] * trust[:, self.term_channels][molecules], contributions[pairs]])
        slopes -= (segment_sum(shares[:, None] * slopes, offsets) / segment_sum(shares, offsets)[:, None])[molecules]

        gradient, curvature = np.zeros(len(parameters)), np.zeros((len(parameters),) * 2)
        for rows in np.array_split(np.arange(len(pairs)), len(pairs) // 20_000 + 1):
            by_gate = slopes[rows, count:, None] * self.context[molecules[rows], None, :]
            full = np.hstack([slopes[rows, :count], by_gate.reshape(len(rows), -1)])
            weights = self.weights[molecules[rows]]
            gradient -= (weights * self.is_answer[pairs[rows]]) @ full
            full *= np.sqrt(weights * shares[rows])[:, None]
            curvature += full.T @ full
        return -self.weights @ log_shares[self.is_answer], gradient, curvature

"""How likely each candidate's stored bits are, given the bit probabilities that the spectra predict."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

import numpy as np

from atlas.chem.adducts import parse_adduct
from atlas.models.fingerprint_inputs import TOP_PEAKS, Spectra
from atlas.models.fingerprint_network import FingerprintNetwork
from atlas.models.folder import FINGERPRINT_WEIGHTS
from atlas.query.pools import Ions, Pools
from atlas.spectra.cleaning import clean_peaks
from atlas.store.reader import Store
from atlas.structures.fingerprint_bits import FINGERPRINT_BITS, fingerprint_words, sum_over_bits

_SUREST_LOG_ODDS = 12.0  # so that one wrong bit cannot veto a candidate


def columns(store: Store, ion_types: Collection[str]) -> list[str]:
    return ["fingerprint"]


def features(store: Store, pools: Pools) -> dict[str, np.ndarray]:
    network = _load(store.model_folder / FINGERPRINT_WEIGHTS, store.manifest.model_sha256)
    spectra = _network_inputs(pools.ions)
    log_odds = network.log_odds(spectra)
    peak_counts = np.diff(spectra.peaks.offsets)
    log_odds[peak_counts == 0] = np.nan
    given = pools.options.bit_probabilities or {}
    for ion, molecule in enumerate(pools.ions.molecule):
        if (probabilities := given.get(pools.molecule_ids[molecule])) is not None:
            with np.errstate(divide="ignore"):
                log_odds[ion] = np.log(probabilities) - np.log1p(-probabilities)
    scores = score_bits(
        log_odds, network.base_log_odds, fingerprint_words(pools.structures["fingerprint"]), pools.match_rows,
        pools.match_ions,
    )  # fmt: skip
    weights = np.log(2 + peak_counts)[pools.match_ions]
    return {name: pools.average(values, weights) for name, values in scores.items()}


def score_bits(
    log_odds: np.ndarray, base_log_odds: np.ndarray, words: np.ndarray, rows: np.ndarray, spectra: np.ndarray
) -> dict[str, np.ndarray]:
    """The features of each fingerprint `words[rows[i]]` under the prediction `log_odds[spectra[i]]`."""

    def over_bits(values: np.ndarray) -> np.ndarray:
        return sum_over_bits(words, rows, values, spectra if len(values) > 1 else np.zeros_like(spectra))

    def log_likelihood(odds: np.ndarray) -> np.ndarray:
        none_set = -np.log1p(np.exp(odds)).sum(axis=1)
        return over_bits(odds) + (none_set[spectra] if len(odds) > 1 else none_set)

    log_odds = log_odds.clip(-_SUREST_LOG_ODDS, _SUREST_LOG_ODDS)
    base = base_log_odds.reshape(1, FINGERPRINT_BITS)
    probabilities, rarity = 1 / (1 + np.exp(-log_odds)), np.log1p(np.exp(-base))
    lengths = np.sqrt((probabilities**2 @ rarity[0])[spectra] * over_bits(rarity))
    likelihood = log_likelihood(log_odds)
    return {
        "fingerprint_score": likelihood - log_likelihood(base),
        "fingerprint_likelihood": likelihood,
        "fingerprint_cosine": over_bits(probabilities * rarity) / lengths,
    }


def _network_inputs(ions: Ions) -> Spectra:
    bare_ion_mz = np.empty(ions.size)
    for adduct in set(ions.adduct.tolist()):
        chosen = ions.adduct == adduct
        bare_ion_mz[chosen] = parse_adduct(parse_adduct(adduct).ion_type).mz(ions.neutral_mass[chosen])
    return Spectra(clean_peaks(ions.peaks, bare_ion_mz, top=TOP_PEAKS), bare_ion_mz, ions.polarity)


@lru_cache(maxsize=2)
def _load(path: Path, model_sha256: str) -> FingerprintNetwork:
    """The hash keeps a rebuilt atlas from getting the network of the one before."""
    return FingerprintNetwork.load(path)

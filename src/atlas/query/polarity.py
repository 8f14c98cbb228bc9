"""The polarity of spectra that state no adduct. MZmine and OpenMS have written `CHARGE=1+` in negative mode too."""

import logging
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.errors import AtlasError
from atlas.models.segments import segment_max
from atlas.query.channels import predicted
from atlas.query.options import RankOptions
from atlas.query.pooling import iter_pools
from atlas.query.spectrum_sets import PLAIN_IONS
from atlas.spectra.schema import doubtfully_positive, with_column
from atlas.store.reader import Store

_SIGNS = {"positive": 1, "pos": 1, "+": 1, "negative": -1, "neg": -1, "-": -1}
_FEWEST, _SAMPLE = 5, 48  # distinct precursors of a file, since repeats of one ion are no further evidence
_LEAST_LEAD = 0.1  # in overlap, on average. Negative mode leads by about 0.3, and positive trails by as much.
_STANDARD_ERRORS = 2.0


def settle_polarity(store: Store, spectra: pa.Table, ion_mode: str | None) -> pa.Table:
    """Give spectra with no adduct the stated mode; without one, turn a file that is plainly not positive negative."""
    if ion_mode is not None:
        if (sign := _SIGNS.get(ion_mode.strip().lower())) is None:
            raise AtlasError(f"There is no ion mode {ion_mode!r}. Choose positive or negative.")
        return with_column(spectra, "polarity", pc.if_else(spectra["adduct"].is_null(), sign, spectra["polarity"]))
    if spectra["adduct"].null_count < _FEWEST or not set(PLAIN_IONS.values()) <= set(store.manifest.ion_types):
        return spectra
    doubtful = doubtfully_positive(spectra).to_numpy()
    usable, files = spectra["problem"].is_null().to_numpy(), spectra["source"].fill_null("The table").to_numpy()
    names, counts = np.unique(files[doubtful & usable], return_counts=True)
    for file in names[counts >= _FEWEST]:
        own = doubtful & (files == file)
        if _looks_negative(store, spectra.filter(own & usable)):
            spectra = with_column(spectra, "polarity", pc.if_else(own, -1, spectra["polarity"]))
            logging.getLogger("atlas").warning(
                "%s gives positive charges, but its fragments are those of negative mode, and were read so. "
                "--ion-mode positive overrules that.",
                file,
            )
    return spectra


def _looks_negative(store: Store, spectra: pa.Table) -> bool:
    distinct = np.unique(spectra["precursor_mz"].to_numpy().round(1), return_index=True)[1]
    if len(distinct) < _FEWEST:
        return False
    sample = spectra.take(np.random.default_rng(0).permutation(distinct)[:_SAMPLE])
    sample = with_column(sample, "molecule_id", pa.array(map(str, range(len(sample)))))
    leads = _best_overlaps(store, sample, -1) - _best_overlaps(store, sample, 1)
    return bool(leads.mean() > max(_LEAST_LEAD, _STANDARD_ERRORS * leads.std(ddof=1) / len(leads) ** 0.5))


def _best_overlaps(store: Store, sample: pa.Table, polarity: int) -> np.ndarray:
    """Each spectrum's best match among the first tier's predictions, as any common ion of this polarity."""
    sample = with_column(sample, "polarity", pa.repeat(polarity, len(sample)))
    best, options = np.zeros(len(sample)), RankOptions(tiers=[store.manifest.tiers[0].name])
    for pools in iter_pools(store, sample, partial(predicted.columns, store), options):
        rows = list(map(int, pools.molecule_ids))
        for name, values in predicted.features(store, pools).items():
            if name.endswith("_overlap"):
                best[rows] = np.fmax(best[rows], segment_max(values, pools.candidate_offsets))
    return best

"""From single spectra to the table of their most similar stored spectra."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from atlas.chem.adducts import Adduct, parse_adduct
from atlas.errors import AtlasError
from atlas.query.hits import Hits
from atlas.query.lookup import describe
from atlas.query.notes import Notes
from atlas.query.options import MOST_HITS, check_count, check_ppm, fragment_tolerance
from atlas.query.pooling import serving_ion_type
from atlas.query.spectrum_sets import PLAIN_IONS, MassRange, SpectrumSet
from atlas.query.vectors import open_search
from atlas.spectra.cleaning import clean_peaks
from atlas.spectra.peaks import Peaks
from atlas.spectra.resolution import is_low_resolution
from atlas.spectra.similarity import Weighted, weigh
from atlas.spectra.tolerance import LOW_RESOLUTION
from atlas.spectra.windows import DEFAULT_PPM
from atlas.store.reader import Store
from atlas.store.schemas import OWN_PREDICTOR

SearchMode = Literal["open", "neutral_loss", "hybrid", "identity"]

_OF_STRUCTURES = ("smiles", "name", "identifiers", "formula", "inchikey14", "mass", "tier", "structure_id")
_OF_LIBRARY = ("smiles", "name", "formula", "inchikey14", "mass", "adduct", "precursor_mz", "library", "library_id")


@dataclass(frozen=True)
class SearchOptions:
    k: int = 10
    mode: SearchMode = "open"
    against: str = "predicted"  # or `library`, or the key of another predictor
    exact: bool = False
    mass_range: MassRange | None = None
    ppm: float = DEFAULT_PPM  # of the precursor, in identity mode
    fragment_tolerance_da: float | None = None
    tiers: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.mode not in get_args(SearchMode):
            raise AtlasError(f"There is no mode {self.mode!r}. Choose from: {', '.join(get_args(SearchMode))}.")
        check_count("k", self.k, MOST_HITS)
        check_ppm(self.ppm)
        if self.mass_range and not self.mass_range[0] <= self.mass_range[1]:
            raise AtlasError(f"The mass range {self.mass_range} is empty. Give the lower mass first.")


class Searcher:
    """A search for spectra of one adduct, with everything settled beforehand: plain arrays in, plain arrays out."""

    def __init__(self, store: Store, adduct: Adduct, options: SearchOptions) -> None:
        predictor, parts = _target(store, options)
        ion_type = serving_ion_type(adduct, store.manifest.ion_types) if predictor else PLAIN_IONS[adduct.polarity]
        sets = [SpectrumSet(part, predictor, ion_type, options.mass_range) for part in parts if ion_type]
        self._searches = [open_search(store, spectra) for spectra in sets]
        self.ion_type, self._adduct, self._options = ion_type, adduct, options
        self._tolerance = fragment_tolerance(options.fragment_tolerance_da)
        self._stored_ion = parse_adduct(ion_type) if predictor and ion_type != adduct.name and sets else None

    def __call__(self, mz: ArrayLike, intensity: ArrayLike, precursor_mz: float) -> tuple[np.ndarray, np.ndarray]:
        """The ids and scores of one spectrum's hits, best first, padded with -1 and 0."""
        mz, intensity = np.asarray(mz, np.float32), np.asarray(intensity, np.float32)
        if mz.ndim != 1 or mz.shape != intensity.shape:
            raise AtlasError("Give the m/z and the intensities as two flat arrays of one length.")
        order = mz.argsort()
        peaks = Peaks(mz[order], intensity[order], np.array([0, len(mz)]))
        ids, scores = self.find(self.prepare(peaks, np.array([precursor_mz], np.float64)))
        return ids[0], scores[0]

    def prepare(self, peaks: Peaks, precursor_mz: np.ndarray) -> Weighted:
        peaks = clean_peaks(peaks, precursor_mz * abs(self._adduct.charge))
        if self._stored_ion:  # losses and windows line up when both sides count from the same ion
            precursor_mz = self._stored_ion.mz(self._adduct.neutral_mass(precursor_mz))
        return weigh(peaks, precursor_mz)

    def find(self, queries: Weighted) -> tuple[np.ndarray, np.ndarray]:
        """Matrices of ids and scores, for spectra that any searcher of this ion type has prepared."""
        options, precursor_mz = self._options, queries.precursor_mz
        mode = "open" if options.mode == "identity" else options.mode
        hits = Hits.empty(queries, options.k, mode, self._tolerance)
        for stored in self._searches:
            if options.mode == "identity":
                share = options.ppm * 1e-6
                stored.search_precursors(hits, precursor_mz * (1 - share), precursor_mz * (1 + share))
            else:
                stored.search(hits, exact=options.exact)
        return hits.ids, hits.scores


def search(store: Store, spectra: pa.Table, options: SearchOptions) -> pa.Table:
    """Up to `k` rows for each spectrum, in the order of the queries. One with no hit has a row with a `note`."""
    notes, names = Notes(), spectra["spectrum_id"].to_pylist()
    measured = Peaks.from_arrow(spectra["mzs"], spectra["intensities"])
    precursors = spectra["precursor_mz"].to_numpy()
    ids, scores = np.full((len(spectra), options.k), -1), np.zeros((len(spectra), options.k), np.float32)
    groups = defaultdict(list)  # adducts that one stored ion serves share the reading of its spectra
    for adduct, rows in _by_adduct(spectra, names, notes).items():
        searcher = Searcher(store, adduct, options)
        peaks = measured if len(rows) == len(spectra) else measured.take(np.array(rows))
        groups[searcher.ion_type].append((searcher, rows, searcher.prepare(peaks, precursors[rows])))
    for group in groups.values():
        searchers, row_lists, queries = zip(*group, strict=True)
        places = np.concatenate(row_lists)
        ids[places], scores[places] = searchers[0].find(Weighted.concatenate(queries))

    if options.fragment_tolerance_da is None:
        coarse = [names[row] for row in np.flatnonzero(is_low_resolution(measured))]
        notes.add(coarse, f"the fragments look low-resolution: set --fragment-tolerance {LOW_RESOLUTION.da}")
    window = f" within {options.ppm:g} ppm of its precursor (see --ppm)" * (options.mode == "identity")
    unmatched = [names[row] for row in np.flatnonzero(ids[:, 0] < 0) if not spectra["problem"][row].is_valid]
    notes.add(unmatched, f"no stored spectrum{window} shares a fragment with it")
    notes.log("spectra")
    return _hit_table(store, spectra, ids, scores, notes.column(names), measured=options.against == "library")


def _target(store: Store, options: SearchOptions) -> tuple[str | None, list[str]]:
    """The predictor, or None for measured spectra, and the tiers or libraries to search."""
    manifest = store.manifest
    if options.against == "library":
        if not manifest.libraries:
            raise AtlasError(f"{store.root} has no measured spectra. Add some with `atlas add --library`.")
        return None, [library.name for library in manifest.libraries]
    if not manifest.predictors:
        raise AtlasError(f"{store.root} has no predicted spectra. Search its measured ones with --against library.")
    predictor = options.against
    if predictor == "predicted":
        predictor = OWN_PREDICTOR if OWN_PREDICTOR in manifest.predictors else manifest.predictors[0]
    if predictor not in manifest.predictors:
        choices = ", ".join(["predicted", "library", *manifest.predictors])
        raise AtlasError(f"There is nothing called {predictor!r} to search. Choose from: {choices}.")
    store.structures.shards(options.tiers)  # refuses an unknown name
    wanted = [tier for tier in manifest.tiers if not options.tiers or tier.name in options.tiers]
    return predictor, [tier.name for tier in wanted if predictor in tier.predictors]


def _by_adduct(spectra: pa.Table, names: list[str], notes: Notes) -> dict[Adduct, list[int]]:
    """The rows of the usable spectra. One with no adduct is taken for the plain ion of its polarity."""
    groups = defaultdict(list)
    fields = (spectra[name].to_pylist() for name in ("adduct", "polarity", "problem"))
    for row, (adduct, polarity, problem) in enumerate(zip(*fields, strict=True)):
        if problem:
            notes.add([names[row]], f"it was left out: {problem}")
            continue
        if not polarity:
            notes.add([names[row]], "it states neither adduct nor ion mode, and was taken for [M+H]+")
        groups[adduct or PLAIN_IONS[polarity or 1]].append(row)
    return {parse_adduct(name): rows for name, rows in groups.items()}


def _hit_table(
    store: Store, spectra: pa.Table, ids: np.ndarray, scores: np.ndarray, notes: pa.Array, *, measured: bool
) -> pa.Table:
    shown = ids >= 0
    shown[:, 0] = True
    table, columns = (store.library, _OF_LIBRARY) if measured else (store.structures, _OF_STRUCTURES)
    described = describe(table, ids[shown], columns)
    queries, places = np.nonzero(shown)
    missing = ids[shown] < 0
    rows = pa.array(queries)
    return pa.table(
        {
            "spectrum_id": spectra["spectrum_id"].take(rows),
            "rank": pa.array(places.astype(np.int32) + 1, mask=missing),
            "smiles": described["smiles"],
            "score": pa.array(scores[shown], mask=missing),
            **dict(zip(columns[1:], described.columns[1:], strict=True)),
            "molecule_id": spectra["molecule_id"].take(rows),
            "note": notes.take(rows),
        }
    )

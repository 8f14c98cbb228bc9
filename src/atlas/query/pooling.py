"""Gathering each molecule's candidates, a bounded batch at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from atlas.chem.adducts import Adduct, parse_adduct
from atlas.query.candidates import CandidateLists
from atlas.query.formulas import has_formula, molecule_formulas
from atlas.query.options import RankOptions
from atlas.query.pools import Cohort, Ions, Pools
from atlas.spectra.peaks import Peaks, gather_ranges, offsets_from_counts, owners
from atlas.spectra.tolerance import HIGH_RESOLUTION, LOW_RESOLUTION
from atlas.spectra.windows import Windows, find_windows
from atlas.store.reader import Store
from atlas.store.shards import numbers

BATCH_PAIRS = 60_000  # about 0.3 GB. One molecule's window is never split, however many it holds.
BATCH_MOLECULES = 2_000
DESCRIBING = (
    *("structure_id", "tier", "identifiers", "name", "smiles", "inchikey14", "formula"),
    *("mass", "search_mass", "charge", "seen"),
)


def iter_pools(
    store: Store,
    spectra: pa.Table,
    columns: Callable[[Collection[str]], Sequence[str]],
    options: RankOptions,
    *,
    lists: CandidateLists | None = None,
    windows: Windows | None = None,
) -> Iterator[Pools]:
    """Every molecule that has a usable spectrum, once, lightest first so that batches read different row groups.

    `columns` says what to read besides `DESCRIBING` and the source columns, given the ion types of a batch.
    Candidates come from the mass windows, or from `lists`. Pass `windows` if they are already at hand.
    """
    windows = windows or find_windows(spectra, options.ppm)
    formulas = molecule_formulas(spectra, windows) if options.hold_formula else None
    if lists is None:
        masses = store.structures.read_windows(windows.lows, windows.highs, [], options.tiers)
        starts, stops = _bounds(masses, windows.lows, windows.highs)
        sizes = np.bincount(windows.molecule, stops - starts, len(windows.molecule_ids))
    else:
        sizes = lists.sizes(windows.molecule_ids)

    for cohort, first, molecules in _batches(store, spectra, windows, sizes, options):
        chosen, offsets = _windows_of(windows, molecules)
        molecule_ids = cohort.molecule_ids[first : first + len(molecules)]
        ions, ion_windows = _ions(spectra, windows, molecules, store.manifest.ion_types)
        wanted = [*DESCRIBING, *store.manifest.source_columns, *columns(sorted(set(ions.ion_type.tolist()) - {""}))]
        if lists is None:
            lows, highs = windows.lows[chosen], windows.highs[chosen]
            structures = store.structures.read_windows(lows, highs, wanted, options.tiers)
            rows, row_offsets = gather_ranges(*_bounds(structures, lows, highs))
            pair_windows = owners(row_offsets)
        else:
            structures, pair_molecules, rows = lists.read(store, molecule_ids, wanted)
            masses = numbers(structures["search_mass"])[rows]
            rows, pair_windows = _nearest_windows(windows.mass[chosen], offsets, pair_molecules, masses, rows)
        if formulas is not None:
            kept = has_formula(structures, rows, formulas[windows.molecule[chosen]], pair_windows)
            rows, pair_windows = rows[kept], pair_windows[kept]

        pair_offsets = offsets_from_counts(np.bincount(pair_windows, minlength=len(chosen)))
        match_pairs, match_offsets = gather_ranges(pair_offsets[ion_windows], pair_offsets[ion_windows + 1])
        measured = np.where(windows.rounding[chosen] > 0, np.nan, windows.mass[chosen])[pair_windows]
        yield Pools(
            molecule_ids=molecule_ids,
            ions=ions,
            structures=structures,
            candidate_offsets=pair_offsets[offsets],
            candidate_rows=rows,
            mass_error_ppm=((measured / numbers(structures["search_mass"])[rows] - 1) * 1e6).astype(np.float32),
            match_offsets=match_offsets,
            match_pairs=match_pairs,
            from_windows=lists is None,
            cohort=cohort,
            first=first,
        )


def serving_ion_type(adduct: Adduct, stored: Sequence[str]) -> str:
    """The stored ion to compare an adduct's spectra with; empty if the atlas has none of its polarity."""
    alike = [ion_type for ion_type in stored if parse_adduct(ion_type).polarity == adduct.polarity]
    return next((ion_type for ion_type in (adduct.name, adduct.ion_type, *alike) if ion_type in stored), "")


def _bounds(structures: pa.Table, lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    masses = numbers(structures["search_mass"])
    return np.searchsorted(masses, lows), np.searchsorted(masses, highs, "right")


def _batches(
    store: Store, spectra: pa.Table, windows: Windows, sizes: np.ndarray, options: RankOptions
) -> Iterator[tuple[Cohort, int, np.ndarray]]:
    """Low-resolution molecules are a cohort of their own, since they need another tolerance."""
    molecules, firsts = np.unique(windows.molecule, return_index=True)
    molecules = molecules[np.argsort(windows.mass[firsts], kind="stable")]
    for coarse in (False, True):
        alike = molecules[windows.low_resolution[molecules] == coarse]
        widened = coarse and options.tolerance == HIGH_RESOLUTION
        cohort = Cohort(
            windows.molecule_ids.take(alike).to_pylist(),
            lambda alike=alike: _ions(spectra, windows, alike, store.manifest.ion_types)[0],  # type: ignore[misc]
            replace(options, tolerance=LOW_RESOLUTION) if widened else options,
        )
        costs = np.maximum(sizes[alike], BATCH_PAIRS / BATCH_MOLECULES)
        starts = np.flatnonzero(np.diff(np.cumsum(costs) // BATCH_PAIRS, prepend=-1))
        for start, stop in pairwise([*starts, len(alike)]):
            yield cohort, start, alike[start:stop]


def _windows_of(windows: Windows, molecules: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return gather_ranges(*(np.searchsorted(windows.molecule, molecules, side) for side in ("left", "right")))


def _ions(spectra: pa.Table, windows: Windows, molecules: np.ndarray, stored: Sequence[str]) -> tuple[Ions, np.ndarray]:
    """The ions of these molecules, and each one's position among their windows."""
    chosen, window_offsets = _windows_of(windows, molecules)
    window_molecules = owners(window_offsets)
    ions, offsets = gather_ranges(windows.ion_offsets[chosen], windows.ion_offsets[chosen + 1])
    places, measured_offsets = gather_ranges(windows.spectrum_offsets[ions], windows.spectrum_offsets[ions + 1])
    measured = spectra.select(["mzs", "intensities", "precursor_mz"]).take(windows.spectrum_rows[places])
    precursors = np.bincount(owners(measured_offsets), numbers(measured["precursor_mz"])) / np.diff(measured_offsets)
    adducts, codes, ion_windows = windows.adducts, windows.ion_adduct[ions], owners(offsets)
    return Ions(
        molecule=window_molecules[ion_windows],
        precursor_mz=precursors,
        neutral_mass=windows.mass[chosen][ion_windows],
        adduct=np.array([adduct.name for adduct in adducts])[codes],
        ion_type=np.array([serving_ion_type(adduct, stored) for adduct in adducts])[codes],
        polarity=np.array([adduct.polarity for adduct in adducts], np.int8)[codes],
        charge=np.array([abs(adduct.charge) for adduct in adducts], np.int8)[codes],
        guessed=windows.ion_guessed[ions],
        measured=Peaks.from_arrow(measured["mzs"], measured["intensities"]),
        measured_offsets=measured_offsets,
    ), ion_windows


def _nearest_windows(
    centres: np.ndarray, window_offsets: np.ndarray, molecules: np.ndarray, masses: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Listed candidates may have any mass. Each goes to the nearest window of its molecule, in window order."""
    options, offsets = gather_ranges(window_offsets[molecules], window_offsets[molecules + 1])
    pairs = owners(offsets)
    nearest = options[np.lexsort((np.abs(centres[options] - masses[pairs]), pairs))[offsets[:-1]]]
    order = np.argsort(nearest, kind="stable")
    return rows[order], nearest[order]

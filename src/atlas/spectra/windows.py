"""From precursors and adducts to the mass windows in which each molecule's candidates lie."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.chem.adducts import Adduct, common_adducts, parse_adduct
from atlas.spectra.peaks import Peaks, gather_ranges, offsets_from_counts, owners
from atlas.spectra.resolution import is_low_resolution, rounding_errors
from atlas.spectra.tolerance import LOW_RESOLUTION

DEFAULT_PPM = 10.0
_NARROWEST_AT_DA = 200.0  # instruments are no more exact, in daltons, below this mass


class Windows(NamedTuple):
    """Molecules have windows, a window has ions (one for each adduct), and an ion has spectra. All are in order."""

    molecule_ids: pa.Array  # every molecule of the table, in its order, even one with no usable spectrum
    spectrum_molecules: np.ndarray  # for each row of the table
    low_resolution: np.ndarray  # for each molecule, whether most of its spectra are
    molecule: np.ndarray  # for each window
    mass: np.ndarray  # its centre, a search mass
    half_width: np.ndarray
    rounding: np.ndarray  # the part of the half width that is owed to rounded or low-resolution precursors
    ion_offsets: np.ndarray
    adducts: list[Adduct]
    ion_adduct: np.ndarray  # for each ion, a position in `adducts`
    ion_guessed: np.ndarray  # whether none of its spectra stated the adduct
    spectrum_offsets: np.ndarray
    spectrum_rows: np.ndarray  # rows of the table

    @property
    def molecule_offsets(self) -> np.ndarray:
        return np.searchsorted(self.molecule, np.arange(len(self.molecule_ids) + 1))

    @property
    def lows(self) -> np.ndarray:
        return self.mass - self.half_width

    @property
    def highs(self) -> np.ndarray:
        return self.mass + self.half_width


def find_windows(spectra: pa.Table, ppm: float | None = None) -> Windows:
    """The spectra of a molecule that agree on its mass share a window, centred on their median.

    Spectra that disagree get a window of their own, so one mislabelled adduct does not lose the answer. A spectrum
    with no adduct is read as each common one; where others state theirs, it can only join their windows. A
    molecule's windows never overlap. They widen for rounded precursors and, unless `ppm` is given, for spectra of
    low resolution.
    """
    encoded = spectra["molecule_id"].combine_chunks().dictionary_encode()
    spectrum_molecules = encoded.indices.to_numpy().astype(np.int64)
    rows, codes, guessed, adducts = _readings(spectra)
    precursors = spectra["precursor_mz"].to_numpy()
    charge, multimer, shift = np.array([(abs(a.charge), a.multimer, a.shift) for a in adducts]).reshape(-1, 3)[codes].T
    masses = (precursors[rows] * charge - shift) / multimer
    molecules = spectrum_molecules[rows]
    coarse = is_low_resolution(Peaks.from_arrow(spectra["mzs"], spectra["intensities"]))
    low_resolution = 2 * np.bincount(spectrum_molecules, coarse) > np.bincount(spectrum_molecules)
    rounding = rounding_errors(precursors)[rows]
    if ppm is None:
        ppm = DEFAULT_PPM
        rounding[low_resolution[molecules]] = LOW_RESOLUTION.da
    rounding *= charge / multimer

    order = np.lexsort((masses, molecules))
    reach = (_half_width(masses, ppm) + rounding)[order]
    starts_window = np.ones(len(order), bool)
    starts_window[1:] = (np.diff(molecules[order]) != 0) | (np.diff(masses[order]) > reach[1:] + reach[:-1])
    windows = np.empty_like(order)
    windows[order] = np.cumsum(starts_window) - 1
    window_is_stated = np.bincount(windows, ~guessed) > 0
    molecule_is_stated = np.bincount(molecules, ~guessed) > 0
    kept = np.flatnonzero(window_is_stated[windows] | ~molecule_is_stated[molecules])

    # Only a window's most exact precursors place it, and they come first in this order.
    order = kept[np.lexsort((masses[kept], rounding[kept], windows[kept]))]
    offsets = _run_offsets(windows[order])
    firsts, members = offsets[:-1], owners(offsets)
    exact_counts = np.bincount(members[rounding[order] == rounding[order[firsts]][members]])
    centres = (masses[order[firsts + (exact_counts - 1) // 2]] + masses[order[firsts + exact_counts // 2]]) / 2
    placing = order[firsts]

    order = kept[np.lexsort((rows[kept], codes[kept], windows[kept]))]
    spectrum_offsets = _run_offsets(windows[order] * len(adducts) + codes[order])
    ion_firsts = order[spectrum_offsets[:-1]]
    return Windows(
        molecule_ids=encoded.dictionary,
        spectrum_molecules=spectrum_molecules,
        low_resolution=low_resolution,
        molecule=molecules[placing],
        mass=centres,
        half_width=_half_width(centres, ppm) + rounding[placing],
        rounding=rounding[placing],
        ion_offsets=_run_offsets(windows[ion_firsts]),
        adducts=adducts,
        ion_adduct=codes[ion_firsts],
        ion_guessed=np.bincount(owners(spectrum_offsets), ~guessed[order]) == 0,
        spectrum_offsets=spectrum_offsets,
        spectrum_rows=rows[order],
    )


def _half_width(masses: np.ndarray, ppm: float) -> np.ndarray:
    return np.maximum(masses, _NARROWEST_AT_DA) * ppm * 1e-6


def _readings(spectra: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Adduct]]:
    """Each usable spectrum with each adduct that it may be: its row, the adduct's code, and whether that is a guess."""
    usable = np.flatnonzero(pc.is_null(spectra["problem"]).to_numpy())
    labels = spectra["adduct"].combine_chunks().take(usable).dictionary_encode()
    choices = [common_adducts(polarity) for polarity in (-1, None, 1)]
    choices += [parse_adduct(name).readings for name in labels.dictionary.to_pylist()]
    stated = labels.indices.fill_null(-1).to_numpy()
    choice = np.where(stated < 0, spectra["polarity"].fill_null(0).to_numpy()[usable] + 1, stated + 3)

    adducts = list(dict.fromkeys(adduct for listed in choices for adduct in listed))
    codes = np.array([adducts.index(adduct) for listed in choices for adduct in listed])
    bounds = offsets_from_counts(np.array([len(listed) for listed in choices]))
    positions, offsets = gather_ranges(bounds[choice], bounds[choice + 1])
    spectrum = owners(offsets)
    return usable[spectrum], codes[positions], stated[spectrum] < 0, adducts


def _run_offsets(values: np.ndarray) -> np.ndarray:
    """The offsets of the runs of equal values, which are not negative."""
    return np.append(np.flatnonzero(np.diff(values, prepend=-1)), len(values))

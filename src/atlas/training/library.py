"""Labelled spectra, checked, cleaned and cached for training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from atlas.chem.adducts import DEFAULT_ION_TYPES, fitting_adduct, parse_adduct
from atlas.errors import AtlasError
from atlas.formats.spectra import iter_spectra
from atlas.models.conditions import CONDITION_FEATURES, describe_conditions
from atlas.models.inputs import featurise
from atlas.models.ions import Vocabulary
from atlas.models.network import SERIES
from atlas.spectra.cleaning import PRECURSOR_MARGIN_DA, clean_peaks
from atlas.spectra.peaks import Peaks, gather_ranges, offsets_from_counts, owners
from atlas.structures.graphs import Graphs
from atlas.structures.standardise import RejectedStructure, standardise
from atlas.training.cache import Arrays, cached, pack_text, signature, unpack_text
from atlas.training.matching import match_peaks

_TOP_PEAKS = 64
_PRECURSOR_TOLERANCE_DA = 0.06  # wider than a build's, since the peaks are checked against the label too
_LEAST_EXPLAINED = 0.1  # of square-root intensity
_PLAIN_ARRAYS = ("masses", "molecules", "ion_types", "precursor_mz", "conditions", "survivors")
_describe = lru_cache(maxsize=65536)(describe_conditions)


@dataclass(frozen=True)
class Library:
    """A view is the run of spectra that one molecule has for one ion type."""

    # per molecule
    smiles: np.ndarray
    keys: np.ndarray
    formulas: np.ndarray
    masses: np.ndarray  # search masses
    graphs: Graphs
    # per spectrum, ordered by molecule and ion type
    molecules: np.ndarray
    ion_types: np.ndarray  # places in DEFAULT_ION_TYPES
    adducts: np.ndarray
    sources: np.ndarray
    precursor_mz: np.ndarray
    conditions: np.ndarray
    peaks: Peaks  # fragments only, linear, base peak 1
    survivors: np.ndarray  # the precursor's intensity on that scale
    # the rest
    dropped: pa.Table  # file, row, reason

    @cached_property
    def view_offsets(self) -> np.ndarray:
        views = self.molecules * len(DEFAULT_ION_TYPES) + self.ion_types
        return np.append(np.flatnonzero(np.diff(views, prepend=-1)), len(views))

    @cached_property
    def view_molecules(self) -> np.ndarray:
        return self.molecules[self.view_offsets[:-1]]

    @cached_property
    def view_ion_types(self) -> np.ndarray:
        return self.ion_types[self.view_offsets[:-1]]


def load_library(files: Sequence[Path], cache: Path) -> Library:
    arrays = cached(cache / f"library-{signature(files)}.safetensors", lambda: _prepare(files))
    text = {name: unpack_text(arrays[name]) for name in ("smiles", "keys", "formulas", "labels")}
    labels = text.pop("labels")
    dropped_file, dropped_row, reason = arrays["dropped"].T
    return Library(
        **text,
        graphs=Graphs(*(arrays[name] for name in Graphs._fields)),
        peaks=Peaks(*(arrays[name] for name in Peaks._fields)),
        adducts=labels[arrays["adducts"]],
        sources=labels[arrays["sources"]],
        dropped=pa.table({"file": labels[dropped_file], "row": dropped_row, "reason": labels[reason]}),
        **{name: arrays[name] for name in _PLAIN_ARRAYS},
    )


class _Labels:
    """Numbers the structures and the repeated texts of a stream of spectra."""

    def __init__(self) -> None:
        self.texts: dict[str, int] = {}
        self.structures: list[tuple[str, str, str, float]] = []  # SMILES, key, formula, search mass
        self._by_smiles: dict[str, int | str] = {}
        self._by_key: dict[str, int] = {}

    def text(self, text: str) -> int:
        return self.texts.setdefault(text, len(self.texts))

    def molecule(self, smiles: str) -> int | str:
        """Its number, or why it has none."""
        if smiles not in self._by_smiles:
            try:
                found = standardise(smiles)
            except RejectedStructure as error:
                self._by_smiles[smiles] = f"unusable structure: {error}"
            else:
                self._by_smiles[smiles] = self._by_key.setdefault(found.inchikey14, len(self.structures))
                if len(self._by_key) > len(self.structures):
                    self.structures.append((found.smiles, found.inchikey14, found.formula, found.search_mass))
        return self._by_smiles[smiles]


def _prepare(files: Sequence[Path]) -> Arrays:
    labels = _Labels()
    parts = [part for file in files for part in _read(file, labels)]
    spectra = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])} if parts else {}
    if not labels.structures:
        raise AtlasError(f"{files[0]} has no spectrum with a usable SMILES: training needs labelled spectra")
    peaks = Peaks(spectra.pop("mz"), spectra.pop("intensity"), offsets_from_counts(spectra.pop("counts")))
    smiles, keys, formulas, masses = zip(*labels.structures, strict=True)
    graphs = Graphs.from_smiles(smiles)

    reasons = spectra.pop("reasons")
    order = np.lexsort((spectra["ion_types"], spectra["molecules"]))
    order = order[reasons[order] < 0]
    unexplained = _explained_shares(graphs, peaks, order, spectra["molecules"], spectra["ion_types"]) < _LEAST_EXPLAINED
    reasons[order[unexplained]] = labels.text("no fragment of the structure explains the peaks")
    order = order[~unexplained]
    dropped = np.column_stack([spectra.pop("files"), spectra.pop("rows"), reasons])[reasons >= 0]
    texts = {"smiles": smiles, "keys": keys, "formulas": formulas, "labels": tuple(labels.texts)}
    return {
        **{name: pack_text(lines) for name, lines in texts.items()},
        **{name: column[order] for name, column in spectra.items()},
        **graphs._asdict(),
        **peaks.take(order)._asdict(),
        "masses": np.array(masses),
        "dropped": dropped,
    }


def _read(file: Path, labels: _Labels) -> Iterator[Arrays]:
    for batch in iter_spectra(file, batch_rows=4096):
        size = batch.num_rows
        part = {name: np.full(size, -1, np.int32) for name in ("molecules", "ion_types", "adducts", "reasons")}
        part["conditions"] = np.zeros((size, CONDITION_FEATURES), np.float16)
        precursor_mz, ceilings = np.zeros((2, size))
        columns = ("problem", "smiles", "adduct", "polarity", "precursor_mz", "collision_energies_ev", "instrument")
        for row, record in enumerate(zip(*(batch[name].to_pylist() for name in columns), strict=True)):
            problem, smiles, stated, polarity, measured_mz, energies, instrument = record
            molecule = problem or (labels.molecule(smiles) if smiles else "no SMILES")
            if isinstance(molecule, str):
                part["reasons"][row] = labels.text(molecule)
                continue
            mass = labels.structures[molecule][-1]
            if not (adduct := fitting_adduct(stated, polarity, mass, measured_mz, _PRECURSOR_TOLERANCE_DA)):
                part["reasons"][row] = labels.text("the precursor contradicts the structure and adduct")
                continue
            part["molecules"][row], part["adducts"][row] = molecule, labels.text(adduct.name)
            part["ion_types"][row] = DEFAULT_ION_TYPES.index(adduct.ion_type)
            part["conditions"][row] = _describe(adduct, tuple(energies or ()), instrument)
            # A dimer or an ammonium adduct tells no more by its bare ion than [M+H]+ does by its precursor.
            ceilings[row] = min(parse_adduct(adduct.ion_type).mz(mass), measured_mz * abs(adduct.charge))
            precursor_mz[row] = measured_mz

        raw = Peaks.from_arrow(batch["mzs"], batch["intensities"])
        peaks = clean_peaks(raw, ceilings, top=_TOP_PEAKS)
        spectrum, strongest = owners(raw.offsets), np.zeros((2, size), np.float32)
        above = raw.mz - ceilings[spectrum]
        np.maximum.at(strongest[0], spectrum, raw.intensity * (above < -PRECURSOR_MARGIN_DA))
        np.maximum.at(strongest[1], spectrum, raw.intensity * (np.abs(above) < _PRECURSOR_TOLERANCE_DA))
        counts = np.diff(peaks.offsets)
        part["reasons"][(counts == 0) & (part["reasons"] < 0)] = labels.text("no fragment peaks")
        yield part | {
            "files": np.full(size, labels.text(file.name)),
            "rows": batch["row"].to_numpy().copy(),
            "sources": np.array([labels.text(name or "") for name in batch["source"].to_pylist()], np.int32),
            "precursor_mz": precursor_mz,
            "survivors": strongest[1] / np.maximum(strongest[0], 1e-30),
            "mz": peaks.mz.copy(),  # frees the uncleaned peaks behind the slice
            "intensity": peaks.intensity.copy(),
            "counts": counts,
        }


def _explained_shares(
    graphs: Graphs, peaks: Peaks, order: np.ndarray, molecules: np.ndarray, ion_types: np.ndarray
) -> np.ndarray:
    """For the spectra in `order`, the share of square-root intensity that the labelled structure's fragments match."""
    no_words = Vocabulary.empty()
    shares = np.zeros(len(order))
    present, starts = np.unique(molecules[order], return_index=True)
    for molecule, places in zip(present, np.split(np.arange(len(order)), starts[1:]), strict=False):
        masses = featurise(*graphs.molecule(molecule), no_words).masses
        for kind in np.unique(ion_types[order[places]]):
            chosen = places[ion_types[order[places]] == kind]
            positions, offsets = gather_ranges(peaks.offsets[order[chosen]], peaks.offsets[order[chosen] + 1])
            matched, _, _, closeness = match_peaks(
                peaks.mz[positions], masses, np.array(SERIES[DEFAULT_ION_TYPES[kind]])
            )
            best, weights = np.zeros(len(positions), np.float32), np.sqrt(peaks.intensity[positions])
            np.maximum.at(best, matched, closeness)
            shares[chosen] = np.add.reduceat(best * weights, offsets[:-1]) / np.add.reduceat(weights, offsets[:-1])
    return shares

"""Why each molecule's best candidates rank as they do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.errors import AtlasError
from atlas.formats.spectra import read_spectra
from atlas.models.evidence import CHANNELS
from atlas.query.atlas import Atlas
from atlas.query.candidates import CandidateLists
from atlas.query.channels import predicted
from atlas.query.options import RankOptions, check_count, fragment_tolerance
from atlas.query.polarity import settle_polarity
from atlas.query.pooling import iter_pools
from atlas.query.pools import Pools
from atlas.report.annotation import annotate_ions
from atlas.report.comparison import Comparison, Measured, Separation, compare_peaks, rounded, separating_peaks
from atlas.report.depiction import Depiction, depict
from atlas.report.notation import Link, raised_charge, source_links, subscripted
from atlas.spectra.cleaning import PRECURSOR_MARGIN_DA
from atlas.spectra.peaks import Peaks
from atlas.spectra.tolerance import Tolerance
from atlas.store.schemas import OWN_PREDICTOR, spectrum_columns

DEFAULT_TOP = 5
MOST_CANDIDATES = 50_000  # in one report: about 250 MB, which a browser still opens

_NO_PEAKS = Peaks(np.empty(0), np.empty(0), np.zeros(2, np.int64))


@dataclass
class Candidate:
    rank: int
    name: str  # failing that, its first identifier or its formula
    smiles: str
    formula: str
    probability: float | None
    mass_error_ppm: float | None
    seen: bool
    links: list[Link]
    contributions: dict[str, float]  # by channel, in log-odds above the mean of the molecule's candidates
    depiction: Depiction = field(repr=False)
    comparisons: list[Comparison] = field(default_factory=list, repr=False)
    separating: list[Separation] = field(default_factory=list, repr=False)  # from rank 1


@dataclass
class Explanation:
    molecule_id: str
    confidence: float | None
    pool_size: int
    note: str | None
    candidates: list[Candidate]
    measured: list[Measured] = field(default_factory=list, repr=False)


class _Match(NamedTuple):
    """A candidate's stored peaks for one of its molecule's adducts."""

    explanation: Explanation
    candidate: Candidate
    measured: int
    ion_type: str
    predictor: str
    mz: np.ndarray
    height: np.ndarray
    tolerance: Tolerance


def explain(
    atlas: Atlas, queries: Any, *, molecules: Sequence[str] = (), top: int = DEFAULT_TOP, **rank_options: Any
) -> dict[str, Explanation]:
    """Rank as `Atlas.rank` does with these options, and explain the `top` candidates of all or the named molecules."""
    spectra = settle_polarity(atlas.store, read_spectra(queries), rank_options.get("ion_mode"))
    spectra = _chosen_spectra(spectra, molecules)
    ranked = atlas.rank(spectra, **rank_options)
    best = ranked.filter(pc.less_equal(ranked["rank"], check_count("top", top)))
    if len(best) > MOST_CANDIDATES:
        raise AtlasError(
            f"The report would draw {len(best):,} candidates, and the limit is {MOST_CANDIDATES:,}. "
            "Lower --top, or choose molecules with --molecule."
        )
    explanations = _describe(ranked, best)

    store, manifest = atlas.store, atlas.store.manifest
    options = RankOptions(rank_options.get("ppm"), fragment_tolerance(rank_options.get("fragment_tolerance_da")))
    lists = CandidateLists(best)
    batches = iter_pools(store, spectra, lambda ion_types: predicted.columns(store, ion_types), options, lists=lists)
    matches = [match for pools in batches for match in _read_peaks(pools, lists, explanations, manifest.predictors)]

    ions = list(dict.fromkeys((match.candidate.smiles, match.ion_type) for match in matches if match.ion_type))
    known = annotate_ions(store, ions)
    for match in matches:
        measured = match.explanation.measured[match.measured]
        fragments = known.get((match.candidate.smiles, match.ion_type), [])
        compared = compare_peaks(measured, match.mz, match.height, fragments, match.tolerance)
        match.candidate.comparisons.append(Comparison(match.measured, match.ion_type, match.predictor, *compared))
    for explanation in explanations.values():
        for candidate in explanation.candidates[1:]:
            first = explanation.candidates[0]
            candidate.separating = separating_peaks(explanation.measured, first.comparisons, candidate.comparisons)
    return explanations


def _chosen_spectra(spectra: pa.Table, molecules: Sequence[str]) -> pa.Table:
    ids = spectra["molecule_id"]
    if unknown := set(molecules) - set(ids.to_pylist()):
        examples = ", ".join(map(repr, ids.unique()[:3].to_pylist()))
        raise AtlasError(f"No query is of the molecule {min(unknown)!r}. Their ids are like {examples}.")
    return spectra.filter(pc.is_in(ids, pa.array(molecules))) if molecules else spectra


def _describe(ranked: pa.Table, best: pa.Table) -> dict[str, Explanation]:
    parts = {channel: name for channel in CHANNELS if (name := f"{channel}_contribution") in ranked.column_names}
    summaries = [("rank", "count"), ("confidence", "max"), ("note", "first"), *((n, "mean") for n in parts.values())]
    pools = {row["molecule_id"]: row for row in ranked.group_by("molecule_id", False).aggregate(summaries).to_pylist()}
    rows_of = defaultdict(list)
    for row in best.to_pylist():
        rows_of[row["molecule_id"]].append(row)

    def candidate(row: dict[str, Any], pool: dict[str, Any]) -> Candidate:
        links = source_links(row["identifiers"] or [], row["tier"] or "", row["inchikey14"])
        formula = subscripted(row["formula"]) + raised_charge(row["charge"])
        return Candidate(
            **{name: row[name] for name in ("rank", "smiles", "probability", "mass_error_ppm", "seen")},
            name=row["name"] or (links[0].text if row["identifiers"] else formula),
            formula=formula,
            links=links,
            contributions={channel: round(row[name] - pool[f"{name}_mean"], 2) for channel, name in parts.items()},
            depiction=depict(row["smiles"]),
        )

    explanations = {}
    for name in ranked["molecule_id"].unique().to_pylist():
        pool = pools[name]
        candidates = [candidate(row, pool) for row in rows_of[name]]
        # A ranked row has the molecule's own note; the others may be about a listed SMILES.
        note = rows_of[name][0]["note"] if candidates else pool["note_first"]
        explanations[name] = Explanation(name, pool["confidence_max"], pool["rank_count"], note, candidates)
    return explanations


def _read_peaks(
    pools: Pools, lists: CandidateLists, explanations: dict[str, Explanation], predictors: list[str]
) -> Iterator[_Match]:
    """Add the measured spectra to their explanations, and give what each is to be compared with."""
    ions, predictors = pools.ions, sorted(predictors, key=lambda key: key != OWN_PREDICTOR)
    spellings = lists.spellings(pools.pair_molecules, pools.candidate_rows).to_pylist()
    stored = {
        (key, ion_type): Peaks.from_arrow(*(pools.structures[name] for name in spectrum_columns(key, ion_type)))
        for key in predictors
        for ion_type in set(ions.ion_type.tolist()) - {""}
    }
    for ion, ion_type in enumerate(ions.ion_type.tolist()):
        explanation = explanations[pools.molecule_ids[ions.molecule[ion]]]
        pairs = pools.match_pairs[pools.match_offsets[ion] : pools.match_offsets[ion + 1]]
        if not len(pairs) and ions.guessed[ion] and (explanation.candidates or explanation.measured):
            continue  # an adduct that was only tried
        peaks, precursor = ions.peaks.take(np.array([ion])), float(ions.precursor_mz[ion])
        count = int(ions.measured_offsets[ion + 1] - ions.measured_offsets[ion])
        heights = rounded(np.sqrt(peaks.intensity), 2)
        explanation.measured.append(Measured(str(ions.adduct[ion]), precursor, count, rounded(peaks.mz, 4), heights))

        for pair in pairs:
            row = pools.candidate_rows[pair : pair + 1]
            spectra = ((key, stored[key, ion_type].take(row)) for key in predictors if ion_type)
            key, (mz, height, _) = next((found for found in spectra if len(found[1].mz)), ("", _NO_PEAKS))
            shown = mz <= precursor * ions.charge[ion] - PRECURSOR_MARGIN_DA
            mz, height = mz[shown], height[shown] / height[shown].max(initial=1e-9)
            for candidate in (each for each in explanation.candidates if each.smiles in spellings[pair]):
                place = len(explanation.measured) - 1
                yield _Match(explanation, candidate, place, ion_type, key, mz, height, pools.options.tolerance)

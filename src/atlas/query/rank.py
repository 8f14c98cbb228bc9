"""From spectra to the ranked table."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from atlas.formats.spectra import read_spectra
from atlas.query.candidates import CandidateLists
from atlas.query.fusion import candidate_columns, choose_channels, fuse
from atlas.query.notes import Notes, no_candidate, note_queries
from atlas.query.options import RankOptions
from atlas.query.pooling import iter_pools
from atlas.query.pools import Pools
from atlas.spectra.windows import Windows, find_windows
from atlas.store.reader import Store
from atlas.store.shards import numbers

_LEADING = pa.schema(
    [
        ("molecule_id", pa.string()),
        ("rank", pa.int32()),
        ("smiles", pa.string()),
        *((name, pa.float32()) for name in ("score", "probability", "confidence")),
    ]
)
_WEIGHTLESS = {"precursor_mz": [11.0001], "adduct": ["[M+H]+"], "mzs": [[5.0]], "intensities": [[1.0]]}
_CALIBRATED = ("probability", "confidence")
_DESCRIBING = ("name", "identifiers", "formula", "inchikey14", "mass", "charge", "tier", "structure_id", "seen")


def rank(
    store: Store,
    spectra: pa.Table,
    options: RankOptions,
    *,
    channels: Sequence[str] | None = None,
    candidates: pa.Table | None = None,
    top: int | None = None,
) -> pa.Table:
    """A row for each molecule and candidate, in the order of the queries, then of rank.

    A molecule with no candidate, and a listed SMILES that cannot be used, has a row with no rank and a `note`.
    """
    chosen = choose_channels(store, channels)
    windows = find_windows(spectra, options.ppm)
    notes = note_queries(spectra, windows, options)
    lists = None if candidates is None else CandidateLists(candidates)
    coarse = set(windows.molecule_ids.filter(windows.low_resolution).to_pylist())

    pieces = [_LEADING.empty_table()]
    columns = partial(candidate_columns, store, chosen)
    for pools in iter_pools(store, spectra, columns, options, lists=lists, windows=windows):
        _note_pools(notes, pools)
        features = fuse(store, pools, chosen)
        if pools.molecule_ids[0] in coarse:  # the fusion was calibrated on exact masses
            features |= {name: np.full(pools.pair_count, np.nan, np.float32) for name in _CALIBRATED}
        pieces.append(_ranked_rows(store, pools, features, lists, top))
    if not len(windows.mass):  # the columns must not depend on whether any spectrum was usable
        pools = next(iter_pools(store, read_spectra(pa.table(_WEIGHTLESS)), columns, options, lists=lists))
        pieces.append(_ranked_rows(store, pools, fuse(store, pools, chosen), lists, top).slice(0, 0))
    ranked = _account_for_all(pa.concat_tables(pieces, promote_options="default"), windows, notes, lists)
    notes.log("molecules")
    return ranked


def _note_pools(notes: Notes, pools: Pools) -> None:
    ids, ions = np.array(pools.molecule_ids, object), pools.ions
    empty = np.diff(pools.candidate_offsets) == 0
    notes.add(ids[empty].tolist(), no_candidate(pools.options, from_windows=pools.from_windows))
    fragments = np.bincount(ions.molecule, np.diff(ions.peaks.offsets))
    notes.add(ids[fragments == 0].tolist(), "it has no peak below the precursor, so no spectrum decides the order")
    served = np.bincount(ions.molecule, ions.ion_type != "")
    notes.add(ids[served == 0].tolist(), "the atlas has no predicted spectra of its polarity")


def _ranked_rows(
    store: Store, pools: Pools, features: dict[str, np.ndarray], lists: CandidateLists | None, top: int | None
) -> pa.Table:
    # Equal scores go by InChIKey, so the order owes nothing to the order of a list or of a source file.
    keys = pc.rank(pools.structures["inchikey14"]).to_numpy()[pools.candidate_rows]
    order = np.lexsort((keys, -features["score"], pools.pair_molecules))
    ranks = np.arange(pools.pair_count) - pools.candidate_offsets[pools.pair_molecules] + 1
    pairs, ranks = (order, ranks) if top is None else (order[ranks <= top], ranks[ranks <= top])
    molecules, rows = pools.pair_molecules[pairs], pools.candidate_rows[pairs]

    scores = {name: pa.array(values[pairs], pa.float32(), from_pandas=True) for name, values in features.items()}
    columns = {
        "molecule_id": pa.array(pools.molecule_ids, pa.string()).take(molecules),
        "rank": ranks.astype(np.int32),
        **{name: pools.structures[name].take(rows) for name in ("smiles", *_DESCRIBING)},
        **({} if lists is None else {"given_smiles": lists.spellings(molecules, rows)}),
        **_fitting_ions(pools, pairs),
        "mass_error_ppm": pa.array(pools.mass_error_ppm[pairs], from_pandas=True),
    }
    for name in store.manifest.source_columns:  # a source may have a `score` or a `note` of its own
        taken = name in columns or name in scores or name == "note"
        columns[f"source_{name}" if taken else name] = pools.structures[name].take(rows)
    return pa.table(columns | scores)


def _fitting_ions(pools: Pools, pairs: np.ndarray) -> dict[str, pa.Array | np.ndarray]:
    """The adducts that explain each pair, the stored ion that serves each of them, and the first one's precursor."""
    ions = pools.ions
    firsts = np.flatnonzero(np.diff(ions.molecule, prepend=-1) | (np.diff(ions.neutral_mass, prepend=0) != 0))
    ion_of_pair = np.empty(pools.pair_count, np.int64)
    ion_of_pair[pools.match_pairs] = pools.match_ions
    windows = np.searchsorted(firsts, ion_of_pair[pairs], "right") - 1

    def joined(names: np.ndarray) -> pa.Array:
        texts = ["|".join(names[start:stop]) for start, stop in pairwise([*firsts, ions.size])]
        return pa.array(texts, pa.string()).take(windows)

    precursors = ions.precursor_mz[firsts[windows]]
    adducts = joined(ions.adduct)
    # A permanent cation lies where its neutral twin's [M+H]+ does.
    cations = ions.guessed[firsts[windows]] & (numbers(pools.structures["charge"])[pools.candidate_rows[pairs]] == 1)
    adducts = pc.if_else(pc.and_(cations, pc.equal(adducts, "[M+H]+")), "[M]+", adducts)
    return {"adduct": adducts, "ion_type": joined(ions.ion_type), "precursor_mz": precursors}


def _account_for_all(ranked: pa.Table, windows: Windows, notes: Notes, lists: CandidateLists | None) -> pa.Table:
    ids = windows.molecule_ids
    unranked = ids.filter(pc.invert(pc.is_in(ids, ranked["molecule_id"].unique())))
    ranked = pa.concat_tables([ranked, pa.table({"molecule_id": unranked})], promote_options="default")
    ranked = ranked.append_column("note", notes.column(ids.to_pylist()).take(pc.index_in(ranked["molecule_id"], ids)))
    if lists is not None:
        rejected = [
            {"molecule_id": molecule, "given_smiles": [smiles], "note": f"this candidate was left out: {reason}"}
            for molecule, reasons in lists.rejected.items()
            for smiles, reason in reasons.items()
        ]
        ranked = pa.concat_tables([ranked, pa.Table.from_pylist(rejected, ranked.schema)])
        notes.add(list(lists.rejected), "some listed SMILES cannot be used; their rows have no rank, and say why")
        strangers = sorted(lists.positions.keys() - set(ids.to_pylist()))
        notes.add(strangers, "candidates are listed for it, but no query has this `molecule_id`")
    return ranked.take(pc.sort_indices(pc.index_in(ranked["molecule_id"], ids)))

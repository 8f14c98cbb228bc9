"""A ranking as mzTab-M 2.0: a summary and a feature for each molecule, and a line of evidence for each candidate."""

from collections.abc import Iterable, Iterator
from importlib.metadata import version
from itertools import groupby
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from atlas.chem.adducts import Adduct, parse_adduct
from atlas.chem.elements import PROTON_MASS
from atlas.errors import AtlasError
from atlas.formats.output import atomic_output, guard_cells
from atlas.formats.sources import PathLike

Row = dict[str, Any]

_NEEDED = ("molecule_id", "rank", "smiles", "score", "adduct", "precursor_mz", "mass", "charge")
_OPTIONAL = ("name", "formula", "identifiers", "inchikey14", "probability", "note")
_COMPOUND = "database_identifier chemical_formula smiles inchi chemical_name uri"
_COLUMNS = {
    ("SMH", "SML"): f"SML_ID SMF_ID_REFS {_COMPOUND} theoretical_neutral_mass adduct_ions reliability "
    "best_id_confidence_measure best_id_confidence_value abundance_assay[1] abundance_study_variable[1] "
    "abundance_variation_study_variable[1] opt_global_molecule_id opt_global_note",
    ("SFH", "SMF"): "SMF_ID SME_ID_REFS SME_ID_REF_ambiguity_code adduct_ion isotopomer exp_mass_to_charge charge "
    "retention_time_in_seconds retention_time_in_seconds_start retention_time_in_seconds_end abundance_assay[1]",
    ("SEH", "SME"): f"SME_ID evidence_input_id {_COMPOUND} derivatized_form adduct_ion exp_mass_to_charge charge "
    "theoretical_mass_to_charge spectra_ref identification_method ms_level id_confidence_measure[1] "
    "id_confidence_measure[2] rank",
}
_SOFTWARE = f"[, , spectral-atlas, {version('spectral-atlas')}]"
_SCORE = "[, , spectral-atlas score, ]"
_POLARITIES = {1: "[MS, MS:1000130, positive scan, ]", -1: "[MS, MS:1000129, negative scan, ]"}
_RELIABILITY_SCALE = "[MS, MS:1002955, hr-ms compound identification confidence level, ]"
_TENTATIVE_CANDIDATE, _EXACT_MASS_ONLY = 3, 5


def write_mztab(ranked: pa.Table, path: PathLike) -> None:
    is_ranking = {"molecule_id", "rank"} <= set(ranked.column_names)
    if not is_ranking or (ranked["rank"].null_count < len(ranked) and not set(_NEEDED) <= set(ranked.column_names)):
        raise AtlasError(f"mzTab-M holds a ranking only. Write {PurePath(path).stem} as .csv or .parquet instead.")
    names = [name for name in (*_NEEDED, *_OPTIONAL) if name in ranked.column_names]
    rows = pa.table([guard_cells(ranked[name]) for name in names], names).to_pylist()

    summaries: list[Row] = []
    features: list[Row] = []
    evidence: list[Row] = []
    for molecule_id, group in groupby(rows, lambda row: row["molecule_id"]):
        members = list(group)
        summary = {"SML_ID": len(summaries) + 1, "opt_global_molecule_id": molecule_id, "reliability": _EXACT_MASS_ONLY}
        summary["opt_global_note"] = members[0].get("note")
        if candidates := [row for row in members if row["rank"]]:
            best, numbers = candidates[0], range(len(evidence) + 1, len(evidence) + len(candidates) + 1)
            evidence += map(_evidence, numbers, candidates)
            references = {
                "SME_ID_REFS": "|".join(map(str, numbers)),
                "SME_ID_REF_ambiguity_code": 1 if candidates[1:] else None,
            }
            features.append({"SMF_ID": len(features) + 1, **references, **_ion(best)})
            summary |= _compound(best) | {
                "SMF_ID_REFS": len(features),
                "theoretical_neutral_mass": best["mass"],
                "adduct_ions": best["adduct"].replace("*", ""),
                "reliability": _TENTATIVE_CANDIDATE,
                "best_id_confidence_measure": _SCORE,
                "best_id_confidence_value": best["score"],
            }
        summaries.append(summary)

    polarities = sorted({_adduct(row).polarity for row in rows if row["rank"]}, reverse=True) or list(_POLARITIES)
    with atomic_output(path) as stream:
        stream.write("".join(f"MTD\t{key}\t{value}\n" for key, value in _metadata(polarities).items()).encode())
        for (prefixes, columns), section in zip(_COLUMNS.items(), (summaries, features, evidence), strict=True):
            if section:
                stream.write("".join(_section(*prefixes, columns.split(), section)).encode())


def _metadata(polarities: Iterable[int]) -> dict[str, str]:
    not_quantified = "[, , not quantified, ]"
    return {
        "mzTab-version": "2.0.0-M",
        "mzTab-ID": "spectral-atlas-ranking",
        "software[1]": _SOFTWARE,
        "quantification_method": "[MS, MS:1001834, LC-MS label-free quantitation analysis, ]",
        "ms_run[1]-location": "null",
        **{f"ms_run[1]-scan_polarity[{n}]": _POLARITIES[sign] for n, sign in enumerate(polarities, start=1)},
        "assay[1]": "queries",
        "assay[1]-ms_run_ref": "ms_run[1]",
        "study_variable[1]": "undefined",
        "study_variable[1]-assay_refs": "assay[1]",
        "study_variable[1]-description": "All query spectra",
        "cv[1]-label": "MS",
        "cv[1]-full_name": "PSI-MS controlled vocabulary",
        "cv[1]-version": "4.1.258",
        "cv[1]-uri": "https://purl.obolibrary.org/obo/ms.obo",
        "database[1]": "[, , atlas structures, ]",
        "database[1]-prefix": "atlas",
        "database[1]-version": "Unknown",
        "database[1]-uri": "null",
        "small_molecule-quantification_unit": not_quantified,
        "small_molecule_feature-quantification_unit": not_quantified,
        "small_molecule-identification_reliability": _RELIABILITY_SCALE,
        "id_confidence_measure[1]": _SCORE,
        "id_confidence_measure[2]": "[, , spectral-atlas probability, ]",
    }


def _section(header: str, prefix: str, columns: list[str], rows: list[Row]) -> Iterator[str]:
    yield "\n" + "\t".join([header, *columns]) + "\n"
    for row in rows:
        yield (
            "\t".join([prefix, *("null" if (cell := row.get(name)) in (None, "") else str(cell) for name in columns)])
            + "\n"
        )


def _adduct(row: Row) -> Adduct:
    return parse_adduct(row["adduct"].partition("|")[0])  # the one that `precursor_mz` belongs to


def _ion(row: Row) -> Row:
    adduct = _adduct(row)
    return {
        "adduct_ion": adduct.name.rstrip("*"),
        "exp_mass_to_charge": row["precursor_mz"],
        "charge": abs(adduct.charge),
    }


def _compound(row: Row) -> Row:
    identifier = (row.get("identifiers") or "").partition("|")[0] or row.get("inchikey14")
    return {
        "database_identifier": f"atlas:{identifier or 'null'}",
        "chemical_formula": row.get("formula"),
        "smiles": row["smiles"],
        "chemical_name": (row.get("name") or "").replace("|", "/"),  # a bar would begin another compound
    }


def _evidence(number: int, row: Row) -> Row:
    return {
        "SME_ID": number,
        "evidence_input_id": row["molecule_id"],
        **_compound(row),
        **_ion(row),
        "theoretical_mass_to_charge": _adduct(row).mz(row["mass"] - row["charge"] * PROTON_MASS),
        "spectra_ref": "ms_run[1]:" + row["molecule_id"].replace("|", "/"),
        "identification_method": _SOFTWARE,
        "ms_level": "[MS, MS:1000511, ms level, 2]",
        "id_confidence_measure[1]": row["score"],
        "id_confidence_measure[2]": row.get("probability"),
        "rank": row["rank"],
    }

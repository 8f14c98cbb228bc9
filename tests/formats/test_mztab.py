import pyarrow as pa
import pytest
from pyteomics.mztab import MzTab

from atlas.errors import AtlasError
from atlas.formats.tables import write_table

RANKED = {
    "molecule_id": ["a", "a", "b"],
    "rank": [1, 2, None],
    "smiles": ["CCO", "COC", None],
    "score": [2.5, -1.0, None],
    "probability": [0.75, 0.125, None],
    "name": ["=x\nSML\t9|y", None, None],
    "identifiers": [["702", "E1510"], [], None],
    "inchikey14": ["LFQSCWFLJHTTHZ", "LCGLNKUTAGEVQW", None],
    "formula": ["C2H6O", "C2H6O", None],
    "adduct": ["[M-H]-|[M+H]+", "[M-H]-|[M+H]+", None],
    "precursor_mz": [45.0345, 45.0345, None],
    "mass": [46.041865, 46.041865, None],
    "charge": [0, 0, None],
    "note": [None, None, "no candidate"],
}


def test_pyteomics_reads_a_ranking_back(tmp_path):
    write_table(pa.table(RANKED), tmp_path / "ranked.mzTab")
    with (tmp_path / "ranked.mzTab").open() as text:
        file = MzTab(text, table_format="dict")
    assert (file.variant, file.metadata["ms_run[1]-scan_polarity[1]"]) == ("M", "negative scan")
    found, unknown = file.small_molecule_table["rows"]
    assert (found["smiles"], found["chemical_name"], found["SMF_ID_REFS"]) == ("CCO", "'=x SML 9/y", 1)
    assert (unknown["opt_global_molecule_id"], unknown["smiles"], unknown["opt_global_note"]) == (
        "b",
        None,
        "no candidate",
    )
    (feature,) = file.small_molecule_feature_table["rows"]
    assert (feature["adduct_ion"], feature["exp_mass_to_charge"], feature["charge"]) == ("[M-H]-", 45.0345, 1)
    evidence = file.small_molecule_evidence_table["rows"]
    assert [(row["rank"], row["database_identifier"], row["id_confidence_measure[2]"]) for row in evidence] == [
        (1, "atlas:702", 0.75),
        (2, "atlas:LCGLNKUTAGEVQW", 0.125),
    ]
    assert evidence[0]["theoretical_mass_to_charge"] == pytest.approx(45.034588, abs=1e-5)


def test_a_ranking_without_any_candidate(tmp_path):
    write_table(pa.table({"molecule_id": ["a"], "rank": [None]}), tmp_path / "a.mztab")
    with (tmp_path / "a.mztab").open() as text:
        (row,) = MzTab(text, table_format="dict").small_molecule_table["rows"]
    assert (row["opt_global_molecule_id"], row["smiles"]) == ("a", None)


def test_other_tables_are_refused(tmp_path):
    with pytest.raises(AtlasError, match="a ranking only"):
        write_table(pa.table({"smiles": ["C"]}), tmp_path / "hits.mztab")

"""Format 1 stays readable. `format_1/` was written by release 0.1.0: never rebuild it.

Its predictor is tiny and untrained, and its spectra are made up.
"""

import json
from pathlib import Path

import pytest
from rdkit import Chem

from atlas import Atlas
from atlas.models.columns import predict_columns
from atlas.store.manifest import Manifest
from atlas.store.reader import Store
from atlas.store.verify import verify_atlas
from atlas.structures.fingerprints import fingerprint
from atlas.structures.tautomers import tautomer_hash
from atlas.workers import Workers

STORED = Path(__file__).parent / "format_1"


def test_the_published_schema_is_the_manifests():
    path = Path(__file__).parents[2] / "manifests" / "manifest.schema.json"
    assert json.loads(path.read_text()) == Manifest.model_json_schema(), "docs/folder.md says how to write it again"


def test_a_stored_atlas_opens_and_is_sound():
    assert verify_atlas(STORED) == {}
    store = Store.open(STORED)
    (row,) = store.structures.read_ids(
        store.find(["F2"], identifiers=True)[1], store.structures.schema.names
    ).to_pylist()
    assert (row["name"], row["formula"], row["other_m_plus_h_mz"]) == ("Phenol", "C6H6O", [pytest.approx(77.0386)])
    mol = Chem.MolFromSmiles(row["smiles"])
    assert (row["fingerprint"], row["tautomer_hash"]) == (fingerprint(mol), tautomer_hash(mol))


def test_a_stored_atlas_answers_queries():
    atlas = Atlas.open(STORED)
    query = {"precursor_mz": [95.0491], "adduct": ["[M+H]+"], "mzs": [[51.0229, 77.0386]], "intensities": [[1, 9]]}
    assert sorted(atlas.rank(query)["name"].to_pylist()) == ["Phenol", "Vinylfuran"]
    assert "Phenol" in atlas.search(query)["name"].to_pylist()
    assert atlas.sql("SELECT count(*) AS n FROM library")["n"].to_pylist() == [1]


def test_a_stored_model_still_predicts_what_it_did():
    store = Store.open(STORED)
    rows = store.structures.read_all(["smiles", "atlas_m_plus_h_mz"])
    again = Workers().call("chemistry", predict_columns, rows["smiles"].to_pylist(), store.model_folder, store.manifest)
    for old, new in zip(rows["atlas_m_plus_h_mz"].to_pylist(), again["atlas_m_plus_h_mz"].to_pylist(), strict=True):
        assert len(set(old) & set(new)) > 0.9 * len(old)  # rounding can swap peaks at the cut

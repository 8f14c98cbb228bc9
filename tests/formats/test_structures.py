import gzip
import zipfile

import pyarrow as pa
import pytest
from rdkit import Chem
from spectrum_texts import saved
from table_variants import VARIANTS

from atlas.errors import AtlasError
from atlas.formats.structures import iter_structures

ROWS = [["Identifier", "SMILES", "CompoundName", "PubMed_Count"], ["007", "CCO", "1,2;3", "12"], ["8", "C#N", "é", ""]]
ETHANOL = "InChI=1S/C2H6O/c1-2-3/h3H,2H2,1H3"


def read(path, **options):
    return pa.Table.from_batches(iter_structures(path, **options)).to_pydict()


@pytest.mark.parametrize("variant", VARIANTS)
def test_tables_as_people_save_them(tmp_path, variant):
    assert read(saved(tmp_path, "a.csv", VARIANTS[variant](ROWS))) == {
        "row": [0, 1],
        "identifier": ["007", "8"],
        "name": ["1,2;3", "é"],
        "smiles": ["CCO", "C#N"],
        "problem": [None, None],
        "pubmed_count": [12, None],
    }


@pytest.mark.parametrize(
    ("name", "text", "identifiers"),
    [
        ("CID-SMILES.gz", gzip.compress(b"702\tCCO\n768\tC#N\n"), ["702", "768"]),
        ("a.smi", "# two\nCCO ethyl alcohol\n\nC#N\n", ["ethyl alcohol", None]),
        ("a.smi", "CCO 1,2-x\nC#N\tb\n", ["1,2-x", "b"]),
        ("a.smi", "SMILES Name\nCCO a\nC#N b\n", [None, None]),
        ("a.txt", "CCO\nC#N", [None, None]),
        ("a.txt", "My list\n1\tCCO\n2\tC#N", ["1", "2"]),
        ("a.txt", "m1 CCO\nm2 C#N", ["m1", "m2"]),
        ("a.csv", "CCO,a\nC#N,b\n", ["a", "b"]),
        ("a.csv", "smiles\nCCO\nC#N\nsmiles\n", [None, None]),
        ("a.csv", f'id,InChI\na,"{ETHANOL}"\nb,InChI=1S/CHN/c1-2/h1H\n', ["a", "b"]),
        ("a.txt", f"{ETHANOL}\nInChI=1S/CHN/c1-2/h1H\n", [None, None]),
    ],
)
def test_lists_without_the_usual_header(tmp_path, name, text, identifiers):
    table = read(saved(tmp_path, name, text))
    assert (list(map(Chem.CanonSmiles, table["smiles"])), table["identifier"]) == (["CCO", "C#N"], identifiers)


def test_a_zipped_download_with_long_cells_and_chosen_columns(tmp_path):
    organisms = "|".join(["Coffea arabica"] * 20_000)
    header = "identifier,canonical_smiles,name,heavy_atom_count,organisms,NP Class,cas"
    with zipfile.ZipFile(tmp_path / "coconut.zip", "w") as archive:
        archive.writestr("coconut.csv", f'{header}\nCNP1.0,CCO,"a\nb",3,"{organisms}",Alcohols\n')
    table = read(tmp_path / "coconut.zip", keep=["np_class", "Organisms"])
    assert list(table)[5:] == ["np_class", "organisms"]
    assert (table["name"], table["np_class"], table["organisms"]) == (["a\nb"], ["Alcohols"], [organisms])


def test_options_override_the_names(tmp_path):
    path = saved(tmp_path, "a.csv", "id;smiles;parent;code;label\n1;CCO.O;CCO;x;y\n")
    table = read(path, smiles_column="Parent", id_column="code", name_column="label")
    assert (table["smiles"], table["identifier"], table["name"]) == (["CCO"], ["x"], ["y"])
    with pytest.raises(AtlasError, match="no 'missing' column"):
        read(path, keep=["missing"])


def test_a_kept_column_need_be_in_only_one_input(tmp_path):
    paths = [saved(tmp_path, "a.smi", "CCO"), saved(tmp_path, "b.csv", "smiles,NP Class\nCO,x")]
    assert [read(path, keep=["npclass"], other_inputs=paths)["np_class"] for path in paths] == [[None], ["x"]]


def test_sdf_with_and_without_smiles_fields(tmp_path):
    molfile = Chem.MolToMolBlock(Chem.MolFromSmiles("OCC"))
    text = f"{molfile}>  <coconut_id>  (1)\nCNP1\n\n> <SMILES>\nC(C)O\n\n$$$$\n"
    text += f"b{molfile}$$$$\nc\n\n\nrubbish\nM  END\n$$$$\n"
    table = read(saved(tmp_path, "a.sdf", text.replace("\n", "\r\n")))
    assert (table["identifier"], table["smiles"]) == (["CNP1", "b", "c"], ["C(C)O", "OCC", None])
    assert table["problem"] == [None, None, "unreadable InChI or connection table"]


def test_a_stray_quote_or_an_empty_cell_costs_no_other_row(tmp_path):
    text = 'id,smiles,name,Patent Count\n1,CCO,"open\n2,,b,"1,200"\n3,CCN,"c",1.0\n4,CCC,5"-O-acetyl,n/a\n'
    table = read(saved(tmp_path, "a.csv", text))
    assert table["smiles"] == ["CCO", None, "CCN", "CCC"]
    assert (table["problem"][1], table["patent_count"]) == ("no structure given", [None, 1200, 1, None])


@pytest.mark.parametrize(
    ("text", "cause"), [("", "is empty"), ("id,smiles\n", "no structures"), ("id,mol\n1,CCO\n", "no SMILES.*'mol'")]
)
def test_messages_name_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(AtlasError, match=rf"a\.csv.*{cause}"):
        read(saved(tmp_path, "a.csv", text))

"""Seeded: what is written reads back equal, and a mutated file gives a result or a message."""

import contextlib
import gzip
import random

import h5py
import numpy as np
import pyarrow as pa
import pytest
from rdkit import Chem
from spectrum_texts import mzml_run, mzml_scan, saved

from atlas.errors import AtlasError
from atlas.formats import sources
from atlas.formats.predictions import iter_predictions
from atlas.formats.spectra import read_spectra
from atlas.formats.spectrum_files import write_spectra
from atlas.formats.structures import iter_structures
from atlas.formats.submission import read_submission
from atlas.formats.tables import read_candidates

MUTATIONS = 60
_INSERTS = [
    *(bytes([code]) for code in b'\n"\t ,;:=-[(#>\xff\0e'),
    b"\n\n",
    b"1e999",
    b"nan",
    b"9" * 400,
    b"END IONS\n",
]


def random_spectra(seed, count):
    draw = np.random.default_rng(seed)
    sizes = draw.integers(1, 40, count)
    return read_spectra(
        {
            "molecule_id": [f"m {n}" for n in draw.integers(0, count, count)],
            "precursor_mz": draw.uniform(50, 2000, count),
            "adduct": [("M+H", "[2M+Na]+", "[M-2H]2-", "M+FA-H", None)[n] for n in draw.integers(0, 5, count)],
            "mzs": [draw.uniform(1, 2000, size) for size in sizes],
            "intensities": [draw.lognormal(0, 8, size) for size in sizes],
            "collision_energy_ev": [np.sort(draw.uniform(1, 90, size % 3)) for size in sizes],
            "rtinseconds": draw.uniform(0, 900, count),
            "smiles": draw.choice(["C/C=C\\C", "C#N", "[NH4+]"], count),
            "name": draw.choice(["=1+1", 'a "b"; c: d', "β-x,y", "END IONS", "12 34"], count),
        }
    )


@pytest.mark.parametrize("name", ["a.mgf", "a.msp", "a.parquet", "a.mgf.gz", "a.msp.zst"])
@pytest.mark.parametrize("block", [700, 1 << 20])
def test_written_spectra_read_back_equal_wherever_blocks_end(tmp_path, monkeypatch, name, block):
    monkeypatch.setattr(sources, "_BLOCK_CHARACTERS", block)
    spectra = random_spectra(block, 40)
    write_spectra(spectra.to_batches(7), tmp_path / name)
    assert (
        read_spectra(tmp_path / name).drop_columns("source").to_pylist() == spectra.drop_columns("source").to_pylist()
    )


@pytest.mark.parametrize("name", ["a.mgf", "a.msp"])
def test_a_line_break_in_a_name_forges_no_record(tmp_path, name):
    forged = "a\n1 1\r\nEND IONS\n\nBEGIN IONS\u2028Name: b"
    write_spectra([pa.record_batch({"name": [forged], "mzs": [[5.0]], "intensities": [[1.0]]})], tmp_path / name)
    assert read_spectra(tmp_path / name).select(["name", "mzs"]).to_pylist() == [
        {"name": "a 1 1 END IONS BEGIN IONS Name: b", "mzs": [5]}
    ]


def mutate(data, draw):
    for _ in range(draw.randint(1, 4)):
        start = draw.randrange(len(data) + 1)
        stop = start + draw.choice([0, 1, 1, 8, 60, len(data)])
        piece = draw.choice(
            [b"", draw.choice(_INSERTS), draw.choice(_INSERTS), data[start:stop] * 2, draw.randbytes(1)]
        )
        data = data[:start] + piece + data[stop:]
    return data


def sample(name, folder):
    path = folder / name
    if name in ("a.mgf", "a.msp", "a.parquet", "a.tsv", "a.mgf.gz"):
        write_spectra(random_spectra(0, 2).to_batches(), path)
        return path.read_bytes()
    if name == "a.hdf5":
        with h5py.File(path, "w") as file:
            file["a/collision 1/f"] = [[1.0, 2.0]]
            file.attrs.update({"masses": True, "intens": True})
        return path.read_bytes()
    text = {
        "a.mzML": mzml_run([mzml_scan(1, 9, [1, 2], [3, 4])]),
        "a.ms": ">compound a\n>parentmass 9\n>ionization [M+H]+\n>rt 5s\n>collision 10\n1 2\n3 4\n>ms1\n9 1\n",
        "a.txt": "ACCESSION: a\nCH$NAME: b\nMS$FOCUSED_ION: PRECURSOR_M/Z 9\nPK$PEAK: m/z int.\n  1 2 3\n//\n",
        "a.log": "#In-silico [M+H]+ Spectra\n#SMILES=CCO\nenergy0\n1.5 2 0 (1)\nenergy1\n3.5 4\n\n0 9.5 CCO\n",
        "a.sdf": Chem.MolToMolBlock(Chem.MolFromSmiles("CO")) + "> <id>\n1\n\n$$$$\n",
        "a.smi": "CCO a\nC#N b\n",
        "a.csv": 'molecule_id,smiles,name,x_count\n1,CCO;CO,"a,b",4\n2,InChI=1S/CH4/h1H4,c,5\n',
        "long.csv": "smiles,adduct,mz,intensity\nCCO,M+H,1,2\nCCO,M+H,3,4\n",
        "pairs.csv": "smiles,precursor_mz,peaks\nCCO,47.05,1:2 3:4\n",
        "a.json.gz": '{"a": ["CCO", "CO"], "b": []}',
    }[name].encode()
    return gzip.compress(text, mtime=0) if name.endswith("gz") else text


@pytest.mark.parametrize(
    ("name", "read"),
    [
        *(
            (name, read_spectra)
            for name in ("a.mgf", "a.msp", "a.parquet", "a.tsv", "a.mgf.gz", "a.mzML", "a.ms", "a.txt")
        ),
        *((name, iter_predictions) for name in ("a.log", "a.hdf5", "long.csv", "pairs.csv")),
        *((name, iter_structures) for name in ("a.sdf", "a.smi", "a.csv", "a.parquet")),
        *(("a.csv", read_candidates), ("a.json.gz", read_candidates), ("a.csv", read_submission)),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_mutated_file_gives_a_result_or_a_message(tmp_path, name, read):
    original, draw = sample(name, tmp_path), random.Random(name)
    assert list(read(saved(tmp_path, name, original)))
    for _ in range(MUTATIONS):
        with contextlib.suppress(AtlasError):
            for part in read(saved(tmp_path, name, mutate(original, draw))):
                part.validate(full=True)

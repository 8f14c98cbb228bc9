import importlib
import os

import pytest

from atlas.errors import AtlasError
from atlas.workers import Workers, end_idle_workers

FUNCTIONS = """
import os, re, signal
from pathlib import Path
from atlas.errors import AtlasError

def batch_sizes(smiles):
    if "crash" in smiles:
        os.kill(os.getpid(), signal.SIGKILL)
    if "hang" in smiles:
        re.match("(a*)*b", "a" * 100)  # holds the GIL
    if "bug" in smiles:
        raise KeyError
    print("noise on standard output")
    return [len(smiles)] * len(smiles)

def killed_once(smiles, marker):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return len(smiles)

def broken(smiles):
    return 1 / 0

def refusing(smiles):
    raise AtlasError("no such device")
"""


@pytest.fixture
def functions(tmp_path, monkeypatch):
    (tmp_path / "worker_functions.py").write_text(FUNCTIONS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("atlas.workers._idle", {"chemistry": []})  # warm workers could not import the file
    yield importlib.import_module("worker_functions")
    end_idle_workers()


def test_only_the_guilty_molecules_are_left_out_and_the_rest_run_together(functions):
    smiles = ["C", "crash", "CC", "hang", "bug", "CCC", "N"]
    batches = list(Workers(timeout_s=0.4).map_molecules(functions.batch_sizes, smiles, batch_rows=6))
    assert batches == [([0, 2, 5], [3, 3, 3]), ([6], [1])]


def test_a_killed_worker_changes_nothing(functions, tmp_path):
    assert list(Workers().map_molecules(functions.killed_once, ["C", "N"], tmp_path / "marker")) == [([0, 1], 2)]


@pytest.mark.parametrize(("name", "message"), [("broken", "ZeroDivisionError"), ("refusing", "^no such device$")])
def test_a_fault_that_is_not_a_molecules_stops_the_work(functions, name, message):
    with pytest.raises(AtlasError, match=message):
        list(Workers().map_molecules(getattr(functions, name), ["C"]))


def test_a_worker_is_reused_and_roles_do_not_share_one():
    first, again, other = (Workers().call(role, os.getpid) for role in ("chemistry", "chemistry", "faiss"))
    assert os.getpid() != first == again != other

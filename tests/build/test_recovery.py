import os
import resource
import shutil
import signal

import pytest
from building import (
    environment_with,
    esters,
    flip_byte,
    snapshot,
    start,
    stored,
    table_hashes,
    wait_for,
    write_compounds,
)

from atlas.build import parts
from atlas.build.pipeline import add_to_atlas, build_atlas
from atlas.build.recipe import Recipe
from atlas.build.workspace import Workspace
from atlas.errors import AtlasError
from atlas.store.manifest import read_manifest
from atlas.store.reader import Store
from atlas.store.verify import verify_atlas

LIBRARY = "BEGIN IONS\nPEPMASS=75.0441\nSMILES=COC(=O)C\nADDUCT=[M+H]+\n43.0178 9\nEND IONS\n"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A recipe, and the atlas that it gives when nothing goes wrong."""
    folder = tmp_path_factory.mktemp("inputs")
    write_compounds(folder / "esters.csv", [*esters(24), ("X", "C1CC")])
    (folder / "lab.mgf").write_text(LIBRARY)
    (folder / "recipe.toml").write_text(
        'ion_types = ["M+H"]\n[[tiers]]\nstructures = ["esters.csv"]\nshard_rows = 8\n'
        '[[libraries]]\nspectra = ["lab.mgf"]\n[run]\nworkers = 1\n'
    )
    build_atlas(folder / "undisturbed", Recipe.of(file=folder / "recipe.toml"))
    return folder


def rerun(inputs, atlas, **options):
    return build_atlas(atlas, Recipe.of(file=inputs / "recipe.toml", **options))


def assert_undisturbed(inputs, atlas):
    assert table_hashes(atlas) == table_hashes(inputs / "undisturbed")
    assert not verify_atlas(atlas) and not (atlas / ".atlas-build").exists()


@pytest.fixture
def unfinished(inputs, tmp_path, monkeypatch):
    """Stopped after its first shard."""
    write_shard = parts.write_structure_shard

    def stopping(job, piece, workers):
        if piece.number < 2:
            raise KeyboardInterrupt
        write_shard(job, piece, workers)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(parts, "write_structure_shard", stopping)
        rerun(inputs, tmp_path / "atlas")
    return tmp_path / "atlas"


def test_a_rerun_redoes_only_unfinished_tasks(inputs, unfinished, cli):
    assert "stopped at esters: predicting, 1 of 3 tasks done" in cli("info", unfinished).out
    with pytest.raises(AtlasError, match="unfinished"):
        Store.open(unfinished)
    before = snapshot(unfinished / "tiers")
    rerun(inputs, unfinished)
    assert len(before) == 1 and before.items() <= snapshot(unfinished / "tiers").items()
    assert_undisturbed(inputs, unfinished)


def test_other_settings_are_never_mixed_into_old_shards(inputs, unfinished):
    with pytest.raises(AtlasError, match=r"differs in top_peaks.*--restart"):
        rerun(inputs, unfinished, top_peaks=3)
    build_atlas(unfinished, Recipe.of(file=inputs / "recipe.toml", top_peaks=3), restart=True)
    assert {len(row["atlas_m_plus_h_mz"]) for row in stored(unfinished)} == {3}


def test_two_builds_cannot_write_one_folder(inputs, unfinished, cli):
    with Workspace(unfinished).locked():
        assert "A build is running" in cli("info", unfinished).out
        with pytest.raises(AtlasError, match="Another build"):
            rerun(inputs, unfinished)


def test_a_stop_before_any_one_rename_is_recovered_from(inputs, tmp_path, monkeypatch):
    """Every file arrives by a rename, so a kill leaves one of these states. The last four renames are the seal."""
    replace = os.replace
    for allowed in range(2, 100, 4):
        countdown = iter(range(allowed))

        def failing(source, target, countdown=countdown):
            if str(source).endswith(".partial") and next(countdown, None) is None:
                raise OSError(28, "No space left on device")
            replace(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", failing)
            try:
                rerun(inputs, tmp_path / "atlas")
                break
            except AtlasError as error:
                assert "No space left" in str(error)
        rerun(inputs, tmp_path / "atlas")
        assert_undisturbed(inputs, tmp_path / "atlas")
        shutil.rmtree(tmp_path / "atlas")
    assert 30 < allowed < 99


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_or_interrupted_command_resumes(inputs, tmp_path, blow):
    process = start("build", "--recipe", inputs / "recipe.toml", "-o", tmp_path / "atlas", start_new_session=True)
    wait_for(lambda: any(tmp_path.glob("atlas/.atlas-build/*/pieces.json")))
    os.killpg(process.pid, blow)
    _, err = process.communicate()
    assert blow == signal.SIGKILL or (process.returncode == 130 and "resume" in err and "Traceback" not in err)
    rerun(inputs, tmp_path / "atlas")
    assert_undisturbed(inputs, tmp_path / "atlas")


def test_a_write_that_fails_gets_a_message_and_leaves_the_old_atlas_whole(inputs, tmp_path):
    atlas = shutil.copytree(inputs / "undisturbed", tmp_path / "atlas")
    source = write_compounds(tmp_path / "more.csv", esters(30))

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    _, err = start("add", atlas, source, "--no-predict", preexec_fn=limit).communicate()
    assert "could not be written" in err and "Traceback" not in err
    assert len(Store.open(atlas).structures) == 24 and not verify_atlas(atlas)
    assert add_to_atlas(atlas, Recipe.of(source, predict=False)).made[0].rows == 6


def test_molecules_that_crash_a_worker_are_rejected(tmp_path):
    environment = environment_with(
        tmp_path,
        """
        import os, sys, types
        if "-P" in sys.orig_argv:  # a worker
            import pyarrow as pa
            from atlas.models import columns
            from atlas.structures import standardise

            parse = standardise._parse
            standardise._parse = lambda text: os._exit(139) if text == "CCS" else parse(text)

            def predict_columns(smiles, *_):
                if "CCN" in smiles:
                    os._exit(139)
                peaks = pa.array([[1.0]] * len(smiles), pa.list_(pa.float32()))
                return pa.table({"atlas_m_plus_h_mz": peaks, "atlas_m_plus_h_intensity": peaks})

            columns.predict_columns = predict_columns
        """,
    )
    source = write_compounds(tmp_path / "in.csv", [("S", "CCS"), ("N1", "CCN"), ("N2", "NCC"), ("O", "CCCO")])
    (tmp_path / "recipe.toml").write_text('ion_types = ["[M+H]+"]\n[[tiers]]\nindexes = false')
    process = start("build", source, "--recipe", tmp_path / "recipe.toml", "-o", tmp_path / "atlas", env=environment)
    assert process.wait() == 0, process.communicate()
    assert [row["identifiers"] for row in stored(tmp_path / "atlas")] == [["O"]]
    rejected = {row["identifier"]: row["reason"] for row in stored(tmp_path / "atlas", "rejected")}
    assert rejected == dict.fromkeys(("S", "N1", "N2"), "crashed or hung a worker")


@pytest.mark.parametrize(
    "name",
    [
        "manifest.json",
        "manifest.backup.json",
        "checksums.sha256",
        "catalogue.duckdb",
        "model/predictor.safetensors",
        "tiers/esters/shard-00001.parquet",
        "tiers/esters/shard-00002.atlas_m_plus_h.faiss",
        "tiers/esters/lookup.parquet",
        "tiers/esters/rejected.parquet",
        "tiers/esters/shared.parquet",
        "libraries/lab/shard-00000.parquet",
        "libraries/lab/shard-00000.measured.faiss",
    ],
)
def test_a_flipped_byte_is_named_and_only_that_file_is_remade(inputs, tmp_path, cli, name):
    atlas = shutil.copytree(inputs / "undisturbed", tmp_path / "atlas")
    flip_byte(atlas / name)
    assert list(verify_atlas(atlas)) == [name]
    assert name in cli("verify", atlas, fails=True).err
    before = snapshot(atlas)
    assert rerun(inputs, atlas).repaired == [name]
    touched = {path for path, state in snapshot(atlas).items() if state != before[path] and path.parent != atlas}
    assert touched <= {atlas / name}
    assert_undisturbed(inputs, atlas)
    assert read_manifest(atlas).parts == read_manifest(inputs / "undisturbed").parts


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_tables(inputs, tmp_path):
    distributed = pytest.importorskip("distributed")
    from concurrent.futures import ThreadPoolExecutor

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, local_directory=tmp_path, **options) as cluster,
        ThreadPoolExecutor() as threads,
    ):
        building = threads.submit(rerun, inputs, tmp_path / "atlas", scheduler=cluster.scheduler_address)
        wait_for(lambda: building.done() or any(tmp_path.glob("atlas/.atlas-build/*/pieces.json")))
        wait_for(lambda: building.done() or any(worker.processing for worker in cluster.scheduler.workers.values()))
        (nanny,) = cluster.workers.values()
        os.kill(victim := nanny.pid, signal.SIGKILL)
        building.result()
        assert nanny.pid != victim
    assert_undisturbed(inputs, tmp_path / "atlas")

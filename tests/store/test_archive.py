import io
import shutil
import tarfile

import pytest
import zstandard
from building import flip_byte, snapshot

from atlas.errors import AtlasError
from atlas.store.archive import pack, unpack


@pytest.fixture(scope="module")
def archive(small_atlas, tmp_path_factory):
    pack(small_atlas, path := tmp_path_factory.mktemp("packed") / "small.tar.zst")
    return path


def contents(folder):
    return {path.relative_to(folder): content for path, (content, _) in snapshot(folder).items()}


def test_unpacking_gives_the_same_files_and_overwrites_nothing(small_atlas, archive, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("unpack", archive)
    assert contents(tmp_path / "small") == contents(small_atlas)
    assert "already holds" in cli("unpack", archive, fails=True).err
    assert "already exists" in cli("pack", "small", "-o", archive, fails=True).err


def test_a_damaged_atlas_is_not_packed(small_atlas, tmp_path):
    flip_byte(shutil.copytree(small_atlas, tmp_path / "atlas") / "catalogue.duckdb")
    with pytest.raises(AtlasError, match=r"catalogue\.duckdb does not match"):
        pack(tmp_path / "atlas", tmp_path / "out.tar.zst")
    assert not (tmp_path / "out.tar.zst").exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: b"text",
        lambda data: data[:9000] + b"x" + data[9001:],
    ],
)
def test_a_damaged_archive_leaves_nothing(archive, tmp_path, damage):
    (broken := tmp_path / "broken.tar.zst").write_bytes(damage(archive.read_bytes()))
    with pytest.raises(AtlasError, match=r"broken\.tar\.zst is cut short"):
        unpack(broken, tmp_path / "atlas")
    assert list(tmp_path.iterdir()) == [broken]


@pytest.mark.parametrize(
    ("name", "kind"),
    [("../../outside", tarfile.REGTYPE), ("{folder}/outside", tarfile.REGTYPE), ("model", tarfile.SYMTYPE)],
)
def test_an_entry_that_the_manifest_does_not_list_is_refused(small_atlas, tmp_path, name, kind):
    with (
        zstandard.open(path := tmp_path / "odd.tar.zst", "wb") as stream,
        tarfile.open(fileobj=stream, mode="w|") as tar,
    ):
        tar.add(small_atlas / "manifest.json", "manifest.json")
        member = tarfile.TarInfo(name.format(folder=tmp_path))
        member.type, member.linkname = kind, str(tmp_path)
        tar.addfile(member, io.BytesIO())
    with pytest.raises(AtlasError, match="unexpected entry"):
        unpack(path, tmp_path / "atlas")
    assert list(tmp_path.iterdir()) == [path]

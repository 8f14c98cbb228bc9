"""Staging an atlas as a Kaggle dataset, with the wheels that an offline notebook installs."""

import base64
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

from atlas.errors import AtlasError
from atlas.store import layout
from atlas.store.reader import Store

_DISTRIBUTION = "spectral-atlas"
_LACKING_ON_KAGGLE = ("faiss-cpu", "rdkit", "duckdb", "safetensors")  # the first two for certain
_PYTHONS = ("3.12", "3.13")
_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux_2_27_x86_64", "manylinux_2_26_x86_64", "manylinux2014_x86_64")


def stage(store: Store, output: Path, dataset: str, *, fit: Path | None = None, download: bool = True) -> None:
    """Write `atlas/`, `wheels/`, `dataset-metadata.json` and any `fit`: few of the 50 entries that Kaggle allows."""
    if not re.fullmatch(r"[\w-]+/[A-Za-z0-9-]{6,50}", dataset):
        raise AtlasError(f"{dataset!r} is no dataset id. Give USER/NAME, with 6 to 50 letters, digits or - in NAME.")
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise AtlasError(f"{output} already holds something. Give a new or empty folder.")
    if output.resolve().is_relative_to(store.root.resolve()):
        raise AtlasError(f"{output} is inside the atlas. Give a folder outside it.")
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".staging-") as scratch:
        staged = Path(scratch) / "dataset"
        (wheels := staged / "wheels").mkdir(parents=True)
        if fit:
            shutil.copyfile(fit, staged / "fit.safetensors")
        _write_own_wheel(wheels)
        if download:
            _download_wheels(wheels)
        for name in {*store.manifest.files, *layout.DERIVED, layout.MANIFEST}:
            (copy := staged / "atlas" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(store.root / name, copy)
        fields = {"id": dataset, "title": dataset.partition("/")[2], "licenses": [{"name": "other"}]}
        (staged / "dataset-metadata.json").write_text(json.dumps(fields, indent=1) + "\n")
        staged.replace(output)


def _write_own_wheel(folder: Path) -> None:
    """From the installed files, so that the notebook runs this very code, however it was installed."""
    package, installed = Path(__file__).parents[1], metadata.distribution(_DISTRIBUTION)
    stem = f"{_DISTRIBUTION.replace('-', '_')}-{installed.version}"
    paths = sorted(path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    files = {path.relative_to(package.parent).as_posix(): path.read_bytes() for path in paths}
    for name in ("METADATA", "WHEEL", "entry_points.txt"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[record] = "".join([*lines, f"{record},,\n"]).encode()
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


def _download_wheels(folder: Path) -> None:
    command = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "--quiet",
        "--no-deps",
        "--only-binary=:all:",
        f"--dest={folder}",
    ]
    command += [f"--platform={platform}" for platform in _PLATFORMS]
    command += [f"{name}=={metadata.version(name)}" for name in _LACKING_ON_KAGGLE]
    for python in _PYTHONS:
        result = subprocess.run([*command, f"--python-version={python}"], capture_output=True, text=True, check=False)
        if result.returncode:
            raise AtlasError(
                f"pip could not fetch the wheels for Python {python}:\n{result.stderr.strip()}\n"
                "With --no-download the dataset still serves `rank` on mass windows."
            )

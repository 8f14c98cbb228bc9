"""A split on disk: folds that point into the source, their answers, a manifest and checksums."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow.compute as pc
import rdkit
from pydantic import BaseModel, ValidationError

from atlas.errors import AtlasError
from atlas.evaluate.labels import Labels, read_labels
from atlas.evaluate.leaks import find_leaks
from atlas.evaluate.splits import KINDS, assign_folds
from atlas.formats.fold_pointers import FOLD_SUFFIX, Fold, is_fold, read_fold, sha256_of
from atlas.formats.grouping import group_spectra
from atlas.formats.sources import PathLike
from atlas.formats.tables import write_table

MANIFEST = "split.json"
CHECKSUMS = "SHA256SUMS"
LEFT_OUT = "left_out.csv"

_MOST_FOLDS = 100


class FoldSize(BaseModel):
    spectra: int
    molecules: int


class SplitManifest(BaseModel):
    format: Literal[1] = 1
    kind: str
    seed: int
    rdkit: str
    source_sha256: str
    source_rows: int
    folds: dict[str, FoldSize]
    left_out: dict[str, int]  # rows by reason
    leaks: list[str]  # only a file's own folds can have any
    files: dict[str, str]  # SHA-256 by name


def write_split(spectra: PathLike, output: PathLike, *, kind: str = "formula", seed: int = 0) -> SplitManifest:
    """Split one file of labelled spectra into a new folder. The manifest goes in last."""
    source, output = Path(spectra), Path(output).resolve()
    if kind not in KINDS:
        raise AtlasError(f"{kind!r} is no kind of split. Choose from {', '.join(KINDS)}.")
    if not source.is_file():
        raise AtlasError(f"{source} is not a file. A split points into one file of spectra; a folder can be zipped.")
    if is_fold(source):
        raise AtlasError(f"{source} is a fold already. Split the file that it points into.")
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise AtlasError(f"{output} is not empty, and a split is never overwritten. Choose a new folder.")

    checksum, labels = sha256_of(source), read_labels(source)
    folds, problems = assign_folds(labels, kind, seed)
    left_out = labels.table.select(["row", "spectrum_id"]).append_column("reason", problems).filter(problems.is_valid())
    reasons = dict(Counter(left_out["reason"].to_pylist()).most_common())
    _check_sizes(folds, reasons, source)

    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".split") as scratch:
        # Folds point at the source by a relative path, so the draft stands beside the output.
        draft = Path(scratch)
        for name, rows in folds.items():
            Fold(source, checksum, rows).write(draft / f"{name}{FOLD_SUFFIX}")
            if not name.endswith(("train", "library")):
                _write_answers(labels, rows, draft / f"{name}.answers.csv")
        write_table(left_out, draft / LEFT_OUT)
        manifest = SplitManifest(
            kind=kind,
            seed=seed,
            rdkit=rdkit.__version__,
            source_sha256=checksum,
            source_rows=len(problems),
            folds={name: _size(labels, rows) for name, rows in folds.items()},
            left_out=reasons,
            leaks=find_leaks(labels, folds, kind),
            files={path.name: sha256_of(path) for path in sorted(draft.iterdir())},
        )
        (draft / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        sums = manifest.files | {MANIFEST: sha256_of(draft / MANIFEST)}
        (draft / CHECKSUMS).write_text("".join(f"{sums[name]}  {name}\n" for name in sums), encoding="utf-8")
        output.mkdir(exist_ok=True)
        for name in (*manifest.files, CHECKSUMS, MANIFEST):
            (draft / name).replace(output / name)
    return manifest


def verify_split(folder: PathLike) -> SplitManifest:
    """Check the checksums, then read the source again and prove the folds disjoint. Raises AtlasError if not."""
    folder = Path(folder)
    try:
        manifest = SplitManifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValidationError) as error:
        raise AtlasError(f"{folder} has no readable {MANIFEST}. Give a folder that `atlas split` wrote.") from error
    faults = [
        f"{name} is missing or has changed"
        for name, checksum in manifest.files.items()
        if not (folder / name).is_file() or sha256_of(folder / name) != checksum
    ]
    paths = {name: folder / f"{name}{FOLD_SUFFIX}" for name in manifest.folds}
    folds = {name: read_fold(path, check_source=False) for name, path in paths.items() if path.is_file()}
    sources = sorted({fold.source for fold in folds.values()})
    changed = [f"the source {path} has changed" for path in sources if sha256_of(path) != manifest.source_sha256]
    faults += changed
    if sources and not changed:
        labels = read_labels(sources[0])
        rows = {name: fold.rows[fold.rows < len(labels.table)] for name, fold in folds.items()}
        faults += [f"{name} points past the source's end" for name in rows if len(rows[name]) < len(folds[name].rows)]
        faults += find_leaks(labels, rows, manifest.kind)
    if faults:
        raise AtlasError("\n  ".join([f"{folder} is not a sound split. Restore its files, or split afresh.", *faults]))
    return manifest


def _check_sizes(folds: dict[str, np.ndarray], reasons: dict[str, int], source: Path) -> None:
    if not any(map(len, folds.values())):
        causes = "; ".join(f"{reason} ({count})" for reason, count in list(reasons.items())[:3])
        raise AtlasError(f"No spectrum of {source} can go in a fold: {causes}.")
    if len(folds) > _MOST_FOLDS:
        raise AtlasError(f"The 'fold' column of {source} has {len(folds)} values. The limit is {_MOST_FOLDS}.")


def _size(labels: Labels, rows: np.ndarray) -> FoldSize:
    return FoldSize(spectra=len(rows), molecules=pc.count_distinct(labels.table["inchikey14"].take(rows)).as_py())


def _write_answers(labels: Labels, rows: np.ndarray, path: Path) -> None:
    """With the ids that the fold's spectra get when they are read."""
    columns = ["molecule_id", "spectrum_id", "smiles", "adduct", "precursor_mz", "instrument", "source"]
    write_table(group_spectra(labels.table.take(rows)).select(columns), path)

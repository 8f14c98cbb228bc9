"""Hashes of the inputs and of the model, by which a rerun knows that nothing has changed."""

import re
import shutil
from pathlib import Path
from typing import Any

from atlas.build.recipe import LibraryRecipe, TierRecipe
from atlas.errors import AtlasError
from atlas.formats.fold_pointers import sha256_of
from atlas.models.folder import PREDICTOR_WEIGHTS
from atlas.store import layout
from atlas.store.files import record_of, replacing
from atlas.store.manifest import FileRecord, Input, Part, digest

# Not the checkpoints and caches that training may leave beside them.
_MODEL_FILE = re.compile(r"\w[\w.-]*\.(safetensors|parquet|json|md|txt)", re.ASCII)


def origin_of(recipe: TierRecipe | LibraryRecipe) -> dict[str, Any]:
    """The `inputs` and `settings` of the part that a recipe makes."""
    inputs = {role: [_input(path) for path in paths] for role, paths in recipe.inputs.items()}
    return {"inputs": inputs, "settings": recipe.settings}


def comparable(origin: dict[str, Any] | Part) -> dict[str, Any]:
    """An origin without file names, since a renamed file is the same input."""
    fields = origin if isinstance(origin, dict) else dict(origin)
    hashes = {role: [item.sha256 for item in items] for role, items in fields["inputs"].items()}
    return {"inputs": hashes, "settings": fields["settings"]}


def model_files(folder: Path) -> dict[str, FileRecord]:
    """By their names in an atlas."""
    if not (folder / PREDICTOR_WEIGHTS).is_file():
        raise AtlasError(f"{folder} has no {PREDICTOR_WEIGHTS}. Give a folder that `atlas train` wrote.")
    paths = sorted(path for path in folder.iterdir() if path.is_file() and _MODEL_FILE.fullmatch(path.name))
    return {f"{layout.MODEL}/{path.name}": record_of(path) for path in paths}


def model_digest(files: dict[str, FileRecord]) -> str:
    return digest({name: record.sha256 for name, record in files.items()})


def copy_model(source: Path, root: Path, files: dict[str, FileRecord], scratch: Path) -> None:
    """Put in place whichever of the model's files the atlas lacks."""
    (root / layout.MODEL).mkdir(exist_ok=True)
    for name, record in files.items():
        if (root / name).is_file() and sha256_of(root / name) == record.sha256:
            continue
        original = source / Path(name).name
        with replacing(root / name, scratch) as temporary:
            if not original.is_file() or sha256_of(shutil.copyfile(original, temporary)) != record.sha256:
                raise AtlasError(f"{root / name} cannot be made from {source}. Give the atlas's model with --model.")


def _input(path: Path) -> Input:
    if path.is_dir():
        files = {file.relative_to(path): file for file in path.rglob("*") if file.is_file()}
        visible = {name: file for name, file in files.items() if not any(part[0] == "." for part in name.parts)}
        return Input(
            name=path.name, sha256=digest({name.as_posix(): sha256_of(file) for name, file in visible.items()})
        )
    if not path.is_file():
        fault = "is a pipe or a device. Save it as a file" if path.exists() else "does not exist. Check the path"
        raise AtlasError(f"{path} {fault}.")
    return Input(name=path.name, sha256=sha256_of(path))

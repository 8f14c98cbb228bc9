"""The unfinished work inside an atlas's folder, and the lock that keeps two builds apart."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from atlas.build.progress import Status
from atlas.errors import AtlasError
from atlas.store import layout
from atlas.store.files import replacing
from atlas.store.manifest import Manifest, RelativePath, digest

_PLAN = "plan.json"


class Workspace:
    """Each part in the making has a folder here, named for a digest of its plan: all that shapes its rows."""

    def __init__(self, root: Path) -> None:
        self.root, self.folder = root, root / layout.WORK
        self.progress_file = self.folder / "progress.json"
        self._lock_file = self.folder / "lock"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """On the way out, remove the workspace unless it holds work to resume."""
        was_there = self.root.exists()
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._lock_file).acquire(timeout=1)
        except Timeout as error:
            raise AtlasError(f"Another build is writing {self.root}. `atlas info` shows how far it is.") from error
        with lock:
            for partial in self.folder.glob("*/*.partial"):
                partial.unlink(missing_ok=True)
            try:
                yield
            finally:
                if idle := not self._plans():
                    if not any((self.root / name).exists() for name in (layout.MANIFEST, layout.MANIFEST_COPY)):
                        shutil.rmtree(self.root / layout.MODEL, ignore_errors=True)
                    shutil.rmtree(self.folder, ignore_errors=True)
                if idle and not was_there:
                    with suppress(OSError):
                        self.root.rmdir()

    def status(self) -> str | None:
        """How far an unfinished build or add is."""
        if not self.folder.is_dir():
            return None
        status = Status()
        with suppress(OSError, ValueError):
            status = Status.model_validate_json(self.progress_file.read_bytes())
        try:
            with FileLock(self._lock_file, blocking=False):
                return f"A build stopped at {status}. Run the same command to resume it."
        except Timeout:
            return f"A build is running. {status}."
        except OSError:
            return f"A build is unfinished. {status}."

    def folder_for(self, plan: dict[str, Any]) -> Path:
        return self.folder / digest(plan)[:16]

    def begin(self, plans: list[dict[str, Any]], manifest: Manifest, *, restart: bool) -> None:
        """Clear away work that follows other plans. Shards cost hours, so they go only on request."""
        wanted = {self.folder_for(plan): plan for plan in plans}
        for work, plan in self._plans().items():
            if work in wanted and not restart:
                continue
            if not restart and self._has_shards(plan, manifest):
                same_part = [other for other in plans if other["folder"] == plan["folder"]]
                cause = (
                    f"differs in {', '.join(differences(plan, same_part[0]))}" if same_part else "is for other inputs"
                )
                raise AtlasError(
                    f"{self.root} holds unfinished work on {plan['folder']} that {cause}. "
                    "Run the earlier command to finish it, or add --restart to discard it."
                )
            self._discard(work, plan, manifest)
        for work, plan in wanted.items():
            if not (work / _PLAN).exists():
                if plan["folder"] not in _folders(manifest) and (self.root / plan["folder"]).exists():
                    raise AtlasError(f"{self.root / plan['folder']} is not part of the atlas. Move it out of the way.")
                shutil.rmtree(work, ignore_errors=True)
                work.mkdir()
                with replacing(work / _PLAN, work) as temporary:
                    temporary.write_text(json.dumps(plan))

    def drop_sealed_work(self, manifest: Manifest) -> None:
        for work, plan in self._plans().items():
            if plan["folder"] in _folders(manifest):
                self._discard(work, plan, manifest)

    def drop_cheap_work(self, manifest: Manifest) -> None:
        """Forget the parts that have no new shard yet."""
        for work, plan in self._plans().items():
            if not self._has_shards(plan, manifest):
                self._discard(work, plan, manifest)

    def _plans(self) -> dict[Path, dict[str, Any]]:
        return {path.parent: json.loads(path.read_bytes()) for path in self.folder.glob(f"*/{_PLAN}")}

    def _has_shards(self, plan: dict[str, Any], manifest: Manifest) -> bool:
        return plan["folder"] not in _folders(manifest) and any((self.root / plan["folder"]).glob("*"))

    def _discard(self, work: Path, plan: dict[str, Any], manifest: Manifest) -> None:
        """The plan goes between its shards and its other files, so that a kill leaves nothing that looks usable."""
        if plan["folder"] not in _folders(manifest):
            output = self.root / TypeAdapter(RelativePath).validate_python(plan["folder"])
            shutil.rmtree(output, ignore_errors=True)
            with suppress(OSError):
                output.parent.rmdir()
        (work / _PLAN).unlink()
        shutil.rmtree(work, ignore_errors=True)


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """The innermost keys whose values differ."""
    found = []
    for key in dict.fromkeys([*old, *new]):
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            found += differences(old[key], new[key])
        elif old.get(key) != new.get(key):
            found.append(key)
    return found


def _folders(manifest: Manifest) -> set[str]:
    return {part.folder for part in manifest.parts}

"""Building an atlas, adding to one, resuming and repairing: all are making whichever files are missing."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from atlas.build.executors import check_executor, run_tasks
from atlas.build.indexing import indexing_tasks
from atlas.build.job import Job, UnusableInput, folder_of
from atlas.build.origins import comparable, copy_model, model_digest, model_files, origin_of
from atlas.build.parts import library_versions, make_part
from atlas.build.progress import Progress
from atlas.build.recipe import LibraryRecipe, Recipe, TierRecipe
from atlas.build.splitting import split_inputs
from atlas.build.workspace import Workspace, differences
from atlas.errors import AtlasError
from atlas.formats.sources import PathLike
from atlas.models.folder import BUNDLED, EARLIER_BUNDLES
from atlas.store import layout
from atlas.store.files import record_of
from atlas.store.manifest import Library, Manifest, Tier, digest
from atlas.store.sealing import seal
from atlas.store.verify import damaged_files, surviving_manifest

_SETTINGS = {"ion_types", "energies_ev", "top_peaks"}


class Outcome(NamedTuple):
    manifest: Manifest
    made: list[Tier | Library]
    repaired: list[str]  # files


@dataclass(frozen=True)
class _Request:
    recipe: TierRecipe | LibraryRecipe
    origin: dict[str, Any]

    @property
    def folder(self) -> str:
        return folder_of(self.recipe)


def build_atlas(output: PathLike, recipe: Recipe, *, restart: bool = False, show_progress: bool = False) -> Outcome:
    """Write a new atlas. Run again, it resumes an unfinished one and repairs a damaged one, and changes no other."""
    root = Path(output).absolute()
    if root.exists() and not (root.is_dir() and _is_ours_or_empty(root)):
        raise AtlasError(f"{root} already holds something that is not an atlas. Choose a new or empty folder.")
    if not recipe.tiers:
        raise AtlasError("An atlas needs structures as well as a library. Name a file of them.")
    return _ensure(root, recipe, adding=False, restart=restart, show_progress=show_progress)


def add_to_atlas(atlas: PathLike, recipe: Recipe, *, restart: bool = False, show_progress: bool = False) -> Outcome:
    """Add the recipe's tiers and libraries. Until the last step the atlas stays as it was."""
    root = Path(atlas).absolute()
    surviving_manifest(root)
    return _ensure(root, recipe, adding=True, restart=restart, show_progress=show_progress)


def _is_ours_or_empty(root: Path) -> bool:
    names = {path.name for path in root.iterdir()} - {".DS_Store", "lost+found"}
    has_tiers = any(root.glob(layout.lookup_file(layout.tier_folder("*"))))
    return not names or layout.WORK in names or (has_tiers and bool(names & {layout.MANIFEST, layout.MANIFEST_COPY}))


def _ensure(root: Path, recipe: Recipe, *, adding: bool, restart: bool, show_progress: bool) -> Outcome:
    check_executor(recipe.run)
    parts: list[TierRecipe | LibraryRecipe] = [*recipe.tiers, *recipe.libraries]
    for path in (path for part in parts for paths in part.inputs.values() for path in paths):
        if path.is_dir() and root.resolve().is_relative_to(path.resolve()):
            raise AtlasError(f"{root} lies inside the input folder {path}. Choose a place outside it.")
    requests = [_Request(part, origin_of(part)) for part in parts]
    workspace = Workspace(root)
    try:
        with workspace.locked(), Progress(workspace.progress_file, show=show_progress) as progress:
            return _Build(workspace, recipe, progress, adding=adding).complete(requests, restart=restart)
    except OSError as error:
        raise AtlasError(
            f"{root} could not be written: {error}. Make room or put that right, then run the same command: "
            "finished work is kept."
        ) from error


class _Build:
    def __init__(self, workspace: Workspace, recipe: Recipe, progress: Progress, *, adding: bool) -> None:
        self.root, self.workspace, self.recipe, self.progress = workspace.root, workspace, recipe, progress
        self.adding = adding
        self.sealed = (self.root / layout.MANIFEST).exists() or (self.root / layout.MANIFEST_COPY).exists()
        self.model = recipe.model or BUNDLED
        asked = recipe.model_dump(include=_SETTINGS, exclude_unset=adding)
        stored = surviving_manifest(self.root) if self.sealed else None
        keeps_its_model = adding or (stored and stored.model_sha256 in EARLIER_BUNDLES)
        files = model_files(self.model) if recipe.model or not keeps_its_model else {}
        if files:
            asked["model_sha256"] = model_digest(files)
        self.old = stored or Manifest(**asked, files=files)
        if changed := differences(self.old.model_dump(include=set(asked)), asked):
            raise self._refusal(f"has other settings: {', '.join(changed).replace('_sha256', '')}", can_add=False)
        self.manifest = self.old.model_copy(deep=True)

    def complete(self, requests: list[_Request], *, restart: bool) -> Outcome:
        for request in requests:
            self._check_request(request)
        self.progress.stage("", "checking", None)
        damaged = list(damaged_files(self.root, self.old)) if self.sealed else []
        needed = self._needed(requests, damaged)
        if needed or damaged:
            plans = self._plans(needed)
            self.workspace.begin(plans, self.old, restart=restart)
            self._clear(damaged)
            try:
                self._make(needed, [self.workspace.folder_for(plan) for plan in plans])
            except UnusableInput:
                self.workspace.drop_cheap_work(self.old)
                raise
            self.progress.stage("", "sealing", None)
            seal(self.root, self.manifest, self.workspace.folder)
        self.workspace.drop_sealed_work(self.manifest)
        known = {part.folder for part in self.old.parts}
        return Outcome(self.manifest, [part for part in self.manifest.parts if part.folder not in known], damaged)

    def _check_request(self, request: _Request) -> None:
        """Refuse a request that would change or, unless adding, extend a finished atlas."""
        same_name = next((part for part in self.old.parts if part.folder == request.folder), None)
        if same_name and (changed := differences(comparable(same_name), comparable(request.origin))):
            raise self._refusal(f"already has {request.folder}, which differs in {', '.join(changed)}", can_add=True)
        if self.sealed and not same_name and not self.adding:
            raise self._refusal(f"is an atlas of other inputs, without {request.folder}", can_add=True)

    def _refusal(self, fault: str, *, can_add: bool) -> AtlasError:
        if self.adding:
            remedy = "Give the new one another name with --tier." if can_add else "Leave those settings out."
        else:
            remedy = "Choose another folder" + ", or use `atlas add`" * can_add + "."
        return AtlasError(f"{self.root} {fault}. Nothing was changed. {remedy}")

    def _needed(self, requests: list[_Request], damaged: list[str]) -> list[_Request]:
        """The parts that are new, or that have a damaged table and so need their inputs again."""
        requested = {request.folder for request in requests}
        whole = set()
        for part in self.old.parts:
            tables = [name for name in damaged if name.startswith(f"{part.folder}/") and name.endswith(".parquet")]
            if tables and part.folder not in requested:
                inputs = ", ".join(item.name for items in part.inputs.values() for item in items)
                raise AtlasError(f"{self.root / tables[0]} is damaged. First rerun the command that added {inputs}.")
            if not tables:
                whole.add(part.folder)
        return [request for request in requests if request.folder not in whole]

    def _plans(self, requests: list[_Request]) -> list[dict[str, Any]]:
        """A part depends on the tiers before it too, since it leaves out their structures."""
        versions = library_versions()
        common = self.old.model_dump(include=_SETTINGS) | {"model": self.old.model_sha256}
        common |= {f"the version of {name}": versions.get(name) for name in ("spectral-atlas", "rdkit")}
        origins = {part.folder: comparable(part) for part in self.old.parts}
        plans = []
        for request in requests:
            origins[request.folder] = comparable(request.origin)
            earlier = list(origins.values())[: list(origins).index(request.folder)]
            plans.append(
                {"folder": request.folder, **common, **origins[request.folder], "earlier tiers": digest(earlier)}
            )
        return plans

    def _clear(self, damaged: list[str]) -> None:
        """Remove damaged files, so that the stages find them missing, and put the model in place."""
        model = {name: record for name, record in self.old.files.items() if name.startswith(f"{layout.MODEL}/")}
        copy_model(self.model, self.root, model, self.workspace.folder)
        for name in set(damaged) - {*model, *layout.DERIVED, layout.MANIFEST}:
            (self.root / name).unlink(missing_ok=True)
        for path in () if self.sealed else (self.root / layout.MODEL).iterdir():
            if f"{layout.MODEL}/{path.name}" not in model:  # left by an attempt with another model
                path.unlink()

    def _make(self, requests: list[_Request], folders: list[Path]) -> None:
        def job(request: _Request, work: Path) -> Job:
            return Job(self.root, work, request.recipe, self._before(request.folder), self.recipe.run)

        # Every input is read before the first prediction, so that a faulty one costs minutes and not hours.
        for request, work in zip(requests, folders, strict=True):
            split_inputs(job(request, work), self.progress)
        for request, work in zip(requests, folders, strict=True):
            part, files = make_part(job(request, work), request.origin, self.progress)
            if stored := next((other for other in self.old.parts if other.folder == part.folder), None):
                self._check_repair(stored, part, {name for name in files if files[name] != self.old.files.get(name)})
            elif isinstance(part, Tier):
                self.manifest.tiers.append(part)
            else:
                self.manifest.libraries.append(part)
            self.manifest.files |= files

        works = {request.folder: work for request, work in zip(requests, folders, strict=True)}
        for part in self.manifest.parts:
            scratch = works.get(part.folder, self.workspace.folder)
            tasks = indexing_tasks(self.root, scratch, part, self.manifest.ion_types)
            fresh = [task for task in tasks if not task.done or self._name(task.output) not in self.old.files]
            run = self.recipe.run
            run_tasks(tasks, run=run, scratch=scratch, progress=self.progress, part=part.name, stage="indexing")
            self.manifest.files |= {self._name(task.output): record_of(task.output) for task in fresh}

    def _before(self, folder: str) -> Manifest:
        """The atlas without this part and the later ones of its kind."""
        before = self.manifest.model_copy(deep=True)
        for parts in (before.tiers, before.libraries):
            if folder in (folders := [part.folder for part in parts]):
                del parts[folders.index(folder) :]
        return before

    def _check_repair(self, stored: Tier | Library, remade: Tier | Library, changed: set[str]) -> None:
        """Other hardware may round a prediction otherwise, which only calls for a new index. Other rows do not fit."""
        if (remade.shards, remade.accounting) != (stored.shards, stored.accounting):
            raise AtlasError(
                f"{self.root / stored.folder} cannot be repaired: its inputs now give other rows. "
                f"Install the versions that made it ({stored.versions}), or build into a new folder."
            )
        for name in (name for shard in stored.shards if shard.path in changed for name in shard.indexes.values()):
            (self.root / name).unlink(missing_ok=True)

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

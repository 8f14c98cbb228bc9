"""Three ways to run the same tasks: on this machine, as SLURM job arrays, or on a Dask cluster."""

import os
import subprocess
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from shutil import which

from atlas.build.job import Task
from atlas.build.progress import Progress
from atlas.build.recipe import Run
from atlas.errors import AtlasError
from atlas.workers import Workers

_POLL_S = 2.0
_SQUEUE_EVERY = 5  # polls
_FRUITLESS_ROUNDS = 3
_MEMORY_PER_WORKER = 2**30


def check_executor(run: Run) -> None:
    package = {"slurm": "submitit", "dask": "distributed"}.get(run.executor)
    if package and not find_spec(package):
        raise AtlasError(f'The {run.executor} executor needs {package}. In a clone, run: pip install ".[cluster]"')
    if run.executor == "slurm" and not which("sbatch"):
        raise AtlasError("sbatch is not on the PATH. Run the build on a node that can submit SLURM jobs.")
    if run.executor == "dask" and not run.scheduler:
        raise AtlasError("The dask executor needs the scheduler's address, as in --scheduler tcp://host:8786.")


def run_tasks(
    tasks: list[Task], *, run: Run, scratch: Path, progress: Progress, part: str, stage: str, use_gpus: bool = False
) -> None:
    if not (waiting := [task for task in tasks if not task.done]):
        return
    progress.stage(part, stage, len(tasks), len(tasks) - len(waiting))
    if run.executor == "slurm":
        finishing = _on_slurm(waiting, run, scratch / "slurm", use_gpus)
    else:
        finishing = _on_dask(waiting, run) if run.executor == "dask" else _locally(waiting, run)
    with closing(finishing):
        for count in finishing:
            progress.advance(count)


def default_workers() -> int:
    """One for each core, as far as memory goes."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if hasattr(os, "sysconf"):
        cores = min(cores, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _MEMORY_PER_WORKER - 1)
    return max(cores, 1)


def _locally(tasks: list[Task], run: Run) -> Generator[int, None, None]:
    """Each thread drives one helper process."""
    workers = Workers(run.timeout_s)
    with ThreadPoolExecutor(run.workers or default_workers()) as threads:
        try:
            for future in as_completed([threads.submit(task.run, workers) for task in tasks]):
                future.result()
                yield 1
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            workers.cancel()


def _run_remotely(tasks: list[Task], timeout_s: float) -> Exception | None:
    """An error comes back as a value, so that it is not mistaken for a lost worker."""
    workers = Workers(timeout_s)
    try:
        for task in tasks:
            task.run(workers)
    except (AtlasError, OSError) as error:
        return error
    return None


def _on_dask(tasks: list[Task], run: Run) -> Generator[int, None, None]:
    """The scheduler gives a lost worker's tasks to the others."""
    import distributed

    try:
        client = distributed.Client(run.scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise AtlasError(f"No Dask scheduler answers at {run.scheduler}. Start it, or correct the address.") from error
    with client:
        futures = [client.submit(_run_remotely, [task], run.timeout_s, pure=False) for task in tasks]
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                fault = future.result()
            except Exception as loss:
                raise AtlasError(f"The Dask cluster failed: {loss!r}. Run the same command to resume.") from loss
            if fault:
                raise fault
            future.release()
            yield 1


def _on_slurm(tasks: list[Task], run: Run, folder: Path, use_gpus: bool) -> Generator[int, None, None]:
    """One array shares out the tasks. Whatever its jobs leave, killed or out of time, goes into the next."""
    import submitit

    settings = run.slurm
    executor = submitit.SlurmExecutor(folder)
    executor.update_parameters(
        job_name="atlas",
        time=settings.time_min,
        mem=f"{round(1024 * settings.memory_gb)}M",
        cpus_per_task=1,
        partition=settings.partition,
        account=settings.account,
        gpus_per_node=settings.gpus if use_gpus and settings.gpus else None,
        array_parallelism=run.workers or settings.jobs,
        additional_parameters=settings.options,
    )
    fruitless = 0
    while tasks:
        if fruitless == _FRUITLESS_ROUNDS:
            raise AtlasError(
                f"{fruitless} SLURM arrays in a row finished no task. See the logs in {folder}, "
                "raise time_min or memory_gb if they say so, and run the same command to resume."
            )
        count, before = min(len(tasks), run.workers or settings.jobs), len(tasks)
        try:
            jobs = executor.map_array(_run_remotely, [tasks[n::count] for n in range(count)], [run.timeout_s] * count)
        except submitit.core.utils.FailedJobError as error:
            raise AtlasError(f"SLURM refused the jobs: {error}") from error
        array = jobs[0].job_id.split("_")[0]
        try:
            for queued in _watch(array):
                left = [task for task in tasks if not task.done]
                yield len(tasks) - len(left)
                tasks = left
                for job in [job for job in jobs if job.paths.result_pickle.exists()]:
                    jobs.remove(job)
                    if not job.exception() and (fault := job.result()):
                        raise fault
                if not (tasks and queued):
                    break
        finally:
            if tasks:
                subprocess.run(["scancel", array], check=False, capture_output=True)
        fruitless = fruitless + 1 if len(tasks) == before else 0


def _watch(array: str) -> Iterator[bool]:
    """At each poll, whether the array still has jobs. It asks squeue, since many clusters keep no accounts."""
    while True:
        for _ in range(_SQUEUE_EVERY):
            time.sleep(_POLL_S)
            yield True
        answer = subprocess.run(["squeue", "--noheader", "--jobs", array], check=False, capture_output=True, text=True)
        # A controller that does not answer may still be running the jobs.
        yield bool(answer.stdout.strip()) or (answer.returncode != 0 and "Invalid job id" not in answer.stderr)

"""The whole tool on the bundled examples: build, rank, evaluate and explain."""

import shlex
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from rich.console import RenderableType
from rich.text import Text

from atlas.build.pipeline import build_atlas
from atlas.build.recipe import Recipe
from atlas.errors import AtlasError
from atlas.evaluate.rankings import JudgedRanking, judge
from atlas.formats.submission import write_submission
from atlas.formats.tables import write_table
from atlas.query.atlas import Atlas
from atlas.report.explanation import explain
from atlas.report.html import write_report
from atlas.report.terminal import plain_table

_EXAMPLES = ("spectra.mgf", "compounds.csv", "answers.csv")


def run_demo(folder: Path) -> Iterator[RenderableType]:
    """Do the work in a new folder, or in an earlier demo's, and give what to print as it goes."""
    spectra, compounds, answers = _copy_examples(folder)
    yield Text("Predicting the spectra of the example compounds. A first run also compiles the kernels.")
    build_atlas(folder / "atlas", Recipe.of(compounds, workers=1))
    atlas = Atlas.open(folder / "atlas")
    ranked = atlas.rank(spectra)
    write_table(ranked, folder / "ranked.csv")
    write_submission(ranked, folder / "submission.csv")

    judged = judge(ranked, answers)
    figures = judged.outcomes.figures()
    yield Text(f"Ranked {figures['queries']} unknowns against their isomers among {len(atlas)} real compounds:\n")
    headers = ["Unknown", "Formula", "Rank 1", "True compound", "Its rank", "Confidence"]
    yield plain_table(headers, _rows(judged), text_columns=4)
    yield Text(
        f"MRR@25 {figures['mrr']:.2f}, where chance gives {figures['chance']['mrr']:.2f}.\n"
        "That is no measure of accuracy: the spectra are illustrative, written from known chemistry and not measured."
    )
    write_report(explain(atlas, spectra), folder / "report.html", title="Demo, on illustrative spectra")
    yield Text(f"\nOpen {folder / 'report.html'} to see why each candidate won. The same, step by step:\n")
    steps = (
        ("build", compounds, "-o", folder / "atlas"),
        ("rank", folder / "atlas", spectra, "-o", folder / "ranked.csv"),
        ("evaluate", folder / "ranked.csv", answers),
        ("explain", folder / "atlas", spectra, "-o", folder / "report.html"),
    )
    yield Text("\n".join(f"  atlas {shlex.join(map(str, step))}" for step in steps))


def _copy_examples(folder: Path) -> list[Path]:
    contents = {folder / name: (files("atlas") / "examples" / name).read_bytes() for name in _EXAMPLES}
    is_earlier_demo = all(path.is_file() and path.read_bytes() == data for path, data in contents.items())
    if folder.exists() and not is_earlier_demo and (folder.is_file() or any(folder.iterdir())):
        raise AtlasError(f"{folder} already holds something else. Choose a new or empty folder with -o.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, data in contents.items():
        path.write_bytes(data)
    return list(contents)


def _rows(judged: JudgedRanking) -> Iterator[list[object]]:
    pools = zip(
        judged.answers.to_pylist(), judged.answer_rows.to_pylist(), judged.offsets, judged.offsets[1:], strict=False
    )
    for answer, row, start, stop in pools:
        first = judged.candidates.slice(start, 1).to_pylist()[0]
        place = f"{row - start + 1} of {stop - start}"
        yield [
            answer["molecule_id"],
            first["formula"],
            first["name"],
            answer["name"],
            place,
            f"{first['confidence']:.0%}",
        ]

"""The command that refits the fusion."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer()


@app.command()
def calibrate(
    atlas: Annotated[Path, Argument(help="The atlas that will be ranked against.")],
    spectra: Annotated[Path, Argument(help="Labelled spectra like your queries, best of molecules new to the models.")],
    output: Annotated[Path, Option("--output", "-o", help="A new folder, to give to `atlas rank --fusion`.")],
    answers: Annotated[Path | None, Option(help="A table of molecule_id and smiles, if SPECTRA has no labels.")] = None,
    channels: Annotated[str, Option(help="The channels to weigh, such as default,fragments.")] = "default",
    ppm: Annotated[float | None, Option(help="Half the width of a mass window.")] = None,
    absent: Annotated[float, Option(help="The share of your queries whose answer is not in the atlas.")] = 0.17,
    seed: int = 0,
) -> None:
    """Refit the weights of the channels, and the probabilities, on labelled spectra."""
    from atlas.store.reader import Store
    from atlas.training import calibration

    result = calibration.calibrate(
        Store.open(atlas), spectra, output, answers=answers, channels=channels.split(","), ppm=ppm,
        absent_share=absent, seed=seed,
    )  # fmt: skip
    print(f"Fitted on {result.queries} queries; the library has other spectra of {result.in_library}.")
    if result.unanswerable:
        print(f"Left out {result.unanswerable} queries of low resolution, or whose answer is not a candidate.")
    for reason, count in result.skipped.most_common():
        print(f"Left out {count} spectra: {reason}")
    print(
        f"MRR@25, own library spectra hidden: {result.mrr_before:.3f} before, {result.mrr_after:.3f} cross-validated."
    )
    if result.seen:
        typer.echo(
            f"Warning: the atlas's models were trained on the molecules of {result.seen} of these queries, so the fit "
            "trusts them too much for new ones. Calibrate on molecules kept out of `atlas train`.",
            err=True,
        )
    print(f"Wrote {output}. Use it with: atlas rank {atlas} QUERIES -o RANKED --fusion {output}")

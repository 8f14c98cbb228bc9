"""Commands that train and run the predictor."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from atlas.errors import AtlasError

if TYPE_CHECKING:
    import pyarrow as pa

app = typer.Typer()

Device = Annotated[str, Option(help="auto (CUDA where there is one), cpu, cuda or cuda:1.")]

_FILE_SUFFIXES = {".csv", ".tsv", ".txt", ".smi", ".sdf", ".parquet", ".gz", ".zip", ".zst", ".smiles"}


@app.command()
def predict(
    structures: Annotated[str, Argument(metavar="SMILES_OR_FILE", help="One SMILES, or a file of structures.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A .mgf, .msp, .parquet or .csv file. Without it, peaks are printed."),
    ] = None,
    adduct: Annotated[list[str] | None, Option(help="[M+H]+, [M-H]- or [M+Na]+.  [default: all three]")] = None,
    energy: Annotated[
        list[float] | None, Option(min=1, max=300, help="In eV. Several are merged.  [default: 20, 40 and 60]")
    ] = None,
    annotate: Annotated[bool, Option("--annotate", help="Write each peak's formula and fragment too.")] = False,
    model: Annotated[Path | None, Option(help="A folder that `atlas train` wrote.  [default: bundled]")] = None,
    device: Device = "auto",
) -> None:
    """Predict MS/MS spectra."""
    import pyarrow as pa

    from atlas.chem.adducts import DEFAULT_ION_TYPES, parse_adduct
    from atlas.formats.spectrum_files import write_spectra
    from atlas.formats.structures import iter_structures
    from atlas.models.listing import list_spectra
    from atlas.models.predictor import DEFAULT_ENERGIES_EV, Predictor
    from atlas.structures.standardise import RejectedStructure, standardise

    try:
        ion_types = [parse_adduct(text).name for text in adduct or DEFAULT_ION_TYPES]
    except ValueError as error:
        raise AtlasError(f"--adduct: {error}.") from error
    path = Path(structures)
    if path.suffix.lower() in _FILE_SUFFIXES or os.path.exists(path):  # noqa: PTH110 (a long SMILES makes Path raise)
        if output and output.resolve() == path.resolve():
            raise AtlasError(f"{output} is the input. Choose another -o.")
        batches = iter_structures(path, batch_rows=2048)
    else:
        try:
            standardise(structures)
        except RejectedStructure as error:
            raise AtlasError(f"{structures!r} is neither a file nor a usable SMILES: {error}.") from error
        record = {"row": 0, "identifier": None, "name": None, "smiles": structures, "problem": None}
        batches = iter([pa.RecordBatch.from_pylist([record])])
    rejected: list[tuple[int, str]] = []
    spectra = list_spectra(
        Predictor.load(model, device=device),
        batches,
        rejected,
        ion_types=ion_types,
        energies_ev=energy or DEFAULT_ENERGIES_EV,
        annotate=annotate or not output,
    )
    if output:
        typer.echo(f"Wrote {write_spectra(spectra, output):,} spectra to {output}.", err=True)
    else:
        for batch in spectra:
            _print_spectra(batch)
    for row, reason in rejected:
        typer.echo(f"Left out {path}, record {row + 1}: {reason}.", err=True)
    if rejected:
        typer.echo(f"Left out {len(rejected):,} in all.", err=True)


@app.command()
def train(
    spectra: Annotated[list[Path], Argument(exists=True, help="Spectra labelled with SMILES and adducts.")],
    output: Annotated[Path, Option("--output", "-o", help="The model folder to write.")],
    init: Annotated[str | None, Option(help="Fine-tune a model: `bundled`, or its folder.")] = None,
    decoys: Annotated[
        list[Path] | None, Option(exists=True, help="Structures that supply isomers to rank against. Repeatable.")
    ] = None,
    exclude: Annotated[list[Path] | None, Option(exists=True, help="Structures to leave out. Repeatable.")] = None,
    epochs: Annotated[int | None, Option(min=1, help="[default: 14, or 3 with --init]")] = None,
    networks: Annotated[
        int | None, Option(min=1, max=9, help="How many to train and average.  [default: 2, or those of --init]")
    ] = None,
    validation: Annotated[float, Option(min=0, max=0.9, help="The share of formulas held out to log MRR.")] = 0.05,
    cache: Annotated[Path | None, Option(help="Keep the prepared spectra and molecules here, for later runs.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    device: Device = "auto",
) -> None:
    """Train a model. Run the same command again to resume."""
    from atlas.models.folder import BUNDLED
    from atlas.training.settings import FINE_TUNING, Settings
    from atlas.training.train import train_model

    if init and networks:
        raise AtlasError("A fine-tuned model keeps the networks that it has. Leave out --networks or --init.")
    settings = FINE_TUNING if init else Settings()
    settings = replace(settings, epochs=epochs or settings.epochs, networks=networks or settings.networks)
    train_model(
        spectra,
        output,
        replace(settings, validation_share=validation, seed=seed),
        init=None if not init else BUNDLED if init == "bundled" else Path(init),
        decoys=decoys or (),
        exclude=exclude or (),
        cache=cache,
        device=device,
    )
    typer.echo(
        f"Wrote the model to {output}. Build with it: atlas build STRUCTURES -o ATLAS --model {output}", err=True
    )


def _print_spectra(batch: "pa.RecordBatch") -> None:
    from rdkit import Chem

    for row in batch.to_pylist():
        mol = Chem.MolFromSmiles(row["smiles"])
        Chem.Kekulize(mol, clearAromaticFlags=True)  # a piece of an aromatic ring is not aromatic
        typer.echo(f"# {row['smiles']}  {row['adduct']}  m/z {row['precursor_mz']:.4f}")
        typer.echo(f"{'m/z':>10}  {'intensity':>9}  {'formula':16}  fragment")
        peaks = zip(row["mzs"], row["intensities"], row["peak_formulas"], row["peak_atoms"], strict=True)
        for mz, intensity, formula, atoms in peaks:
            fragment = Chem.MolFragmentToSmiles(mol, atoms) if atoms else ""
            typer.echo(f"{mz:10.4f}  {intensity:9.5f}  {formula:16}  {fragment}".rstrip())
        typer.echo()

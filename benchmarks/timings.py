"""Time every command as a whole process, and every public function, on a small and a large input.

python benchmarks/timings.py ATLAS --data DATA [--only PATTERN]
"""

import argparse
import logging
import re
import shlex
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from processes import ATLAS, measure

# In order, since later ones read what earlier ones wrote. `big` is ATLAS, and `small` is built here.
COMMANDS = (
    ("", "--help"),
    ("78 compounds and 17 spectra", "demo"),
    ("100 PubChem rows", "build pubchem_100.csv -o small"),
    ("5,000 PubChem rows", "build pubchem_5000.csv -o medium"),
    ("500 lipids", "build lipids.csv -o lipids"),
    ("500 glycosides of 28 oxygens or more", "build glycosides.csv -o glycosides"),
    ("A tier of 1,000 natural products", "add medium natural_1000.csv"),
    ("A library of 200 spectra", "add small --library spectra_200.mgf"),
    ("A library of 20,000 spectra", "add medium --library spectra_20000.mgf"),
    ("One SMILES", "predict Cn1c(=O)c2c(ncn2C)n(C)c1=O"),
    ("1,000 natural products", "predict natural_1000.csv -o predicted.mgf"),
    ("The same with `--annotate`", "predict natural_1000.csv -o predicted.parquet --annotate"),
    ("One spectrum", "rank big spectra_1.mgf -o ranked_1.csv"),
    ("20,000 spectra", "rank big spectra_20000.mgf -o ranked_20000.parquet"),
    ("1,000 spectra", "rank big spectra_1000.mgf -o ranked_1000.csv"),
    ("The same with 5,000 noise peaks each", "rank big dense.mgf -o ranked.csv"),
    ("The same with no adduct or ion mode", "rank big no_adduct.mgf -o ranked.csv"),
    ("The same with `fragments`", "rank big spectra_1000.mgf -o ranked.csv --channels default,fragments"),
    ("1,000 `--candidates` that it lacks", "rank big spectra_200.mgf -o ranked.csv --candidates candidates.csv"),
    ("One spectrum", "search big spectra_1.mgf -o hits.csv"),
    ("1,000 spectra with 5,000 noise peaks each", "search big dense.mgf -o hits.csv"),
    ("20,000 spectra", "search big spectra_20000.mgf -o hits.parquet"),
    ("One SMILES", "similar big Oc1ccc(cc1)C=Cc1cc(O)cc(O)c1"),
    ("A mass window", "sql big 'FROM mass_window(302.0427, 10)'"),
    ("Grouping every predicted peak", "sql big 'SELECT round(mz, 2), count(*) FROM peaks GROUP BY 1' -o peaks.csv"),
    ("One spectrum", "explain big spectra_1.mgf -o report.html"),
    ("1,000 spectra", "explain big spectra_1000.mgf -o report.html"),
    ("One query", "evaluate ranked_1.csv spectra_1.answers.csv"),
    ("20,000 queries", "evaluate ranked_20000.parquet spectra_20000.answers.csv"),
    ("200 spectra", "split spectra_200.mgf -o split_200"),
    ("20,000 spectra", "split spectra_20000.mgf -o split_20000"),
    ("An epoch of fine-tuning, 200 spectra", "train spectra_200.mgf -o model_200 --init bundled --epochs 1"),
    ("The same, 1,000 spectra", "train spectra_1000.mgf -o model_1000 --init bundled --epochs 1"),
    ("200 molecules", "calibrate big spectra_200.mgf -o fit_200"),
    ("1,000 molecules", "calibrate big spectra_1000.mgf -o fit_1000"),
    ("200 spectra, six candidates each", "benchmark task.parquet task.json -o task"),
    *(
        (label, command.format(name))
        for command in (
            *("info {}", "verify {}", "export {0} -o {0}.mgf", "pack {0} -o {0}.tar.zst"),
            *("unpack {0}.tar.zst -o {0}_copy", "stage {0} -o {0}_dataset --dataset user/my-atlas --no-download"),
        )
        for label, name in (("The atlas of 100", "small"), ("The whole atlas", "big"))
    ),
)


def time_commands(only: str) -> None:
    print("| Command | Input | s | CPU s | MB |\n|---|---|--:|--:|--:|")
    for label, command in (each for each in COMMANDS if re.search(only, each[1])):
        cost = measure(ATLAS, *shlex.split(command))
        figures = f"{cost.seconds:.1f} | {cost.cpu_seconds:.1f} | {cost.megabytes:,.0f}"
        print(f"| `{command.split()[0]}` | {label} | {figures} |", flush=True)


def time_functions(only: str) -> None:
    from atlas import Atlas, evaluate_ranking, explain, plot_mirror, read_spectra, write_report

    logging.disable(logging.WARNING)
    atlases = Atlas.open("big"), Atlas.open("big", in_memory=True)
    one, many = read_spectra("spectra_1.mgf"), read_spectra("spectra_1000.mgf")
    keys = atlases[0].window(400, ppm=50_000, columns="inchikey14")[0].to_pylist()[:1000]
    peaks = one["mzs"][0].as_py(), one["intensities"][0].as_py(), one["precursor_mz"][0].as_py()
    print("\n| Method | Input | On disk, ms | In memory, ms |\n|---|---|--:|--:|")
    for name, label, call in (
        ("window", "10 ppm", lambda atlas: atlas.window(302.0427)),
        ("window", "380 to 420 Da", lambda atlas: atlas.window(400, ppm=50_000)),
        ("get", "One key", lambda atlas: atlas.get(keys[0])),
        ("get", "1,000 keys", lambda atlas: atlas.get(keys)),
        ("similar", "One key", lambda atlas: atlas.similar(keys[0])),
        ("similar", "1,000 keys", lambda atlas: atlas.similar(keys)),
        ("rank", "One spectrum", lambda atlas: atlas.rank(one)),
        ("rank", "1,000 spectra", lambda atlas: atlas.rank(many)),
        ("search", "One spectrum", lambda atlas: atlas.search(one)),
        ("search", "1,000 spectra", lambda atlas: atlas.search(many)),
        ("searcher", "Making one, and one spectrum", lambda atlas: atlas.searcher()(*peaks)),
        ("sql", "A mass window", lambda atlas: atlas.sql("FROM mass_window(302.0427, 10)")),
        ("sql", "A fragment in all spectra", lambda atlas: atlas.sql("FROM spectra WHERE has_fragment(mz, 153.0182)")),
    ):
        if re.search(only, f"Atlas.{name}"):
            print(f"| `{name}` | {label} |", *(f"{milliseconds(call, atlas)} |" for atlas in atlases), flush=True)

    print("\n| Function | Input | ms |\n|---|---|--:|")
    few = many.slice(0, 100)
    explained, ranked = ([call(atlases[0], each) for each in (one, few)] for call in (explain, Atlas.rank))
    for name, label, call, *arguments in (
        ("Atlas.open", "The whole atlas", Atlas.open, "big"),
        ("read_spectra", "One spectrum", read_spectra, "spectra_1.mgf"),
        ("read_spectra", "20,000 spectra", read_spectra, "spectra_20000.mgf"),
        ("read_spectra", "1,000 with 5,000 noise peaks each", read_spectra, "dense.mgf"),
        ("explain", "One spectrum", explain, atlases[0], one),
        ("explain", "100 spectra", explain, atlases[0], few),
        ("write_report", "One molecule", write_report, explained[0], "report.html"),
        ("write_report", "100 molecules", write_report, explained[1], "report.html"),
        ("plot_mirror", "Saved as PNG", lambda: plot_mirror(*explained[0].values()).save("mirror.png")),
        ("evaluate_ranking", "One query", evaluate_ranking, ranked[0], "spectra_1.answers.csv"),
        ("evaluate_ranking", "100 of 200 queries", evaluate_ranking, ranked[1], "spectra_200.answers.csv"),
    ):
        if re.search(only, f"atlas.{name}"):
            print(f"| `{name}` | {label} | {milliseconds(call, *arguments)} |", flush=True)


def milliseconds(call, *arguments) -> str:
    """Of the second of two calls, so that imports and loading do not count."""
    call(*arguments)
    start = time.perf_counter()
    call(*arguments)
    elapsed = 1000 * (time.perf_counter() - start)
    return f"{elapsed:,.{int(elapsed < 10)}f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("atlas", type=Path, help="of the natural products and the library")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", default="", help="a pattern for the commands, or for names such as Atlas.rank")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        (Path(work) / "big").symlink_to(options.atlas.resolve())
        measure(sys.executable, Path(__file__).with_name("timing_inputs.py"), options.data, work)
        with chdir(work):
            time_commands(options.only)
            time_functions(options.only)

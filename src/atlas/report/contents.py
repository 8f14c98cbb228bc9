"""What an atlas holds, for the terminal."""

from collections import Counter

import pyarrow.parquet as pq
from rich.console import Console
from rich.filesize import decimal as size_text

from atlas.report.terminal import plain_table
from atlas.store import layout
from atlas.store.manifest import Accounting, Library, Tier
from atlas.store.reader import Store

__all__ = ["print_contents", "size_text"]

_MOST_REASONS = 12


def print_contents(store: Store) -> None:
    manifest, console = store.manifest, Console(markup=False, highlight=False)
    if not console.is_terminal:  # a log has no edge to fold names at
        console.width = 120
    total = size_text(sum(record.size for record in manifest.files.values()))
    library = f", {len(store.library):,} library spectra" if manifest.libraries else ""
    console.print(f"{store.root}: {len(store.structures):,} structures{library}, {total}", soft_wrap=True)
    energies = ", ".join(f"{energy:g}" for energy in manifest.energies_ev)
    console.print(f"Spectra: {', '.join(manifest.ion_types)}; top {manifest.top_peaks} peaks over {energies} eV")
    predictors = ", ".join(manifest.predictors) or "none"
    console.print(f"Predictors: {predictors}; model {manifest.model_sha256[:12]}; format {manifest.format_version}\n")

    rows = []
    for part in manifest.parts:
        size = sum(record.size for name, record in manifest.files.items() if name.startswith(f"{part.folder}/"))
        span = f"{part.shards[0].low:.0f}-{part.shards[-1].high:.0f}" if part.shards else ""
        rows.append([_title(part), *_counts(part.accounting), span, size_text(size)])
        for key, accounting in part.predictions.items() if isinstance(part, Tier) else ():
            rows.append([f"  spectra of {key}", *_counts(accounting), "", ""])
    console.print(plain_table(["", "rows in", "kept", "merged", "rejected", "mass", "size"], rows))

    reasons: Counter[tuple[str, str]] = Counter()
    for part in manifest.parts:
        with pq.ParquetFile(store.root / layout.rejected_file(part.folder), read_dictionary=["reason"]) as file:
            for batch in file.iter_batches(columns=["reason"]):
                reasons.update({(part.name, n["values"]): n["counts"] for n in batch[0].value_counts().to_pylist()})
    if reasons:
        listed = [(*key, f"{count:,}") for key, count in reasons.most_common(_MOST_REASONS)]
        console.print(plain_table(["rejected from", "reason", "rows"], listed, text_columns=2))
        console.print('To list them: atlas sql ATLAS "SELECT * FROM rejected"')


def _title(part: Tier | Library) -> str:
    return f"{'tier' if isinstance(part, Tier) else 'library'} {part.name}"


def _counts(accounting: Accounting) -> list[str]:
    return [f"{count:,}" for _, count in accounting]

"""SD files, read as a table of their data fields."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

import pyarrow as pa

from atlas.formats import limits
from atlas.formats.sources import Source, WrongContent
from atlas.formats.tabular import Tabular

MOLFILE, TITLE = "molfile", "molfile_title"

_RECORD_END = re.compile(r"\n\$\$\$\$[^\n]*(?=\n)")
_FIELD = re.compile(r"\n>[^<\n]{0,80}<([^>\n]{1,200})>[^\n]*")
_RECORDS_THAT_NAME_FIELDS = 2000
_BATCH_ROWS = 1000  # records are kilobytes long


def open_sdf(source: Source) -> Tabular:
    sample = list(islice(_records(source), _RECORDS_THAT_NAME_FIELDS))
    if not any(record[MOLFILE] for record in sample):
        raise WrongContent(f"{source} holds no SDF record: no connection table ends in 'M  END'.")

    def batches(names: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
        records, schema = _records(source), pa.schema([(name, pa.string()) for name in names])
        while chunk := list(islice(records, min(rows, _BATCH_ROWS))):
            yield pa.RecordBatch.from_pylist(chunk, schema)

    return Tabular(str(source), list({name: None for record in sample for name in record}), batches)


def _records(source: Source) -> Iterator[dict[str, str | None]]:
    rest = "\n"
    for block in source.blocks():
        *whole, rest = _RECORD_END.split(rest + block)
        if len(rest) > limits.RECORD_CHARACTERS:
            raise source.record_too_long()
        yield from (_parse(record[1:]) for record in whole if record.strip())
    if rest.strip():
        yield _parse(rest[1:])


def _parse(record: str) -> dict[str, str | None]:
    table, end, data = record.partition("\nM  END")
    _, *fields = _FIELD.split(data)
    # The counts line is the fourth, whatever blank lines an editor has added or removed above it.
    header, version, atoms = table.partition(" V2000" if " V2000" in table else " V3000")
    lines = ["", "", "", *header.split("\n")][-4:]
    return {
        **{name: value.strip() for name, value in zip(fields[::2], fields[1::2], strict=True)},
        MOLFILE: ("\n".join(lines) + version + atoms if version else table) + end + "\n" if end else None,
        TITLE: lines[0],
    }

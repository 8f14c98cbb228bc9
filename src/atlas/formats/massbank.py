"""MassBank records, one or many to a file."""

from collections.abc import Iterator

from atlas.formats.columns import key_of
from atlas.formats.records import Record
from atlas.formats.sources import Source

_TAGS = {
    "ACCESSION": "accession",
    "CH$NAME": "name",
    "CH$FORMULA": "formula",
    "CH$SMILES": "smiles",
    "CH$IUPAC": "inchi",
    "AC$INSTRUMENT_TYPE": "instrumenttype",
}
_TAGS_WITH_SUBTAGS = ("AC$MASS_SPECTROMETRY", "AC$CHROMATOGRAPHY", "MS$FOCUSED_ION")


def iter_massbank(source: Source) -> Iterator[Record]:
    record, in_peaks = None, False
    for line in filter(None, map(str.strip, source.lines())):
        tag, _, value = line.partition(":")
        tag = tag.upper()
        if tag == "ACCESSION":
            if record:
                yield record
            record, in_peaks = Record({"problem": "the record has no closing //, so may be cut short"}), False
        if record is None:
            continue
        if line == "//":
            record.fields.pop("problem", None)
            in_peaks = False
        elif in_peaks:
            record.add_peak(line, source)
        elif tag in _TAGS:
            record.fields.setdefault(_TAGS[tag], value)
        elif tag in _TAGS_WITH_SUBTAGS:
            subtag, _, value = value.strip().partition(" ")
            record.fields.setdefault("rtinminutes" if subtag == "RETENTION_TIME" else key_of(subtag), value)
        else:
            in_peaks = tag == "PK$PEAK"
    if record:
        yield record

"""The logs of CFM-ID's cfm-predict: one structure or many to a file, each at three energies."""

import re
from collections.abc import Iterator

from atlas.formats.columns import key_of
from atlas.formats.records import Record
from atlas.formats.sources import Source

_ENERGIES_EV = {"energy0": "10", "energy1": "20", "energy2": "40"}
_ION_IN_TITLE = re.compile(r"\[\d?M[^\]]*\]\d?[+-]")
_FRAGMENT_ROW = re.compile(r"\d+\s+[\d.]+\s+[A-Za-z\[]")  # id, mass and SMILES: easily taken for a peak


def iter_cfmid(source: Source) -> Iterator[Record]:
    """A record for each energy, or an empty one for a structure that the tool gave up on."""
    fields: dict[str, str] = {}
    spectra: list[Record] = []
    for line in filter(None, map(str.strip, source.lines())):
        if line[0] == "#":
            name, is_field, value = line[1:].partition("=")
            key = key_of(name) if is_field else ""
            if not is_field and (ion := _ION_IN_TITLE.search(line)):
                key, value = "adduct", ion[0]
            if spectra or key in fields:
                yield from spectra or [Record(fields)]
                fields, spectra = {}, []
            if key:
                fields["precursormz" if key == "pmass" else key] = value
        elif line.lower() in _ENERGIES_EV:
            spectra.append(Record({**fields, "collisionenergy": _ENERGIES_EV[line.lower()]}))
        elif spectra and not _FRAGMENT_ROW.match(line):
            spectra[-1].add_peak(line, source)
    if spectra or fields:
        yield from spectra or [Record(fields)]

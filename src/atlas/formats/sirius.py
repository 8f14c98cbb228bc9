"""SIRIUS .ms files: compounds, each with a spectrum for each collision energy."""

from collections.abc import Iterator
from pathlib import PurePath

from atlas.formats.columns import key_of
from atlas.formats.records import Record
from atlas.formats.sources import Source

_KEYS = {"parentmass": "precursormz", "ionization": "adduct"}
_MS2_SECTIONS = ("collision", "ms2", "ms2peaks", "ms2merged", "energy")


def iter_sirius(source: Source) -> Iterator[Record]:
    fields: dict[str, str] = {}
    spectra: list[Record] = []
    in_ms2 = False
    for line in filter(None, map(str.strip, source.lines())):
        if line[0] == ">":
            word, _, value = line[1:].strip().replace("\t", " ").partition(" ")
            key = key_of(word)
            if key == "compound":
                yield from _compound(fields, spectra, source)
                fields, spectra = {}, []
            in_ms2 = key in _MS2_SECTIONS or (in_ms2 and not key.startswith(("ms1", "compound")))
            if key in _MS2_SECTIONS:
                if not spectra or spectra[-1].lines:
                    spectra.append(Record({}))
                spectra[-1].fields["collisionenergy"] = value
            elif key in ("charge", "polarity") and value.strip() == "1":
                fields["charge"] = "1+"  # SIRIUS's charges are signed
            else:
                fields.setdefault(_KEYS.get(key, key), value.strip())
        elif in_ms2 and line[0] != "#":
            spectra[-1].add_peak(line, source)
    yield from _compound(fields, spectra, source)


def _compound(fields: dict[str, str], spectra: list[Record], source: Source) -> Iterator[Record]:
    if not fields:
        return
    name = fields.get("compound") or PurePath(source.name).stem
    for number, spectrum in enumerate(spectra or [Record({})], start=1):
        yield Record(
            {**fields, "moleculeid": name, "spectrumid": f"{name}_{number}", **spectrum.fields}, spectrum.lines
        )

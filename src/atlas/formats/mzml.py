"""mzML runs, through pyteomics. Survey (MS1) scans are passed over."""

import re
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from lxml import etree
from pyteomics import mzml
from pyteomics.auxiliary import PyteomicsError, unitstr

from atlas.errors import AtlasError
from atlas.formats import limits
from atlas.formats.columns import key_of
from atlas.formats.records import NO_PEAKS, Record
from atlas.formats.sources import Source

_KEYS = {"chargestate": "charge", "spectrumtitle": "title"}


def _inflate(data: bytes) -> bytes:
    """Stop just past the limit on peaks, which the spectrum then fails."""
    return zlib.decompressobj().decompress(data, 8 * (limits.PEAKS_PER_SPECTRUM + 1))


class _Run(mzml.MzML):
    compression_type_map: ClassVar = {**mzml.MzML.compression_type_map, "zlib compression": _inflate}
    _default_param_type = unitstr  # an id such as 007 stays as written
    _cv_type_cache: ClassVar[dict[str, type]] = {}


def iter_mzml(source: Source) -> Iterator[Record]:
    with source.open_seekable() as stream:  # pyteomics goes back for shared parameter groups
        # Left to itself pyteomics downloads the PSI vocabulary, only to learn the types of values.
        vocabulary: Any = defaultdict(lambda: SimpleNamespace(name=None, relationship=()))
        try:
            scans = iter(_Run(stream, use_index=False, decode_binary=False, cv=vocabulary))
            while scan := _next_quietly(scans):
                if str(scan.get("ms level", "1" if "precursorList" not in scan else "2")) != "1":
                    yield _record(scan)
        except (etree.LxmlError, PyteomicsError, LookupError, ValueError, TypeError, AttributeError) as error:
            raise AtlasError(f"{source} is not valid mzML ({error}). Convert the raw file again.") from error


def _next_quietly(scans: Iterator[dict[str, Any]]) -> dict[str, Any] | None:
    with warnings.catch_warnings(action="ignore"):  # a faulty array becomes its spectrum's problem instead
        return next(scans, None)


def _record(scan: dict[str, Any]) -> Record:
    precursor = _first(scan, "precursor")
    parameters = {**_first(scan, "scan"), **precursor.get("activation", {}), **_first(precursor, "selectedIon"), **scan}
    fields = {
        _KEYS.get(key_of(name), key_of(name)): str(value)
        for name, value in parameters.items()
        if isinstance(value, str | int | float)
    }
    if "title" in fields and not re.search(r"NativeID|\.\d+\.\d+\.", fields["title"]):  # a title that a person gave
        fields["identifier"] = fields["title"]
    fields.setdefault("selectedionmz", str(precursor.get("isolationWindow", {}).get("isolation window target m/z", "")))
    fields["polarity"] = "+" if "positive scan" in scan else "-" if "negative scan" in scan else ""
    if time := parameters.get("scan start time"):
        in_minutes = getattr(time, "unit_info", None) in ("minute", "UO:0000031", "MS:1000038")
        fields["rtinminutes" if in_minutes else "rtinseconds"] = str(time)
    if getattr(parameters.get("collision energy"), "unit_info", None) in ("percent", "UO:0000187"):
        fields["collisionenergy"] += " %"

    if "profile spectrum" in scan:
        problem = "a profile spectrum: centroid the run, for instance with msconvert's peakPicking filter"
    else:
        try:
            return Record(fields, arrays=(_decode(scan, "m/z array"), _decode(scan, "intensity array")))
        except (ValueError, TypeError, zlib.error):
            problem = "the encoded peaks are damaged"
        except PyteomicsError as error:  # it names the package that this compression needs
            problem = str(error.message)
    return Record({**fields, "problem": problem}, arrays=NO_PEAKS)


def _first(element: dict[str, Any], name: str) -> dict[str, Any]:
    return (element.get(f"{name}List", {}).get(name) or [{}])[0]


def _decode(scan: dict[str, Any], name: str) -> np.ndarray:
    array = scan.get(name)
    return array.decode() if array is not None and array.data else np.empty(0)

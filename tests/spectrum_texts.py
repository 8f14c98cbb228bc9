"""Small spectrum files written without the package's help."""

import base64
import zlib
from xml.sax.saxutils import quoteattr

import numpy as np

from atlas.formats.spectra import read_spectra


def saved(folder, name, text):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def read_text(folder, name, text):
    return read_spectra(saved(folder, name, text)).to_pylist()


def peaks_of(row):
    return list(zip(row["mzs"], row["intensities"], strict=True))


def parameter(name, value="", unit=""):
    units = f' unitCvRef="UO" unitName="{unit}"' if unit else ""
    return f'<cvParam cvRef="MS" accession="MS:{zlib.crc32(name.encode())}" name="{name}" value="{value}"{units}/>'


def mzml_scan(
    number, precursor, mzs, intensities, *, minutes=1.0, positive=True, level=2, energy=30, extra="", user=None
):
    arrays = ""
    for name, values in (("m/z array", mzs), ("intensity array", intensities)):
        data = base64.b64encode(zlib.compress(np.asarray(values, "<f8").tobytes())).decode()
        kinds = parameter("64-bit float") + parameter("zlib compression") + parameter(name)
        arrays += f'<binaryDataArray encodedLength="{len(data)}">{kinds}<binary>{data}</binary></binaryDataArray>'
    notes = "".join(f"<userParam name={quoteattr(key)} value={quoteattr(text)}/>" for key, text in (user or {}).items())
    return f"""<spectrum index="{number}" id="scan={number}" defaultArrayLength="{len(mzs)}">
{parameter("ms level", level)}{parameter("positive scan" if positive else "negative scan")}{extra}{notes}
<scanList count="1"><scan>{parameter("scan start time", minutes, "minute")}</scan></scanList>
<precursorList count="1"><precursor>
<selectedIonList count="1"><selectedIon>{parameter("selected ion m/z", precursor)}</selectedIon></selectedIonList>
<activation>{parameter("collision energy", energy, "electronvolt")}</activation></precursor></precursorList>
<binaryDataArrayList count="2">{arrays}</binaryDataArrayList></spectrum>
"""


def mzml_run(scans, header=""):
    return f"""<?xml version="1.0" encoding="utf-8"?>
<mzML xmlns="http://psi.hupo.org/ms/mzml" version="1.1.0">{header}
<run id="run"><spectrumList count="{len(scans)}">{"".join(scans)}</spectrumList></run></mzML>
"""

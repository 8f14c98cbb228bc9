import gzip
import zipfile

import pytest
from spectrum_texts import read_text, saved

from atlas.errors import AtlasError
from atlas.formats import limits
from atlas.formats.spectra import read_spectra
from atlas.formats.structures import iter_structures

GOOD = "BEGIN IONS\nPEPMASS=9\n1 1\nEND IONS\n"


@pytest.mark.parametrize("name", ["a.mgf", "a.msp", "a.csv", "a.ms"])
def test_an_endless_line_is_refused(tmp_path, name):
    with pytest.raises(AtlasError, match="line longer than the limit"):
        read_text(tmp_path, name, "x" * (limits.LINE_CHARACTERS + 2))


@pytest.mark.parametrize(("name", "read"), [("a.mgf", read_spectra), ("a.sdf", iter_structures)])
def test_an_endless_record_is_refused(tmp_path, name, read):
    lines = ("x" * 1023 + "\n") * (limits.RECORD_CHARACTERS // 1000 + 4000)
    with pytest.raises(AtlasError, match="record longer than the limit"):
        list(read(saved(tmp_path, name, "BEGIN IONS\n" + lines)))


def test_a_file_that_expands_out_of_all_proportion_is_refused(tmp_path):
    filler = (b" " * 100_000 + b"\n") * 1200
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.mgf", filler)
    for path in (tmp_path / "a.zip", saved(tmp_path, "a.mgf.gz", gzip.compress(filler[:1_000_000]) * 200)):
        with pytest.raises(AtlasError, match="expands to more than the limit"):
            read_spectra(path)


def test_such_a_file_is_refused_before_its_first_record(tmp_path):
    with pytest.raises(AtlasError, match="expands to more than the limit"):
        next(iter_structures(saved(tmp_path, "a.smi.gz", gzip.compress(b"C\n" * 1_000_000) * 200)))


def test_too_many_peaks_cost_only_their_record(tmp_path):
    records = [GOOD.replace("1 1\n", "1 1\n" * count) for count in (limits.PEAKS_PER_SPECTRUM + 1, 80_000)]
    too_many, large = read_text(tmp_path, "a.mgf", "".join(records))
    assert "more than the limit" in too_many["problem"]
    assert (len(large["mzs"]), large["problem"]) == (80_000, None)

import gzip

import numpy as np
import pytest
from spectrum_texts import mzml_run, mzml_scan, parameter, peaks_of, read_text

from atlas.errors import AtlasError
from atlas.formats import limits


def scan(number, precursor=195.0877, **options):
    return mzml_scan(number, precursor, [138.066, 110.07], [100, 20.5], **options)


def test_fragment_scans_are_read_and_survey_scans_passed_over(tmp_path):
    (row,) = read_text(tmp_path, "a.mzML", mzml_run([scan(1, level=1), scan(2, positive=False, minutes=2.5)]))
    assert peaks_of(row) == [(110.07, 20.5), (138.066, 100)]
    assert (row["spectrum_id"], row["precursor_mz"], row["polarity"]) == ("scan=2", 195.0877, -1)
    assert (row["retention_time_s"], row["collision_energies_ev"]) == (150, [30])


def test_shared_parameters_and_user_parameters_in_a_compressed_run(tmp_path):
    group = f'<referenceableParamGroup id="g">{parameter("negative scan")}</referenceableParamGroup>'
    text = scan(1, user={"molecule_id": "007", "adduct": "M+Cl"})
    text = text.replace(parameter("positive scan"), '<referenceableParamGroupRef ref="g"/>')
    run = mzml_run([text, text], f'<referenceableParamGroupList count="1">{group}</referenceableParamGroupList>')
    rows = read_text(tmp_path, "a.mzML.gz", gzip.compress(run.encode()))
    assert [(row["molecule_id"], row["adduct"], row["polarity"]) for row in rows] == [("007", "[M+Cl]-", -1)] * 2


def test_scans_are_grouped_by_precursor_time_and_polarity(tmp_path):
    scans = [
        scan(1, 195.0877, minutes=1.0),
        scan(2, 195.1100, minutes=1.01),  # another ion
        scan(3, 195.0881, minutes=1.1),
        scan(4, 195.0877, minutes=1.1, positive=False),
        scan(5, 195.0875, minutes=1.2),
        scan(6, 195.0877, minutes=3.0),  # an isomer
    ]
    rows = read_text(tmp_path, "a.mzML", mzml_run(scans))
    assert [row["molecule_id"] for row in rows] == [f"scan={number}" for number in (1, 2, 1, 4, 1, 6)]


def test_unusable_scans_stay_with_their_reasons(tmp_path):
    many = np.ones(limits.PEAKS_PER_SPECTRUM + 10)
    scans = {
        "profile": scan(1, extra=parameter("profile spectrum")),
        "damaged": scan(2).replace("<binary>e", "<binary>A"),
        "MS3": scan(3, level=3),
        "no peaks": mzml_scan(4, 195, [], []),
        "limit": mzml_scan(5, 195, many, many),
        "Numpress": scan(6).replace("zlib compression", "MS-Numpress linear prediction compression"),
    }
    *bad, good = read_text(tmp_path, "a.mzML", mzml_run([*scans.values(), scan(7)]))
    assert [reason in row["problem"] for reason, row in zip(scans, bad, strict=True)] == [True] * len(scans)
    assert good["problem"] is None


def test_a_run_cut_short_is_refused(tmp_path):
    with pytest.raises(AtlasError, match=r"a\.mzML is not valid mzML"):
        read_text(tmp_path, "a.mzML", mzml_run([scan(1), scan(2)])[:-300])

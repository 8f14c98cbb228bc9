import pyarrow.parquet as pq
import pytest

from atlas.chem.energies import stated_energies


def parse_energies(text, precursor_mz, unit=""):
    values, normalised = stated_energies(text or "", unit)
    return tuple(value * precursor_mz / 500 if normalised else value for value in values)


@pytest.mark.parametrize(
    ("text", "energies"),
    [
        ("40", [40]), ("10.0V", [10]), ("23eV", [23]), ("-60,-40,-20", [20, 40, 60]), ("10,20,40 eV", [10, 20, 40]),
        ("[20.0, 40.0]", [20, 40]), ("Ramp 21.1-31.6 eV", [21.1, 31.6]), ("Ramp 22,9-34.3 eV", [22.9, 34.3]),
        ("22,5", [22.5]), ("35HCD", [17.5]), ("45 % (nominal)", [22.5]), ("10(NCE)", [5]), ("hcd30.00", [15]),
        ("HCD (NCE 20-30-40%)", [10, 15, 20]), ("NCE=35% 21eV", [21]), ("HCD 20 eV", [20]), ("35 eV FT-MS II", [35]),
        ("0", []), ("", []), (None, []), ("scaled by m/z", []), ("15, 30 or 90 (nominal)", []), ("20 kV", []),
    ],
)  # fmt: skip
def test_spellings_at_a_precursor_of_250(text, energies):
    assert parse_energies(text, 250.0) == pytest.approx(energies)


def test_a_files_unit_field_overrules_the_text():
    assert parse_energies("20.0 eV", 250.0, "NCE") == (10,)
    assert parse_energies("35", 250.0, "unknown") == ()
    assert parse_energies("6V", 250.0, "unknown") == (6,)


def test_agrees_with_the_librarys_own_reading(shared_data):
    names = ["collision_energy_orig", "precursor_mz", "collision_energy_orig_units", "collision_energy_ev"]
    rows = zip(*pq.read_table(shared_data / "library.parquet", columns=names).to_pydict().values(), strict=True)
    distinct = {(text, unit): (mz, [value for value in theirs or [] if value]) for text, mz, unit, theirs in rows}
    differing = [
        text
        for (text, unit), (mz, theirs) in distinct.items()
        if parse_energies(text, mz, unit) != pytest.approx(theirs, abs=0.06)
    ]
    assert differing == ["Ramp 22,9-34.3 eV"]  # the library takes its decimal comma for a separator

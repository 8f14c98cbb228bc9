import pytest

from atlas.chem.adducts import common_adducts, parse_adduct

CAFFEINE = 194.080376


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("[M+H]+", ["M+H", "[M+H]", "M+H+", "[M + H]+", "(M+H)+", "[M+H]1+", "[M+H]+1", "[m+h]+", "[1M+H]+"]),
        ("[M-H]-", ["M-H", "M-H-", "[M\u2212H]\u2212", "[M-H]1-"]),
        ("[M+CH2O2-H]-", ["[M+FA-H]-", "[M+HCOO]-", "[M+CHO2]-", "M+HCOOH-H", "[M-H+H2CO2]-", "M+formate"]),
        ("[M+C2H4O2-H]-", ["[M+Hac-H]-", "[M+CH3COO]-", "[M+OAc]-"]),
        ("[M+NH4]+", ["[M+H4N]+", "M+NH4+", "[M+NH3+H]+"]),
        ("[M-H2O+H]+", ["[M+H-H2O]+", "M-H20+H", "[M-OH]+"]),
        ("[M-2H2O+H]+", ["[M+H-H4O2]+", "[M+H-2H2O]+"]),
        ("[M+2H]2+", ["M+2H", "[M+2H]++", "[M+2H]+2", "M+2H2+"]),
        ("[2M+Na-2H]-", ["2M-2H+Na"]),
        ("[M]+", ["[Cat]+", "M+", "Cat"]),
        ("[M]+*", ["[M]+.", "M+\u2022", "[M]*+"]),
    ],
)
def test_every_spelling_gives_one_adduct(name, spellings):
    assert parse_adduct(name).name == name
    assert {parse_adduct(spelling) for spelling in spellings} == {parse_adduct(name)}


@pytest.mark.parametrize(
    ("name", "mz", "ion_type"),
    [
        ("[M+H]+", 195.087652, "[M+H]+"),
        ("[M+Na]+", 217.069597, "[M+Na]+"),
        ("[M+K]+", 233.043534, "[M+Na]+"),
        ("[M+NH4]+", 212.114201, "[M+H]+"),
        ("[2M+H]+", 389.168028, "[M+H]+"),
        ("[M+2H]2+", 98.047464, "[M+H]+"),
        ("[M]+*", 194.079827, "[M+H]+"),
        ("[M+Cl]-", 229.049777, "[M-H]-"),
        ("[M+FA-H]-", 239.078579, "[M-H]-"),
        ("[M+Na-2H]-", 215.055044, "[M-H]-"),
    ],
)
def test_ions_of_caffeine(name, mz, ion_type):
    adduct = parse_adduct(name)
    assert adduct.mz(CAFFEINE) == pytest.approx(mz, abs=2e-6)
    assert adduct.neutral_mass(mz) == pytest.approx(CAFFEINE, abs=4e-6)
    assert adduct.ion_type == ion_type


def test_a_permanent_cation_is_found_under_each_of_its_labels():
    cyanidin = 287.055014  # C15H11O6+
    for label, mz in {"[M]+": cyanidin, "[M+H]+": cyanidin, "[M-2H]-": 285.040462, "[M-2H+H2O]-": 303.051026}.items():
        assert parse_adduct(label).neutral_mass(mz) == pytest.approx(cyanidin - 1.007276, abs=2e-6)
    assert [reading.name for reading in parse_adduct("M+").readings] == ["[M]+", "[M]+*"]


def test_the_ion_mode_supplies_or_corrects_a_sign():
    assert parse_adduct("M-C2H3O", -1).name == "[M-C2H3O]-"
    assert parse_adduct("[M-H]+", -1).name == "[M-H]-"
    assert parse_adduct("[M+H]-", 1).name == "[M+H]+"
    with pytest.raises(ValueError, match="contradicts the ion mode"):
        parse_adduct("[M+H]+", -1)


@pytest.mark.parametrize("text", ["", "protonated", "[M+Xx]+", "[0M+H]+", "[M+H]0+", "M+" * 5000, "M-C2H3O"])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="adduct"):
        parse_adduct(text)


def test_common_adducts_keep_to_their_polarity():
    assert {adduct.polarity for adduct in common_adducts(-1)} == {-1}
    assert common_adducts(None) == common_adducts(1) + common_adducts(-1)

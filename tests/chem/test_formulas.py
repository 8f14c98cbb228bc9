import pytest

from atlas.chem.formulas import format_formula, formula_mass, parse_formula


@pytest.mark.parametrize(
    ("text", "hill"),
    [("C8H10N4O2", "C8H10N4O2"), ("CH3COOH", "C2H4O2"), ("NaCl", "ClNa"), ("NH3", "H3N"), ("BrC2H5", "C2H5Br"),
     ("C5H14NO+", "C5H14NO"), ("[C12H14N2]2+", "C12H14N2"), ("C12H14N2+2", "C12H14N2"), ("C6 H12 O6", "C6H12O6")],
)  # fmt: skip
def test_formulas_come_out_in_hill_order(text, hill):
    assert format_formula(parse_formula(text)) == hill


def test_mass_of_caffeine():
    assert formula_mass("C8H10N4O2") == pytest.approx(194.080376, abs=1e-6)


@pytest.mark.parametrize("text", ["", "caffeine", "C6H12O6!", "12"])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="not a formula"):
        parse_formula(text)


def test_an_element_without_a_mass_is_named():
    with pytest.raises(ValueError, match="Pt"):
        formula_mass("H6Cl2N2Pt")

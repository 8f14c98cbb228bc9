import numpy as np
import pytest
from rdkit import Chem

from atlas.report.comparison import Comparison, Fragment, Measured, compare_peaks, separating_peaks
from atlas.report.depiction import BOND_LENGTH, depict
from atlas.report.notation import source_links
from atlas.spectra.tolerance import HIGH_RESOLUTION

MEASURED = Measured("[M+H]+", 200.0, 1, [50.0, 91.055, 105.07, 150.0], [0.2, 1.0, 0.5, 0.9])


def compared(peaks, known=()):
    mz, height = np.array(peaks).reshape(-1, 2).T
    return Comparison(0, "[M+H]+", "atlas", *compare_peaks(MEASURED, mz, height, list(known), HIGH_RESOLUTION))


def test_measured_peaks_take_the_nearest_stored_peak_or_else_a_faint_ion():
    known = [Fragment(91.0542, 0.9, "C7H7", "7f"), Fragment(105.0699, 0.01, "C8H9", "ff")]
    comparison = compared([(91.048, 0.3), (91.0542, 1.0), (150.02, 0.5)], known)
    assert comparison.partners == [-1, 1, 3, -1]
    assert comparison.fragments[1:] == [
        (91.0542, 1.0, "C7H7", "7f"),
        (150.02, 0.5, "", "0"),
        (105.0699, 0, "C8H9", "ff"),
    ]
    assert compared([]).partners == [-1] * 4


def test_only_peaks_that_the_candidates_disagree_on_separate_them():
    first = compared([(50.0, 0.8), (91.055, 1.0), (150.0, 0.8), (170.0, 1.0)])
    other = compared([(91.055, 0.9), (105.07, 0.7)])
    found = [(entry.mz, entry.favours_first) for entry in separating_peaks([MEASURED], [first], [other])]
    # The first predicts 150 well, 170 wrongly, and 50 far too high; only the other predicts 105.
    assert found == [(150.0, True), (170.0, False), (105.07, False), (50.0, False)]


@pytest.mark.parametrize("smiles", ["C", "N#CCc1ccccc1", "C[N+](C)(C)CC(=O)[O-]", "O=c1cc[nH]c2ccccc12", "C=C=CCl"])
def test_a_drawing_has_a_line_for_each_electron_pair_and_a_label_for_each_heteroatom(smiles):
    mol, drawing = Chem.MolFromSmiles(smiles), depict(smiles)
    Chem.Kekulize(mol, clearAromaticFlags=True)
    assert len(drawing.lines) == sum(bond.GetBondTypeAsDouble() for bond in mol.GetBonds())
    labelled = {atom.GetIdx(): atom.GetSymbol() for atom in mol.GetAtoms() if atom.GetSymbol() != "C" or smiles == "C"}
    assert {label.atom: label.symbol for label in drawing.labels} == labelled
    points = np.array(drawing.atoms)
    assert all(abs(np.linalg.norm(points[a] - points[b]) - BOND_LENGTH) < 3 for a, b in drawing.bonds)


def test_labels_carry_hydrogens_and_charges():
    assert [label.before + label.after for label in depict("NC[N+](C)(C)C[O-]").labels] == ["H₂", "⁺", "⁻"]


def test_only_known_forms_of_identifier_become_links():
    links = dict(source_links(["CNP0324146.1", "2244", "javascript:alert(1)"], "coconut", "BSYNRYMUTXBXSQ"))
    assert links["CNP0324146.1"].endswith("/compounds/CNP0324146.1")
    assert links["2244"] is links["javascript:alert(1)"] is None
    assert dict(source_links(["2244"], "pubchem", ""))["CID 2244"] == "https://pubchem.ncbi.nlm.nih.gov/compound/2244"

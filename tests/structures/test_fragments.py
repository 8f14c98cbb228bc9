from itertools import combinations

import numpy as np
import pytest
from rdkit import Chem

from atlas.chem.elements import MASSES
from atlas.structures.fragments import KEY_UNIT, MAX_FRAGMENTS, enumerate_fragments, fragment_masses
from atlas.structures.graphs import Graphs
from atlas.structures.topology import bond_costs, ring_sizes

GLUCOSYL = "C9OC(CO)C(O)C(O)C9O"
# Oleanolic acid with a chain of two sugars on its alcohol and a third on its acid.
SAPONIN = f"CC1(C)CCC2(C(=O)O{GLUCOSYL})CCC3(C)C(=CCC4C5(C)CCC(OC8OC(CO)C(O)C(O)C8O{GLUCOSYL})C(C)(C)C5CCC43C)C2C1"


def fragments_of(smiles):
    atoms, bonds = Graphs.from_smiles([smiles]).molecule(0)
    members, keys, costs = enumerate_fragments(atoms, bonds, bond_costs(atoms, bonds, ring_sizes(len(atoms), bonds)))
    return [frozenset(np.flatnonzero(row).tolist()) for row in members], keys * KEY_UNIT, costs


def pieces_without(mol, bonds):
    cut = Chem.FragmentOnBonds(mol, list(bonds), addDummies=False) if bonds else mol
    return [frozenset(piece) for piece in Chem.GetMolFrags(cut)]


def boundary(mol, atoms):
    return [bond for bond in mol.GetBonds() if (bond.GetBeginAtomIdx() in atoms) != (bond.GetEndAtomIdx() in atoms)]


@pytest.mark.parametrize("smiles", ["CC(=O)OCC", "OC1CCNC1", "Cc1ccc(O)cn1", "C1CC2CCC1O2", "O=c1ccc2cccnc2o1"])
def test_every_single_cleavage_is_found(smiles):
    mol = Chem.MolFromSmiles(smiles)
    ring_bonds = [bond.GetIdx() for bond in mol.GetBonds() if bond.IsInRing()]
    cuts = [(bond.GetIdx(),) for bond in mol.GetBonds()] + list(combinations(ring_bonds, 2))
    expected = {piece for cut in cuts for piece in pieces_without(mol, cut)}
    assert expected <= set(fragments_of(smiles)[0])


def test_fragments_are_distinct_connected_and_weigh_what_their_atoms_do(examples):
    lines = (examples / "compounds.csv").read_text().splitlines()[1:]
    for line in np.random.default_rng(0).choice(lines, 12, replace=False):
        smiles = line.rsplit(",", 1)[1]
        mol = Chem.MolFromSmiles(smiles)
        fragments, masses, costs = fragments_of(smiles)
        assert len(set(fragments)) == len(fragments)
        assert fragments[0] == set(range(mol.GetNumAtoms()))
        assert (np.diff(costs) >= 0).all()
        own = [MASSES[atom.GetSymbol()] + atom.GetTotalNumHs() * MASSES["H"] for atom in mol.GetAtoms()]
        assert masses == pytest.approx([sum(own[atom] for atom in atoms) for atoms in fragments], abs=1e-6)
        for atoms in fragments[::7]:
            assert atoms in pieces_without(mol, [bond.GetIdx() for bond in boundary(mol, atoms)])


def test_a_saponin_loses_three_sugars_and_opens_a_ring_within_the_cap():
    mol = Chem.MolFromSmiles(SAPONIN)
    sugar_rings = {atom for ring in mol.GetSubstructMatches(Chem.MolFromSmarts("O1CCCCC1")) for atom in ring}
    fragments = fragments_of(SAPONIN)[0]
    bare = [atoms for atoms in fragments if atoms.isdisjoint(sugar_rings) and len(atoms) >= 15]
    assert len(fragments) == MAX_FRAGMENTS
    assert any(len(atoms) == 33 for atoms in bare)  # the aglycone
    assert any(bond.IsInRing() for atoms in bare for bond in boundary(mol, atoms))


def test_ring_sizes_agree_with_rdkit():
    smiles = "C1CC1CC1CCC2(CC1)CCc1ccccc1O2"
    mol = Chem.MolFromSmiles(smiles)
    atoms, bonds = Graphs.from_smiles([smiles]).molecule(0)
    numbers = [mol.GetBondBetweenAtoms(int(begin), int(end)).GetIdx() for begin, end, _ in bonds]
    assert ring_sizes(len(atoms), bonds).tolist() == [mol.GetRingInfo().MinBondRingSize(number) for number in numbers]


def test_a_single_atom_is_its_only_fragment():
    masses, costs = fragment_masses("C")
    assert masses == pytest.approx([16.0313], abs=1e-4)
    assert costs.tolist() == [0]

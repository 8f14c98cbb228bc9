"""From a SMILES as a source wrote it to the one structure that the atlas stores."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from rdkit import Chem, RDLogger
from rdkit.Chem import rdinchi, rdMolDescriptors

from atlas.chem.elements import ELECTRON_MASS, ELEMENTS, PROTON_MASS
from atlas.chem.formulas import formula_mass
from atlas.structures.drawing import neutralise, settle_hydrogens

RDLogger.DisableLog("rdApp.*")  # reasons go to the caller

MAX_HEAVY_ATOMS = 250
MAX_SMILES_LENGTH = 5000

# Cutting stereo marks and atom maps from the text spares RDKit the perception of stereo, a third of parsing.
_DECORATION = re.compile(r"@(?:@|(?:TH|AL|SP|TB|OH)\d+)?|[/\\]|:\d+(?=\])")
_ISOTOPE = re.compile(r"\[\d")
_CHARGE = re.compile(r"[+-]\d*\]")
_SALT_BOND = Chem.MolFromSmarts("[$([Li,Na,K,Rb,Cs]),$([Mg,Ca,Sr,Ba,Zn,Al,Ag]-O)]-[#7,#8,#16]")
_SALT_METAL = re.compile(r"\[(?:Li|Na|K|Rb|Cs|Mg|Ca|Sr|Ba|Zn|Al|Ag)")
_CARBON = Chem.MolFromSmarts("[#6]")

# Partners that can outweigh the compound of interest.
_COUNTER_IONS = {
    "acetic": "CC(=O)O",
    "trifluoroacetic": "OC(=O)C(F)(F)F",
    "oxalic": "OC(=O)C(=O)O",
    "maleic or fumaric": "OC(=O)C=CC(=O)O",
    "succinic": "OC(=O)CCC(=O)O",
    "malic": "OC(=O)CC(O)C(=O)O",
    "tartaric": "OC(=O)C(O)C(O)C(=O)O",
    "citric": "OC(=O)CC(O)(CC(=O)O)C(=O)O",
    "gluconic": "OCC(O)C(O)C(O)C(O)C(=O)O",
    "methanesulfonic": "CS(=O)(=O)O",
    "triflic": "OS(=O)(=O)C(F)(F)F",
    "benzenesulfonic": "OS(=O)(=O)c1ccccc1",
    "toluenesulfonic": "Cc1ccc(cc1)S(=O)(=O)O",
    "picric": "Oc1c(cc(cc1[N+](=O)[O-])[N+](=O)[O-])[N+](=O)[O-]",
    "pamoic": "OC(=O)c1cc2ccccc2c(Cc2c(O)c(cc3ccccc23)C(=O)O)c1O",
    "meglumine": "CNCC(O)C(O)C(O)C(O)CO",
    "cyclohexylamine": "NC1CCCCC1",
    "dicyclohexylamine": "C1CCCCC1NC1CCCCC1",
}


class RejectedStructure(ValueError):
    """A structure that the atlas cannot hold. The message is the reason."""


class Structure(NamedTuple):
    smiles: str  # canonical
    inchikey14: str
    formula: str  # without a charge sign
    mass: float  # monoisotopic, of the ion if it is charged
    charge: int
    heavy_atoms: int
    mol: Chem.Mol  # its atoms need not be in the order of `smiles`

    @property
    def search_mass(self) -> float:
        """The mass of the neutral molecule that would give this one by gaining or losing protons."""
        return self.mass - self.charge * PROTON_MASS


# Given a formula and a search mass, the reason to leave a structure out, if there is one.
Screen = Callable[[str, float], str | None]


def standardise(smiles: str, screen: Screen | None = None) -> Structure:
    """The organic parent, without stereo, with neutral acids and bases, in its amide and keto form.

    What `screen` turns away costs a third of the time.
    """
    mol = _parse(smiles)
    try:
        if "." in smiles or _SALT_METAL.search(smiles):
            mol = _organic_parent(mol)
        formula, mass = _checked_formula(mol)
        if _CHARGE.search(smiles):
            neutralise(mol)
            formula, mass = _checked_formula(mol)
        charge = Chem.GetFormalCharge(mol)
        mass -= charge * ELECTRON_MASS
        if screen and (reason := screen(formula, mass - charge * PROTON_MASS)):
            raise RejectedStructure(reason)
        mol = settle_hydrogens(mol)
    except Chem.MolSanitizeException as error:
        raise RejectedStructure("impossible valence or charge") from error
    canonical = Chem.MolToSmiles(mol)
    if _ISOTOPE.search(canonical):
        raise RejectedStructure("isotope label")
    return Structure(canonical, inchikey14(mol), formula, mass, charge, mol.GetNumHeavyAtoms(), mol)


def inchikey14(mol: Chem.Mol) -> str:
    """The first block of the standard InChIKey."""
    inchi = rdinchi.MolToInchi(mol, "-SNon -AuxNone")[0]
    if not inchi:
        raise RejectedStructure("no InChI can be made")
    return rdinchi.InchiToInchiKey(inchi)[:14]


def _parse(smiles: str) -> Chem.Mol:
    if not smiles or smiles.isspace():
        raise RejectedStructure("no SMILES")
    if len(smiles) > MAX_SMILES_LENGTH:
        raise RejectedStructure(f"SMILES longer than {MAX_SMILES_LENGTH} characters")
    text, *rest = smiles.split(maxsplit=1)
    # RDKit would take what follows a space for a name, and what follows a foreign character for nothing.
    readable = text.isascii() and text.isprintable() and (not rest or rest[0].startswith("|"))
    mol = Chem.MolFromSmiles(_DECORATION.sub("", text)) if readable else None
    if mol is None or not mol.GetNumAtoms():
        raise RejectedStructure("invalid SMILES")
    return mol


def _organic_parent(mol: Chem.Mol) -> Chem.Mol:
    salt = Chem.RWMol(mol)
    for metal, partner in mol.GetSubstructMatches(_SALT_BOND):
        salt.RemoveBond(metal, partner)
        salt.GetAtomWithIdx(partner).SetNoImplicit(False)
    parts = [part for part in Chem.GetMolFrags(salt, asMols=True) if part.HasSubstructMatch(_CARBON)]
    if len(parts) < 2:
        return parts[0] if parts else mol
    for part in parts:
        neutralise(part)
    return max(parts, key=_claim_to_be_parent)


def _claim_to_be_parent(part: Chem.Mol) -> tuple[bool, int, str]:
    smiles = Chem.MolToSmiles(part)
    return smiles not in _counter_ions(), part.GetNumHeavyAtoms(), smiles


@cache
def _counter_ions() -> frozenset[str]:
    return frozenset(map(Chem.CanonSmiles, _COUNTER_IONS.values()))


def _checked_formula(mol: Chem.Mol) -> tuple[str, float]:
    if mol.GetNumHeavyAtoms() > MAX_HEAVY_ATOMS:
        raise RejectedStructure(f"more than {MAX_HEAVY_ATOMS} heavy atoms")
    return _checked_elements(rdMolDescriptors.CalcMolFormula(mol))


@lru_cache(maxsize=65536)
def _checked_elements(charged_formula: str) -> tuple[str, float]:
    formula = re.split("[+-]", charged_formula)[0]
    if "*" in formula:
        raise RejectedStructure("R group or unknown atom")
    symbols = re.findall("[A-Z][a-z]*", formula)
    if "C" not in symbols:
        raise RejectedStructure("no carbon")
    if foreign := [symbol for symbol in symbols if symbol not in ELEMENTS]:
        raise RejectedStructure(f"unsupported element {foreign[0]}")
    return formula, formula_mass(formula)

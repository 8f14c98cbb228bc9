"""Formulas as chemists write them, and where a structure can be looked up."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_SUBSCRIPTS = str.maketrans("0123456789+-", "₀₁₂₃₄₅₆₇₈₉⁺⁻")
_SUPERSCRIPTS = str.maketrans("0123456789+-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻")

_PUBCHEM = "https://pubchem.ncbi.nlm.nih.gov"
_PAGES = {
    r"(CNP\d{7}(?:\.\d+)?)": "https://coconut.naturalproducts.net/compounds/{}",
    r"CID[:_ ]?(\d+)": _PUBCHEM + "/compound/{}",
    r"(CHEBI:\d+)": "https://www.ebi.ac.uk/chebi/{}",
    r"(HMDB\d+)": "https://hmdb.ca/metabolites/{}",
    r"(NPA\d{6})": "https://www.npatlas.org/explore/compounds/{}",
    r"(LM[A-Z]{2}\w{8,10})": "https://www.lipidmaps.org/databases/lmsd/{}",
}
_MOST_IDENTIFIERS = 4


class Link(NamedTuple):
    text: str
    address: str | None


def subscripted(formula: str) -> str:
    """`C7H7+` as `C₇H₇⁺`."""
    return formula.translate(_SUBSCRIPTS)


def raised_charge(charge: int) -> str:
    return ((str(abs(charge)) if abs(charge) > 1 else "") + "+" * (charge > 0) + "-" * (charge < 0)).translate(
        _SUPERSCRIPTS
    )


def source_links(identifiers: Sequence[str], tier: str, inchikey14: str) -> list[Link]:
    """The first identifiers, linked where their form tells their database, and a PubChem search for the skeleton."""
    numbers_are_cids = re.search("pubchem|cid", tier, re.IGNORECASE)
    links = []
    for identifier in identifiers[:_MOST_IDENTIFIERS]:
        text = f"CID {identifier}" if numbers_are_cids and identifier.isdigit() else identifier
        pages = (page.format(found[1]) for form, page in _PAGES.items() if (found := re.fullmatch(form, text)))
        links.append(Link(text, next(pages, None)))
    if len(identifiers) > _MOST_IDENTIFIERS:
        links.append(Link(f"and {len(identifiers) - _MOST_IDENTIFIERS} more", None))
    return [*links, Link("Search PubChem", f"{_PUBCHEM}/#query={inchikey14}")]

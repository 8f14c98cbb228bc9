"""Elements, formulas, adducts and collision energies."""

"""An epoch's batches: which views, which of their spectra, and which decoys."""

import numpy as np

from atlas.chem.adducts import DEFAULT_ION_TYPES
from atlas.training.isomers import Isomers
from atlas.training.library import Library
from atlas.training.losses import Example

_SPECTRA_PER_VIEW = 6
_BATCHES_SORTED_TOGETHER = 12


def draw_batches(
    library: Library, isomers: Isomers, views: np.ndarray, *, batch_size: int, decoys: int, rng: np.random.Generator
) -> list[tuple[str, list[Example]]]:
    """Each batch has one ion type, and molecules of about one size, so that little is padding."""
    batches = []
    for kind, ion_type in enumerate(DEFAULT_ION_TYPES):
        chosen = rng.permutation(views[library.view_ion_types[views] == kind])
        blocks = np.arange(len(chosen)) // (batch_size * _BATCHES_SORTED_TOGETHER)
        chosen = chosen[np.lexsort((library.graphs.sizes[library.view_molecules[chosen]], blocks))]
        for start in range(0, len(chosen), batch_size):
            examples = [_example(library, isomers, view, decoys, rng) for view in chosen[start : start + batch_size]]
            batches.append((ion_type, examples))
    return [batches[place] for place in rng.permutation(len(batches))]


def _example(library: Library, isomers: Isomers, view: int, decoys: int, rng: np.random.Generator) -> Example:
    molecule = library.view_molecules[view]
    spectra = rng.permutation(np.arange(*library.view_offsets[view : view + 2]))[:_SPECTRA_PER_VIEW]
    others = isomers.of(molecule)
    # Draws without replacement that favour look-alikes, which are the hard decoys.
    drawn = np.argsort(rng.exponential(np.sqrt(1 + np.arange(len(others)))))[:decoys]
    return Example(np.append(molecule, others[drawn]), spectra)

"""The forward model: a molecule to a few basis spectra, which the measuring conditions mix."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from atlas.chem.adducts import DEFAULT_ION_TYPES, parse_adduct
from atlas.chem.elements import ELECTRON_MASS, MASSES
from atlas.models.conditions import CONDITION_FEATURES
from atlas.models.inputs import ATOM_FEATURES, EDGE_FEATURES, FRAGMENT_FEATURES, ION_FEATURES, Batch
from atlas.models.ions import HYDROGEN_SHIFTS, SMALL_LOSS_KEYS
from atlas.spectra.cleaning import PRECURSOR_MARGIN_DA

# Each ion type's series of peaks, as m/z less the ion formula's mass. A sodiated molecule's fragments keep the
# sodium in place of a proton, or lose it.
SERIES = {
    "[M+H]+": (-ELECTRON_MASS,),
    "[M-H]-": (ELECTRON_MASS,),
    "[M+Na]+": (MASSES["Na"] - MASSES["H"] - ELECTRON_MASS, -ELECTRON_MASS),
}

_CHARGE_SITES = 4
_MAX_LOGIT = 15.0
_RARE = 0.02  # how likely an untrained network finds an ion that no fragment gives


@dataclass(frozen=True)
class Shape:
    width: int = 192
    layers: int = 5
    fragment_width: int = 128
    ion_width: int = 48
    bases: int = 3
    words: int = 3072
    proposed_words: int = 512
    dropout: float = 0.1


class Encoding(NamedTuple):
    molecules: Tensor
    fragments: Tensor
    ions: Tensor


class Bases(NamedTuple):
    """Peaks are ions, once for each series."""

    mz: Tensor  # (molecules, peaks)
    shares: Tensor  # (molecules, bases, peaks), summing to 1 over the peaks
    fragment_weights: Tensor  # (molecules, series x bases, shifts x fragments)


def fast_precision(device: torch.device) -> torch.autocast:
    """Half precision where the hardware has it: four times the speed."""
    native = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


class _MessagePassing(nn.Module):
    """Gathers and sums are products with one-hot matrices, which are fast and repeatable on every device."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width = shape.width
        self.norm = nn.LayerNorm(width)
        self.ends = nn.Linear(width, 2 * width, bias=False)
        self.edge = nn.Linear(width, width)
        self.whole = nn.Linear(width, width, bias=False)
        self.update = nn.Sequential(nn.Linear(2 * width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width))
        self.dropout = nn.Dropout(shape.dropout)

    def forward(self, atoms: Tensor, edges: Tensor, ends: Tensor, mean: Tensor) -> tuple[Tensor, Tensor]:
        normed = self.norm(atoms)
        by_end = torch.cat(self.ends(normed).chunk(2, -1), 1)
        messages = functional.silu(ends @ by_end + self.edge(edges))
        received = ends[..., : atoms.shape[1]].mT @ messages + self.whole(mean @ normed)
        return atoms + self.dropout(self.update(torch.cat([normed, received], -1))), edges + messages


class _IonTypeHead(nn.Module):
    def __init__(self, shape: Shape, series: int) -> None:
        super().__init__()
        self.outputs = series * (2 * shape.bases + len(SMALL_LOSS_KEYS))
        self.fragment_gate = nn.Linear(shape.width, shape.fragment_width)
        self.shifts = nn.Linear(shape.fragment_width, series * shape.bases * len(HYDROGEN_SHIFTS))
        self.ion_weights = nn.Linear(shape.width, self.outputs * shape.ion_width)
        self.mixture = nn.Linear(shape.width, shape.bases + 1)
        nn.init.normal_(self.ion_weights.bias, std=1.0)


class Network(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        width, fragment_width = shape.width, shape.fragment_width
        self.atom_input = nn.Linear(ATOM_FEATURES, width)
        self.edge_input = nn.Linear(EDGE_FEATURES, width)
        self.passes = nn.ModuleList(_MessagePassing(shape) for _ in range(shape.layers))
        self.norm = nn.LayerNorm(width)
        self.charge_sites = nn.Linear(width, _CHARGE_SITES)
        self.readout = nn.Sequential(
            nn.Linear((2 + _CHARGE_SITES) * width, width), nn.SiLU(), nn.Dropout(shape.dropout)
        )
        self.kept_and_lost = nn.Linear(width, 2 * fragment_width)
        self.cut = nn.Sequential(nn.Linear(3 * width, 2 * width), nn.SiLU(), nn.Linear(2 * width, fragment_width))
        self.fragment_input = nn.Linear(FRAGMENT_FEATURES + _CHARGE_SITES, fragment_width, bias=False)
        self.fragment_context = nn.Linear(width, fragment_width)
        self.fragment_hidden = nn.Linear(fragment_width, fragment_width)
        self.ion_input = nn.Linear(ION_FEATURES, shape.ion_width)
        self.words = nn.Parameter(torch.zeros(2 * (shape.words + 1), shape.ion_width))
        self.heads = nn.ModuleList(_IonTypeHead(shape, len(SERIES[ion_type])) for ion_type in DEFAULT_ION_TYPES)
        self.condition_input = nn.Linear(CONDITION_FEATURES, width)
        self.condition_context = nn.Linear(width, width)

    def encode(self, batch: Batch) -> Encoding:
        """Everything that the ion types share."""
        with fast_precision(self.words.device):
            atoms, edges = self.atom_input(batch.atoms), self.edge_input(batch.edges)
            dtype = edges.dtype
            real = batch.atoms[..., :1].mT.to(dtype)
            sizes = real.sum(-1, keepdim=True)
            one_hot = functional.one_hot(batch.ends, atoms.shape[1]).to(dtype) * batch.edges[:, None, :, :1].to(dtype)
            sources, targets = one_hot.unbind(1)
            ends, mean = torch.cat([sources, targets], -1), real / sizes
            for layer in self.passes:
                atoms, edges = layer(atoms, edges, ends, mean)
            atoms = self.norm(atoms).to(dtype)

            sites = self.charge_sites(atoms).mT.masked_fill(real == 0, -torch.inf).softmax(-1).to(dtype)
            molecules = self.readout((torch.cat([mean, real / 24, sites], 1) @ atoms).flatten(1))

            kept = batch.members.to(dtype)
            kept_sizes = kept.sum(-1, keepdim=True)
            pooling = [kept / kept_sizes.clamp(min=1), (real - kept) / (sizes - kept_sizes).clamp(min=1)]
            pooling += [batch.cuts.to(dtype), batch.fragments.to(dtype), (kept @ sites.mT + 0.02).log().to(dtype)]
            # The context rides on the kept atoms, whose pooling weights sum to 1.
            as_kept, as_lost = self.kept_and_lost(atoms).chunk(2, -1)
            parts = [as_kept + self.fragment_context(molecules)[:, None], as_lost]
            parts += [self.cut(torch.cat([sources @ atoms, targets @ atoms, edges], -1))]
            parts += [self.fragment_input.weight.T.to(dtype).expand(len(atoms), -1, -1)]
            fragments = (torch.cat(pooling, -1) @ torch.cat(parts, 1)).relu_()
            fragments = self.fragment_hidden(fragments).relu_()

            words = batch.words.mT + torch.tensor([0, self.shape.words + 1], device=atoms.device)
            embedded = functional.embedding_bag(words.flatten(0, 1), self.words, mode="sum").to(dtype)
            ions = (self.ion_input(batch.ions) + embedded.unflatten(0, words.shape[:2])).relu_()
        return Encoding(molecules, fragments, ions)

    def decode(self, batch: Batch, encoding: Encoding, ion_type: str) -> Bases:
        head = self._head(ion_type)
        size, ion_count = batch.masses.shape
        series, bases = len(SERIES[ion_type]), self.shape.bases
        with fast_precision(self.words.device):
            # Each molecule gets its own last layers, which costs far less than conditioning every row.
            shift_weights = head.shifts.weight * (1 + head.fragment_gate(encoding.molecules))[:, None]
            shift_logits = shift_weights @ encoding.fragments.mT
            ion_weights = head.ion_weights(encoding.molecules).view(size, head.outputs, -1) / self.shape.ion_width**0.5
            ion_logits = ion_weights @ encoding.ions.mT

        weights = (shift_logits.float() + head.shifts.bias[:, None]).clamp(-2 * _MAX_LOGIT, _MAX_LOGIT).exp()
        weights = weights.view(size, series * bases, -1)
        ion_of = batch.fragment_ions.view(size, 1, -1).expand_as(weights)
        summed = weights.new_zeros(size, series * bases, ion_count).scatter_add(2, ion_of, weights)

        factors = ion_logits.float().clamp(-2 * _MAX_LOGIT, _MAX_LOGIT).exp().view(size, series, -1, ion_count)
        bias, unexplained, rates = factors.split([bases, bases, len(SMALL_LOSS_KEYS)], 2)
        mz = batch.masses[:, None] + batch.masses.new_tensor(SERIES[ion_type])[:, None]
        real = (batch.masses > 0)[:, None, None]
        shares = (summed.view(size, series, bases, -1) * bias + _RARE * unexplained) * real
        parents = batch.parents.view(size, 1, 1, -1).expand(-1, series, bases, -1)
        inherited = shares.gather(3, parents).view(size, series, bases, -1, ion_count)
        shares = shares + _RARE * (inherited * rates[:, :, None]).sum(3)

        limit = parse_adduct(ion_type).shift + batch.molecule_masses - PRECURSOR_MARGIN_DA
        shares = (shares * (mz < limit[:, None, None])[:, :, None]).transpose(1, 2).flatten(2)
        return Bases(mz.flatten(1), shares / (shares.sum(-1, keepdim=True) + 1e-20), weights)

    def mix(self, molecules: Tensor, conditions: Tensor, ion_type: str) -> Tensor:
        """Log shares of the bases and, last, of the surviving precursor."""
        hidden = functional.silu(self.condition_input(conditions) * 3 + self.condition_context(molecules.float()))
        return self._head(ion_type).mixture(hidden).log_softmax(-1)

    def _head(self, ion_type: str) -> _IonTypeHead:
        return cast(_IonTypeHead, self.heads[DEFAULT_ION_TYPES.index(ion_type)])

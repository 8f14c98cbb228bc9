"""Predicted spectra for standardised SMILES."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from atlas.chem.adducts import DEFAULT_ION_TYPES, parse_adduct
from atlas.chem.elements import ELEMENTS
from atlas.chem.formulas import format_formula
from atlas.errors import AtlasError
from atlas.models.conditions import describe_conditions
from atlas.models.folder import BUNDLED, PREDICTOR_WEIGHTS
from atlas.models.inputs import Batch, Molecule, collate, featurise
from atlas.models.ions import Vocabulary
from atlas.models.network import Bases, Encoding, Network, Shape
from atlas.models.weights import read_weights, write_weights
from atlas.spectra.peaks import Peaks, offsets_from_counts
from atlas.structures.graphs import Graphs

FORMAT_VERSION = 1
DEFAULT_ENERGIES_EV = (20.0, 40.0, 60.0)

_INSTRUMENTS = ("QTOF", "Orbitrap")  # averaged, since an atlas serves both
_BATCH_SIZE = 16
_FAINTEST = 0.004  # of the base peak, after the square root


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.lower().partition(":")
    if kind not in ("cpu", "cuda") or not (number or "0").isdigit():
        raise AtlasError(f"{name!r} is not a device: use auto, cpu, cuda or cuda:1")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise AtlasError(f"torch sees no device {name!r} here: use cpu, or install a CUDA build of torch")
    return torch.device(name.lower())


class Predictor:
    def __init__(self, network: Network, vocabulary: Vocabulary) -> None:
        self.network = network
        self.vocabulary = vocabulary

    @classmethod
    def load(cls, folder: Path | str | None = None, *, device: str = "auto") -> "Predictor":
        """Read a model folder; the bundled one by default."""
        path = Path(folder or BUNDLED) / PREDICTOR_WEIGHTS
        arrays = read_weights(path, FORMAT_VERSION)
        shape = Shape(**{field.name: arrays.pop(f"shape/{field.name}").item() for field in fields(Shape)})
        vocabulary = Vocabulary.of(arrays.pop("ions"), arrays.pop("losses"), shape.proposed_words)
        network = Network(shape)
        network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return cls(network.to(choose_device(device)).eval(), vocabulary)

    def save(self, folder: Path) -> None:
        arrays = {name: tensor.cpu().half().numpy() for name, tensor in self.network.state_dict().items()}
        arrays |= {f"shape/{name}": np.array(value) for name, value in asdict(self.network.shape).items()}
        arrays |= {"ions": self.vocabulary.ions.astype(np.int16), "losses": self.vocabulary.losses.astype(np.int16)}
        write_weights(folder / PREDICTOR_WEIGHTS, arrays, FORMAT_VERSION)

    def prepare(self, graphs: Graphs, rows: Sequence[int] | np.ndarray) -> tuple[list[Molecule], Batch]:
        molecules = [featurise(*graphs.molecule(row), self.vocabulary) for row in rows]
        return molecules, collate(molecules, self.network.words.device)

    @torch.inference_mode()
    def predict(
        self,
        smiles: Sequence[str] | Graphs,
        *,
        ion_types: Sequence[str] = DEFAULT_ION_TYPES,
        energies_ev: Sequence[float] = DEFAULT_ENERGIES_EV,
        top: int = 50,
    ) -> dict[str, Peaks]:
        """One spectrum per molecule and ion type, merged over the energies. Intensities are square roots."""
        graphs = smiles if isinstance(smiles, Graphs) else Graphs.from_smiles(smiles)
        order = np.argsort(graphs.sizes, kind="stable")  # molecules of a size need little padding
        mz, intensity = np.zeros((2, len(ion_types), len(order), top), np.float32)
        for start in range(0, len(order), _BATCH_SIZE):
            rows = order[start : start + _BATCH_SIZE]
            _, batch = self.prepare(graphs, rows)
            encoding = self.network.encode(batch)
            for kind, ion_type in enumerate(ion_types):
                _, _, positions, heights = self._strongest(batch, encoding, ion_type, energies_ev, top)
                mz[kind, rows, : heights.shape[1]], intensity[kind, rows, : heights.shape[1]] = positions, heights
        shown = intensity >= _FAINTEST
        return {
            ion_type: Peaks(
                mz[kind][shown[kind]], intensity[kind][shown[kind]], offsets_from_counts(shown[kind].sum(1))
            )
            for kind, ion_type in enumerate(ion_types)
        }

    @torch.inference_mode()
    def annotate(
        self, smiles: str, ion_type: str, *, energies_ev: Sequence[float] = DEFAULT_ENERGIES_EV, top: int = 50
    ) -> pa.Table:
        """One spectrum, with each peak's formula and the atoms of its likeliest fragment (none if no fragment fits)."""
        (molecule,), batch = self.prepare(Graphs.from_smiles([smiles]), [0])
        bases, peaks, mz, intensity = self._strongest(batch, self.network.encode(batch), ion_type, energies_ev, top)
        shown = intensity[0] >= _FAINTEST
        ion_of = batch.fragment_ions.flatten().cpu().numpy()
        weights = bases.fragment_weights[0].unflatten(0, (-1, self.network.shape.bases)).sum(1).cpu().numpy()
        formulas, atoms = [], []
        for peak in peaks[0, shown]:
            series, ion = divmod(peak, batch.masses.shape[1])
            if series == len(weights):
                counts, gained, fragment = molecule.total, parse_adduct(ion_type).composition, molecule.members[0]
            else:
                counts, gained = molecule.counts[ion], {"Na": 1, "H": -1} if series + 1 < len(weights) else {}
                likeliest = np.argmax(weights[series] * (ion_of == ion))
                fragment = molecule.members[likeliest % batch.members.shape[1]] * (ion_of[likeliest] == ion)
            formula = dict(zip(ELEMENTS, counts.tolist(), strict=True)) | {"Na": 0}
            formula = {symbol: count + gained.get(symbol, 0) for symbol, count in formula.items()}
            formulas.append(format_formula({s: n for s, n in formula.items() if n}) + ion_type[-1])
            atoms.append(np.flatnonzero(fragment))
        return pa.table(
            {
                "mz": mz[0, shown],
                "intensity": intensity[0, shown],
                "formula": pa.array(formulas, pa.string()),
                "atoms": pa.array(atoms, pa.list_(pa.int32())),
            }
        )

    def _strongest(
        self, batch: Batch, encoding: Encoding, ion_type: str, energies_ev: Sequence[float], top: int
    ) -> tuple[Bases, np.ndarray, np.ndarray, np.ndarray]:
        """The top peaks by m/z: their places among the bases' peaks (the precursor is last), m/z and intensity."""
        if ion_type not in DEFAULT_ION_TYPES:
            raise AtlasError(f"the predictor has no ion type {ion_type}: use {', '.join(DEFAULT_ION_TYPES)}")
        adduct = parse_adduct(ion_type)
        bases = self.network.decode(batch, encoding, ion_type)
        conditions = [describe_conditions(adduct, [energy], name) for energy in energies_ev for name in _INSTRUMENTS]
        mixed = self.network.mix(encoding.molecules[:, None], bases.shares.new_tensor(np.array(conditions)), ion_type)
        mixture = mixed.exp().mean(1, keepdim=True)
        shares = torch.cat([mixture[..., :-1] @ bases.shares, mixture[..., -1:]], -1)[:, 0]
        heights, peaks = shares.topk(min(top, shares.shape[1]))
        all_mz = torch.cat([bases.mz, batch.molecule_masses[:, None] + adduct.shift], -1)
        mz, by_mz = all_mz.gather(1, peaks).sort(stable=True)
        heights = (heights / heights[:, :1]).gather(1, by_mz)
        return bases, peaks.gather(1, by_mz).cpu().numpy(), mz.cpu().numpy(), heights.cpu().numpy()

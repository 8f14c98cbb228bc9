"""Predicted spectra for standardised SMILES."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch

from atlas.chem.adducts import DEFAULT_ION_TYPES, parse_adduct
from atlas.errors import AtlasError
from atlas.models.conditions import describe_conditions
from atlas.models.folder import BUNDLED, PREDICTOR_WEIGHTS
from atlas.models.inputs import Batch, Molecule, prepare
from atlas.models.ions import Vocabulary
from atlas.models.network import Encoding, Network, Shape
from atlas.models.peak_origins import trace_peaks
from atlas.models.weights import in_eight_bits, read_weights, write_weights
from atlas.spectra.peaks import Peaks, offsets_from_counts
from atlas.structures.graphs import Graphs

FORMAT_VERSION = 2  # 1 had a single network, with no number before its names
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


class _Strongest(NamedTuple):
    """A row for each molecule of a batch, with its top peaks in order of m/z."""

    places: np.ndarray  # among the peaks of `Bases`, after which comes the precursor
    mz: np.ndarray
    intensity: np.ndarray
    fragment_weights: torch.Tensor  # of one network, as in `Bases`


class Predictor:
    """The mean of networks that were trained apart. They share a shape and a vocabulary, and so their inputs."""

    def __init__(self, networks: Sequence[Network], vocabulary: Vocabulary) -> None:
        self.networks = list(networks)
        self.vocabulary = vocabulary

    @classmethod
    def load(cls, folder: Path | str | None = None, *, device: str = "auto") -> "Predictor":
        """Read a model folder; the bundled one by default."""
        arrays = read_weights(Path(folder or BUNDLED) / PREDICTOR_WEIGHTS, FORMAT_VERSION)
        shape = Shape(**{field.name: arrays.pop(f"shape/{field.name}").item() for field in fields(Shape)})
        vocabulary = Vocabulary.of(arrays.pop("ions"), arrays.pop("losses"), shape.proposed_words)
        states: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        for path in sorted(arrays):
            number, _, name = path.rpartition("/")
            states[number][name] = torch.from_numpy(arrays[path])
        networks = [Network(shape).to(choose_device(device)).eval() for _ in states]
        for network, state in zip(networks, states.values(), strict=True):
            network.load_state_dict(state)
        return cls(networks, vocabulary)

    def save(self, folder: Path) -> None:
        arrays = {f"shape/{name}": np.array(value) for name, value in asdict(self.networks[0].shape).items()}
        arrays |= {"ions": self.vocabulary.ions.astype(np.int16), "losses": self.vocabulary.losses.astype(np.int16)}
        for number, network in enumerate(self.networks):
            arrays |= in_eight_bits({f"{number}/{name}": t.cpu().numpy() for name, t in network.state_dict().items()})
        write_weights(folder / PREDICTOR_WEIGHTS, arrays, FORMAT_VERSION)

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
        mz, intensity = np.zeros((2, len(ion_types), len(graphs.sizes), top), np.float32)
        for rows, _, batch, encodings in self._encode(graphs):
            for kind, ion_type in enumerate(ion_types):
                _, positions, heights, _ = self._strongest(batch, encodings, ion_type, energies_ev, top)
                mz[kind, rows, : heights.shape[1]], intensity[kind, rows, : heights.shape[1]] = positions, heights
        shown = intensity >= _FAINTEST
        return {
            ion_type: Peaks(
                mz[kind][shown[kind]], intensity[kind][shown[kind]], offsets_from_counts(shown[kind].sum(1))
            )
            for kind, ion_type in enumerate(ion_types)
        }

    def annotate(
        self, smiles: str, ion_type: str, *, energies_ev: Sequence[float] = DEFAULT_ENERGIES_EV, top: int = 50
    ) -> pa.Table:
        """One spectrum, with each peak's formula and the atoms of its likeliest fragment (none if no fragment fits)."""
        return self.annotate_all([smiles], ion_types=[ion_type], energies_ev=energies_ev, top=top)[ion_type][0]

    @torch.inference_mode()
    def annotate_all(
        self,
        smiles: Sequence[str],
        *,
        ion_types: Sequence[str] = DEFAULT_ION_TYPES,
        energies_ev: Sequence[float] = DEFAULT_ENERGIES_EV,
        top: int = 50,
    ) -> dict[str, list[pa.Table]]:
        """What `annotate` gives, for each ion type and molecule."""
        tables = {}
        for rows, molecules, batch, encodings in self._encode(Graphs.from_smiles(smiles)):
            for ion_type in ion_types:
                places, mz, intensity, weights = self._strongest(batch, encodings, ion_type, energies_ev, top)
                by_series = weights.unflatten(1, (-1, self.networks[0].shape.bases)).sum(2).cpu().numpy()
                for place, (row, molecule) in enumerate(zip(rows, molecules, strict=True)):
                    shown = intensity[place] >= _FAINTEST
                    series, ions = np.divmod(places[place, shown], batch.masses.shape[1])
                    origins = trace_peaks(molecule, ion_type, series, ions, by_series[place])
                    peaks = {"mz": mz[place, shown], "intensity": intensity[place, shown]}
                    tables[ion_type, row] = pa.table(peaks | origins)
        return {ion_type: [tables[ion_type, row] for row in range(len(smiles))] for ion_type in ion_types}

    def _encode(self, graphs: Graphs) -> Iterator[tuple[np.ndarray, list[Molecule], Batch, list[Encoding]]]:
        order = np.argsort(graphs.sizes, kind="stable")  # molecules of a size need little padding
        for start in range(0, len(order), _BATCH_SIZE):
            rows = order[start : start + _BATCH_SIZE]
            molecules, batch = prepare(graphs, rows, self.vocabulary, self.networks[0].words.device)
            yield rows, molecules, batch, [network.encode(batch) for network in self.networks]

    def _strongest(
        self, batch: Batch, encodings: list[Encoding], ion_type: str, energies_ev: Sequence[float], top: int
    ) -> _Strongest:
        if ion_type not in DEFAULT_ION_TYPES:
            raise AtlasError(f"the predictor has no ion type {ion_type}: use {', '.join(DEFAULT_ION_TYPES)}")
        adduct = parse_adduct(ion_type)
        conditions = [describe_conditions(adduct, [energy], name) for energy in energies_ev for name in _INSTRUMENTS]
        spectra = []
        for network, encoding in zip(self.networks, encodings, strict=True):
            bases = network.decode(batch, encoding, ion_type)
            mixed = network.mix(encoding.molecules[:, None], bases.shares.new_tensor(np.array(conditions)), ion_type)
            mixture = mixed.exp().mean(1, keepdim=True)
            spectra.append(torch.cat([mixture[..., :-1] @ bases.shares, mixture[..., -1:]], -1)[:, 0])
        shares = torch.stack(spectra).mean(0)
        heights, places = shares.topk(min(top, shares.shape[1]))
        all_mz = torch.cat([bases.mz, batch.molecule_masses[:, None] + adduct.shift], -1)
        mz, by_mz = all_mz.gather(1, places).sort(stable=True)
        places, heights = places.gather(1, by_mz), (heights / heights[:, :1]).gather(1, by_mz)
        return _Strongest(places.cpu().numpy(), mz.cpu().numpy(), heights.cpu().numpy(), bases.fragment_weights)

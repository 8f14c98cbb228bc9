"""Muon for the hidden matrices and AdamW for the rest, with a state that saves without pickles."""

import torch

from atlas.models.network import Network
from atlas.training.cache import Arrays

_WARM_UP = 0.02  # of the run


class Optimiser:
    def __init__(self, network: Network, *, learning_rate: float, weight_decay: float) -> None:
        self._network, self._learning_rate = network, learning_rate
        named = dict(network.named_parameters())
        hidden = [
            name
            for name, weights in named.items()
            if weights.ndim == 2 and min(weights.shape) >= 64 and not name.startswith(("words", "heads"))
        ]
        matrices = [named.pop(name) for name in hidden]
        self._parts = [
            torch.optim.Muon(matrices, weight_decay=weight_decay, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(named.values(), weight_decay=weight_decay, betas=(0.9, 0.99), fused=True),
        ]

    def step(self, loss: torch.Tensor, progress: float) -> None:
        """`progress` runs from 0 to 1, and the learning rate falls to nothing with it."""
        self._network.zero_grad()
        loss.backward()
        if not torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0, foreach=True).isfinite():
            return
        for part in self._parts:
            part.param_groups[0]["lr"] = self._learning_rate * min(0.05 + progress / _WARM_UP, 1 - progress)
            part.step()

    def state(self) -> Arrays:
        """The network's weights and the optimisers' moments."""
        tensors = {f"network/{name}": tensor for name, tensor in self._network.state_dict().items()}
        for number, part in enumerate(self._parts):
            for parameter, moments in part.state_dict()["state"].items():
                tensors |= {f"{number}/{parameter}/{name}": tensor for name, tensor in moments.items()}
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    def restore(self, arrays: Arrays) -> None:
        weights = {}
        states = [part.state_dict() for part in self._parts]
        for path, array in arrays.items():
            match path.split("/"):
                case ["network", name]:
                    weights[name] = torch.from_numpy(array)
                case [number, parameter, name]:
                    states[int(number)]["state"].setdefault(int(parameter), {})[name] = torch.from_numpy(array)
        self._network.load_state_dict(weights)
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)

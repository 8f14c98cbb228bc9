"""What a training run may vary."""

from dataclasses import dataclass, field

from atlas.models.network import Shape


@dataclass(frozen=True)
class Settings:
    epochs: int = 20
    ranking_epochs: int = 4  # the last of the epochs, which also set each molecule against decoys
    decoys: int = 3
    ranking_weight: float = 1.0
    batch_size: int = 32
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    validation_share: float = 0.05  # of the formulas
    seed: int = 0
    shape: Shape = field(default_factory=Shape)


FINE_TUNING = Settings(epochs=4, learning_rate=1e-3)

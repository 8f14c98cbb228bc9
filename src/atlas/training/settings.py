"""What a training run may vary."""

from dataclasses import dataclass, field

from atlas.models.network import Shape


@dataclass(frozen=True)
class Settings:
    epochs: int = 14
    ranking_share: float = 0.3  # the last epochs also set each molecule against decoys, at three times the cost
    decoys: int = 3
    ranking_weight: float = 3.0
    batch_size: int = 32  # molecules; half as many with decoys
    learning_rate: float = 3e-3
    weight_decay: float = 0.2
    validation_share: float = 0.05  # of the formulas
    seed: int = 0
    shape: Shape = field(default_factory=Shape)
    networks: int = 2  # each trained apart, from the next seed; a fine-tuned model keeps those that it has


FINE_TUNING = Settings(epochs=3, ranking_share=1.0, learning_rate=1e-3)

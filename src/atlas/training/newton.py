"""Newton's method for the small models that calibrate. It needs no torch, which cannot share a process with FAISS."""

from collections.abc import Callable

import numpy as np

Objective = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]  # loss, gradient, curvature

_MOST_STEPS = 40
_ENOUGH = 1e-2  # nats


def minimise(objective: Objective, start: np.ndarray, penalty: np.ndarray | float) -> np.ndarray:
    """The least of the objective plus `penalty / 2` times the squared distance from the start."""
    penalty = np.broadcast_to(penalty, start.shape)
    best, least, step = start.astype(np.float64), np.inf, np.zeros(len(start))
    for _ in range(_MOST_STEPS):
        moved = best + step - start
        loss, gradient, curvature = objective(best + step)
        loss += penalty @ moved**2 / 2
        if not loss < least + _ENOUGH:  # too far, perhaps to NaN
            step /= 4
            continue
        best, gain, least = best + step, least - loss, loss
        if gain < _ENOUGH:
            break
        step = -np.linalg.solve(curvature + np.diag(penalty), gradient + penalty * moved)
    return best


def fit_logistic(
    columns: np.ndarray,
    labels: np.ndarray,
    *,
    start: np.ndarray,
    penalty: np.ndarray | float,
    weights: np.ndarray | float = 1.0,
) -> np.ndarray:
    def objective(coefficients: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        log_odds = columns @ coefficients
        softplus = np.logaddexp(0, log_odds)
        chances = np.exp(log_odds - softplus)
        loss = np.sum(weights * (softplus - labels * log_odds))
        return loss, (weights * (chances - labels)) @ columns, (weights * chances * (1 - chances) * columns.T) @ columns

    return minimise(objective, start, penalty)

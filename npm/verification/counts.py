import numpy as np

from npm.verification.outcomes import count_outcomes


def contingency(forecast: np.ndarray, observed: np.ndarray, groups: np.ndarray, size: int) -> np.ndarray:
    return np.stack(count_outcomes(forecast, observed, groups=groups, group_count=size), axis=-1)

"""From stage 2's logits to calibrated chances, and to one rain field that agrees with them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

TOP_RATE_GROWTH = 0.4  # of log(rate) for each unit of logit past the last cut, up to twice the last rate


@dataclass(frozen=True)
class LeadCalibration:
    """For one lead, and each rate of the ladder: chance = sigmoid(slope * logit + offset); rain reaches it from `cut`."""

    slope: tuple[float, ...]
    offset: tuple[float, ...]
    cut: tuple[float, ...]  # on the calibrated logit

    def _calibrated(self, logits: np.ndarray) -> np.ndarray:
        return ordered_logits(logits, self.slope, self.offset)

    def odds(self, logits: np.ndarray) -> np.ndarray:
        return expit(self._calibrated(logits))

    def rain(self, logits: np.ndarray, ladder: tuple[float, ...]) -> np.ndarray:
        """mm/h: the highest rate whose cut, and every lower one's, is passed; smooth between rates.

        A mean would blur heavy rain away. This keeps its area, and puts it where it is most likely.
        """
        rain = np.zeros(logits.shape[1:], "f4")
        wet = self.slope[0] * logits[0] + self.offset[0] >= self.cut[0]
        margin = np.minimum.accumulate(self._calibrated(logits[:, wet]) - np.array(self.cut, "f4")[:, None])
        rates = ladder[-1] * np.exp(np.minimum(TOP_RATE_GROWTH * margin[-1], np.log(2)))
        for k in reversed(range(len(ladder) - 1)):
            here = margin[k + 1] < 0
            passed = margin[k, here].clip(0)
            share = np.minimum(passed / (passed - margin[k + 1, here]), 0.999)
            rates[here] = ladder[k] * (ladder[k + 1] / ladder[k]) ** share
        rain[wet] = rates
        return rain


def ordered_logits(logits: np.ndarray, slope: tuple[float, ...], offset: tuple[float, ...]) -> np.ndarray:
    """Calibrated logits (rate, ...), with heavier rain never likelier than lighter."""
    calibrated = np.empty(logits.shape, "f4")
    for k in range(len(logits)):
        calibrated[k] = slope[k] * logits[k] + offset[k]
        if k:
            np.minimum(calibrated[k], calibrated[k - 1], out=calibrated[k])
    return calibrated

"""From what stage 2 gives for a run of frames to the fields of a forecast."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from npm.networks.runtime.runner import Runner
from npm.nowcasters.calibration import put_in_order, rain_map, scaled_logits
from npm.nowcasters.card import ModelCard
from npm.nowcasters.network_input import NetworkInput

ODDS_STEPS = 2**14  # odds are rounded to a binary fraction, which a file compresses well


class RainFields:
    """It works a frame at a time, so that nothing larger than the result is made.

    An `output` is (k, y, x) on stage 2's patches. Its `step` is 0 for an observed frame, else the lead's number.
    """

    def __init__(self, card: ModelCard, runner: Runner, given: NetworkInput) -> None:
        self.card = card
        self.runner = runner
        self.given = given

    def _on_cells(self, by_patch: np.ndarray) -> np.ndarray:
        cells = self.runner.to_cells(torch.from_numpy(by_patch)[None, None], self.given.frames)
        return cells[0, 0].numpy()

    def _inner(self, padded: np.ndarray) -> np.ndarray:
        return padded[(..., *self.given.inner)]

    def plain(self, outputs: Sequence[Tensor]) -> np.ndarray:
        """(k, frame, y, x), for a stage 2 with no ladder: the rain, and then any chances."""
        return np.stack([self._inner(output.numpy()) for output in outputs], axis=1)

    def rain(self, output: Tensor, step: int, odds: np.ndarray | None = None) -> np.ndarray:
        """mm/h (y, x). If `odds` (rate, y, x) is given, the chance of each rate is written into it."""
        # Leads past the trained range use the last one's calibration.
        calibration = self.card.calibration[min(step, len(self.card.calibration) - 1)]
        logits = put_in_order(
            self._on_cells(scaled_logits(output.numpy(), calibration.slope, calibration.offset))
        )
        if odds is not None:
            torch.sigmoid(torch.from_numpy(self._inner(logits)), out=torch.from_numpy(odds))
        logits -= np.array(calibration.cut, "f4")[:, None, None]
        return self._inner(rain_map(logits, self.card.architecture.rates))


def round_odds(odds: np.ndarray) -> None:
    torch.from_numpy(odds).mul_(ODDS_STEPS).round_().div_(ODDS_STEPS)

"""From what stage 2 gives for a run of frames to the fields of a forecast."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from npm.networks.global_rain import covered_patches
from npm.networks.runtime.runner import Runner
from npm.networks.wind import BLOCK, enlarged, smoothed
from npm.nowcasters.calibration import LeadCalibration, climate_shift, put_in_order, rain_map, scaled_logits
from npm.nowcasters.card import ModelCard
from npm.nowcasters.network_input import NetworkInput

ODDS_STEPS = 2**14  # odds are rounded to a binary fraction, which a file compresses well

# The standard deviation of the window in which a cut is adjusted, in blocks of the wind: about 4 degrees.
NEIGHBOURHOOD = 2.5
# Logits for each factor of e between the two areas. More costs CSI, and lets weather beyond a box's margin count.
ADJUSTMENT = 0.2
LARGEST_ADJUSTMENT = 1.0
QUIET = 0.35  # of the usual chance; a neighbourhood with much less than this keeps the fitted cut


def local_cuts(logits: Tensor, calibration: LeadCalibration, patch: int, pooling: int = 1) -> Tensor:
    """The cut (rate, y, x) for each patch of the calibrated `logits`.

    One cut for all weather draws too much rain on an active day, and too little on a quiet one. So it is
    raised where the area above it exceeds the sum of the chances around, and lowered where it falls short.
    """
    fitted, usual = (
        torch.tensor(part)[:, None, None] for part in (calibration.cut, calibration.usual_chance)
    )
    side = max(BLOCK * pooling // patch, 1)
    drawn, implied = (
        smoothed(F.avg_pool2d(area, side, ceil_mode=True), NEIGHBOURHOOD) + QUIET * usual + 1e-9
        for area in ((logits >= fitted).float(), logits.sigmoid())
    )
    shift = (ADJUSTMENT * (drawn / implied).log()).clamp(-LARGEST_ADJUSTMENT, LARGEST_ADJUSTMENT)
    return enlarged((fitted + shift)[None], side)[0, :, : logits.shape[1], : logits.shape[2]]


class RainFields:
    """It works a frame at a time, so that nothing larger than the result is made.

    An `output` is (k, y, x) on stage 2's patches. Its `step` is 0 for an observed frame, else the lead's number.
    """

    def __init__(
        self,
        card: ModelCard,
        runner: Runner,
        given: NetworkInput,
        climate: Tensor | None = None,
        shift: Tensor | None = None,
    ) -> None:
        self.card = card
        self.runner = runner
        self.given = given
        self.climate = climate  # (1, y, x), as `NetworkInput.climate` gives it
        self.shift = shift  # (rate, y, x) on the padded cells: what recent rain adds to the calibrated logits
        self._shifts: dict[int, np.ndarray] = {}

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
        covered = self._covered(step)
        if covered is None or not covered.any():
            return self._drawn(self._margins(output, self.card.calibration[step], odds))
        calibration = self.card.global_rain_calibration[step]
        if covered.all():
            return self._drawn(self._margins(output, calibration, odds))
        assert odds is not None
        return self._mixed(output, output, calibration, covered, step, odds)

    def calibration_at(self, step: int, cell: tuple[int, int]) -> LeadCalibration:
        """The calibration that counts for most in one of the padded cells."""
        covered = self._covered(step)
        blended = covered is not None and covered[0][cell] > 0.5
        return (self.card.global_rain_calibration if blended else self.card.calibration)[step]

    def _covered(self, step: int) -> np.ndarray | None:
        """(1, y, x) on the padded cells: 1 where a global model has a say in `step`. None if it has none at all."""
        if self.given.global_rain is None or not step:
            return None
        patch = self.card.architecture.stage1.patch
        return self._on_cells(covered_patches(self.given.global_rain[:, step - 1 : step], patch)[0].numpy())

    def corrected_rain(
        self, output: Tensor, corrected: Tensor, weight: Tensor, step: int, odds: np.ndarray
    ) -> np.ndarray:
        """The same, as far as `weight` (1, y, x) says from the logits that observed rain has `corrected`."""
        return self._mixed(output, corrected, self.card.rain_calibration[step], weight.numpy(), step, odds)

    def _mixed(
        self,
        output: Tensor,
        other: Tensor,
        calibration: LeadCalibration,
        weight: np.ndarray,
        step: int,
        odds: np.ndarray,
    ) -> np.ndarray:
        """The rain and odds of `output`, moved by `weight` towards those of `other` with its `calibration`."""
        other_odds = np.empty_like(odds)
        margins = self._margins(output, self.card.calibration[step], odds)
        other_margins = self._margins(other, calibration, other_odds)
        odds += self._inner(weight) * (other_odds - odds)
        return self._drawn(margins + weight * (other_margins - margins))

    def _with_climate(self, output: Tensor, weight: float) -> np.ndarray:
        logits = output.numpy()
        if self.climate is None or not weight:
            return logits
        climate = F.avg_pool2d(self.climate, self.climate.shape[-1] // logits.shape[-1])[0].numpy()
        return logits + weight * climate_shift(logits, climate, self.card.architecture.rates)

    def _shift_on(self, columns: int) -> np.ndarray:
        """The shift on patches, or on cells, of which there are so many `columns`."""
        assert self.shift is not None
        if columns not in self._shifts:
            self._shifts[columns] = F.avg_pool2d(self.shift, self.shift.shape[-1] // columns).numpy()
        return self._shifts[columns]

    def _margins(self, output: Tensor, calibration: LeadCalibration, odds: np.ndarray | None) -> np.ndarray:
        """(rate, y, x) on cells: each calibrated logit less its cut."""
        by_patch = scaled_logits(
            self._with_climate(output, calibration.climate), calibration.slope, calibration.offset
        )
        if self.shift is not None:
            by_patch += self._shift_on(by_patch.shape[-1])
        logits = put_in_order(self._on_cells(by_patch))
        if odds is not None:
            torch.sigmoid(torch.from_numpy(self._inner(logits)), out=torch.from_numpy(odds))
        if calibration.usual_chance:
            patch = logits.shape[-1] // by_patch.shape[-1]
            cuts = local_cuts(
                torch.from_numpy(by_patch), calibration, patch, self.card.architecture.wind_pooling
            )
            by_column = cuts.numpy().repeat(patch, axis=2)
            for row in range(patch):
                logits[:, row::patch] -= by_column
        else:
            logits -= np.array(calibration.cut, "f4")[:, None, None]
        return logits

    def _drawn(self, margins: np.ndarray) -> np.ndarray:
        return self._inner(rain_map(margins, self.card.architecture.rates))


def round_odds(odds: np.ndarray) -> None:
    torch.from_numpy(odds).mul_(ODDS_STEPS).round_().div_(ODDS_STEPS)

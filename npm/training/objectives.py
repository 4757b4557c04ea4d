"""What stage 1 minimises. An objective maps a batch to named terms, whose sum is its loss."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from npm.networks.interfaces import FutureImages, Terms
from npm.networks.layers import with_change
from npm.networks.system import TwoStage
from npm.networks.wind import estimate_wind
from npm.training.batch import Batch
from npm.training.losses import exceedance_loss, exceedance_shares, image_loss


class ForecastObjective(nn.Module):
    """Stage 1 alone, for a system whose stage 2 is trained apart."""

    def __init__(self, system: TwoStage, consistency_weight: float) -> None:
        super().__init__()
        self.stage1 = system.stage1
        self.past = system.architecture.past
        self.consistency_weight = consistency_weight

    def forward(self, batch: Batch) -> Terms:
        inputs, targets = batch.frames[:, : self.past], batch.frames[:, self.past :]
        future, terms = self.stage1.training_forward(inputs, targets, batch.conditions, batch.share_done)
        terms["images"] = image_loss(future, targets, batch.seen[:, self.past :], self.consistency_weight)
        return terms


def _both_stages(
    system: TwoStage, batch: Batch, observed_frame: int, wind: Tensor | None
) -> tuple[Tensor, Tensor, Terms]:
    """The forecast images; logits for them and then for one observed frame; and stage 1's own loss terms."""
    past, terrain = system.architecture.past, batch.conditions.terrain
    inputs, targets = batch.frames[:, :past], batch.frames[:, past:]
    terms: Terms = {}
    if system.architecture.stage1.feature_width:
        future = system.stage1(inputs, batch.conditions, features=True, wind=wind)
    else:
        frames, terms = system.stage1.training_forward(inputs, targets, batch.conditions, batch.share_done)
        future = FutureImages(frames, None)
    # Detached, so that the images are never bent to carry a message to stage 2.
    forecast = with_change(torch.cat([inputs[:, -1:], future.frames.detach()], 1))[:, 1:]
    observed = with_change(batch.frames[:, observed_frame - 1 : observed_frame + 1])[:, 1]
    logits = system.stage2(
        torch.cat([forecast.flatten(0, 1), observed]),
        torch.cat([terrain.repeat_interleave(forecast.shape[1], 0), terrain]),
        system.features_of(future).flatten(0, 1),
    )
    return future.frames, logits, terms


class JointObjective(nn.Module):
    """Stage 1 with an exceedance stage 2, which sees its forecasts and one observed frame of each sample.

    With `teachers`, `taught_share` of each target is the forecast of one of them. Both losses are linear
    in their targets, so a teacher drawn anew for each step teaches what the mean of all of them would.
    """

    def __init__(
        self,
        system: TwoStage,
        consistency_weight: float,
        rain_weight: float,
        teachers: Sequence[TwoStage] = (),
        taught_share: float = 0.0,
    ) -> None:
        super().__init__()
        self.system = system
        self.consistency_weight = consistency_weight
        self.rain_weight = rain_weight
        self.teachers = tuple(teachers)  # in a tuple they are no submodules, and so are not trained
        self.taught_share = taught_share

    def forward(self, batch: Batch) -> Terms:
        architecture = self.system.architecture
        past, rates = architecture.past, architecture.rates
        observed_frame = int(torch.randint(1, batch.frames.shape[1], ()))
        wind = estimate_wind(batch.frames[:, :past]) if self.system.stage1.follows_wind else None
        future, logits, terms = _both_stages(self.system, batch, observed_frame, wind)

        images = batch.frames[:, past:]
        rain = torch.cat([batch.rain[:, past:].flatten(0, 1), batch.rain[:, observed_frame]])
        shares, observed = exceedance_shares(rain, rates, architecture.stage1.patch)
        if self.teachers:
            teacher = self.teachers[int(torch.randint(len(self.teachers), ()))].eval()
            with torch.no_grad():
                taught_images, taught_logits, _ = _both_stages(teacher, batch, observed_frame, wind)
            images = torch.lerp(images, taught_images, self.taught_share)
            shares = torch.lerp(shares, taught_logits.sigmoid().permute(0, 2, 3, 1), self.taught_share)
        terms["images"] = image_loss(future, images, batch.seen[:, past:], self.consistency_weight)
        terms["rain"] = self.rain_weight * exceedance_loss(logits, shares, observed, rates)
        return terms

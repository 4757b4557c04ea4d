"""What stage 1 minimises. An objective maps a batch to named terms, whose sum is its loss."""

import torch
from torch import Tensor, nn

from npm.networks.interfaces import FutureImages, Terms
from npm.networks.layers import with_change
from npm.networks.system import TwoStage
from npm.networks.wind import estimate_wind
from npm.training.batch import Batch
from npm.training.losses import exceedance_loss, exceedance_shares, image_loss
from npm.training.teachers import Lesson, Teachers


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
    system: TwoStage, batch: Batch, observed_frame: Tensor, wind: Tensor | None
) -> tuple[Tensor, Tensor, Terms]:
    """The forecast images; logits (batch, frame, y, x, rate) for them and one observed frame; and stage 1's terms."""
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
    with_frame_before = batch.frames.index_select(1, torch.cat([observed_frame - 1, observed_frame]))
    observed = with_change(with_frame_before)[:, 1]
    logits = system.stage2(
        torch.cat([forecast.flatten(0, 1), observed]),
        torch.cat([terrain.repeat_interleave(forecast.shape[1], 0), terrain]),
        system.features_of(future).flatten(0, 1),
    )
    later, now = logits.permute(0, 2, 3, 1).split([len(logits) - len(observed), len(observed)])
    return future.frames, torch.cat([later.unflatten(0, forecast.shape[:2]), now[:, None]], 1), terms


class JointObjective(nn.Module):
    """Stage 1 with an exceedance stage 2, which sees its forecasts and one observed frame of each sample.

    With `teachers`, `taught_share` of each target is their forecast.
    """

    def __init__(
        self,
        system: TwoStage,
        consistency_weight: float,
        rain_weight: float,
        teachers: Teachers,
        taught_share: float,
    ) -> None:
        super().__init__()
        self.system = system
        self.consistency_weight = consistency_weight
        self.rain_weight = rain_weight
        self.teachers = teachers  # they are no submodules, and so are not trained
        self.taught_share = taught_share

    def forward(self, batch: Batch) -> Terms:
        architecture = self.system.architecture
        past, rates = architecture.past, architecture.rates
        # It stays a tensor, since a CUDA graph would record a number as it was.
        observed_frame = torch.randint(1, batch.frames.shape[1], (1,), device=batch.frames.device)
        wind = estimate_wind(batch.frames[:, :past]) if self.system.stage1.follows_wind else None
        future, logits, terms = _both_stages(self.system, batch, observed_frame, wind)

        def ask(teacher: TwoStage) -> Lesson:
            images, logits, _ = _both_stages(teacher, batch, observed_frame, wind)
            return images, logits.sigmoid()

        images = batch.frames[:, past:]
        rain = torch.cat([batch.rain[:, past:], batch.rain.index_select(1, observed_frame)], 1)
        shares, observed = exceedance_shares(rain.flatten(0, 1), rates, architecture.stage1.patch)
        if self.teachers:
            taught_images, chances = self.teachers.lesson(batch.step, ask, wind)
            images = torch.lerp(images, taught_images, self.taught_share)
            shares = torch.lerp(shares, chances.flatten(0, 1), self.taught_share)
        terms["images"] = image_loss(future, images, batch.seen[:, past:], self.consistency_weight)
        logits = logits.flatten(0, 1).permute(0, 3, 1, 2)
        terms["rain"] = self.rain_weight * exceedance_loss(logits, shares, observed, rates)
        return terms

"""What stage 1 minimises. An objective maps a batch to named terms, whose sum is its loss."""

import torch
from torch import Tensor, nn

from npm.networks.interfaces import FutureImages, Terms
from npm.networks.layers import with_change
from npm.networks.stage1.moving_frame import of_each_sample
from npm.networks.system import TwoStage
from npm.networks.wind import estimate_wind
from npm.training.batch import Batch
from npm.training.custom_losses import NO_LOSSES, CustomLosses
from npm.training.losses import exceedance_loss, exceedance_shares, image_loss
from npm.training.teachers import Lesson, Teachers


class ForecastObjective(nn.Module):
    """Stage 1 alone, for a system whose stage 2 is trained apart."""

    def __init__(self, system: TwoStage, consistency_weight: float, custom: CustomLosses = NO_LOSSES) -> None:
        super().__init__()
        self.stage1 = system.stage1
        self.past = system.architecture.past
        self.consistency_weight = consistency_weight
        self.custom = custom

    def forward(self, batch: Batch) -> Terms:
        inputs, targets = batch.inputs(self.past), batch.frames[:, self.past :]
        future, terms = self.stage1.training_forward(inputs, targets, batch.conditions, batch.share_done)
        seen = batch.seen[:, self.past :]
        terms["images"] = image_loss(future, targets, seen, self.consistency_weight)
        return terms | self.custom.of_images(future, targets, seen)


def _taught_leads(by_lead: Tensor, batch: Batch) -> Tensor:
    """Of `by_lead` (batch, lead, ...), those that each sample teaches."""
    return by_lead if batch.leads is None else of_each_sample(by_lead, batch.leads)


def _first_stage(system: TwoStage, batch: Batch, wind: Tensor | None) -> tuple[FutureImages, Tensor, Terms]:
    """The forecast for the batch's leads; the frame before the first of them; and any terms of stage 1's own."""
    past = system.architecture.past
    inputs, targets = batch.inputs(past), batch.frames[:, past:]
    if batch.leads is not None:
        first = batch.leads[:, :1]
        decoded = torch.cat([(first - 1).clamp(min=0), batch.leads], 1)
        frames, features = system.stage1(inputs, batch.conditions, features=True, wind=wind, leads=decoded)
        before = torch.where(first[..., None, None, None] == 0, inputs[:, -1:], frames[:, :1])
        return FutureImages(frames[:, 1:], features[:, 1:]), before, {}
    if system.architecture.stage1.feature_width:
        return system.stage1(inputs, batch.conditions, features=True, wind=wind), inputs[:, -1:], {}
    frames, terms = system.stage1.training_forward(inputs, targets, batch.conditions, batch.share_done)
    return FutureImages(frames, None), inputs[:, -1:], terms


def _both_stages(
    system: TwoStage, batch: Batch, observed_frame: Tensor, wind: Tensor | None
) -> tuple[Tensor, Tensor, Terms]:
    """The forecast images; logits (batch, frame, y, x, rate) for them and one observed frame; and stage 1's terms.

    With a blend of global rain there are twice as many rates: from the images alone, and then blended.
    """
    terrain = batch.conditions.terrain
    future, before, terms = _first_stage(system, batch, wind)
    # Detached, so that the images are never bent to carry a message to stage 2.
    forecast = with_change(torch.cat([before, future.frames], 1).detach())[:, 1:]
    with_frame_before = batch.frames.index_select(1, torch.cat([observed_frame - 1, observed_frame]))
    observed = with_change(with_frame_before)[:, 1]
    logits = system.stage2(
        torch.cat([forecast.flatten(0, 1), observed]),
        torch.cat([terrain.repeat_interleave(forecast.shape[1], 0), terrain]),
        system.features_of(future).flatten(0, 1),
    )
    later, now = logits.permute(0, 2, 3, 1).split([len(logits) - len(observed), len(observed)])
    later, now = later.unflatten(0, forecast.shape[:2]), now[:, None]
    if system.blend is not None:
        # Detached, so that the two stages learn just what they would with no global model.
        blended = system.blend(later.detach().movedim(-1, 2), batch.conditions, batch.leads).movedim(2, -1)
        later, now = torch.cat([later, blended], -1), torch.cat([now, now.detach()], -1)
    return future.frames, torch.cat([later, now], 1), terms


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
        custom: CustomLosses,
    ) -> None:
        super().__init__()
        self.system = system
        self.consistency_weight = consistency_weight
        self.rain_weight = rain_weight
        self.teachers = teachers  # they are no submodules, and so are not trained
        self.taught_share = taught_share
        self.custom = custom

    def _wind(self, batch: Batch) -> Tensor | None:
        if not self.system.stage1.follows_wind:
            return None
        architecture = self.system.architecture
        return estimate_wind(batch.inputs(architecture.past), architecture.wind_pooling)

    def forward(self, batch: Batch) -> Terms:
        architecture = self.system.architecture
        past, rates = architecture.past, architecture.rates
        if not self.system.stage1.follows_wind:  # a fixed-frame teacher learns every lead at once
            batch = batch._replace(leads=None)
        # It stays a tensor, since a CUDA graph would record a number as it was.
        observed_frame = torch.randint(1, batch.frames.shape[1], (1,), device=batch.frames.device)
        wind = self._wind(batch)
        future, logits, terms = _both_stages(self.system, batch, observed_frame, wind)

        def ask(teacher: TwoStage, crops: Batch, their_wind: Tensor | None) -> Lesson:
            if crops.leads is not None and not teacher.stage1.follows_wind:  # it gives every lead, or none
                images, logits, _ = _both_stages(teacher, crops._replace(leads=None), observed_frame, None)
                logits = torch.cat([_taught_leads(logits[:, :-1], crops), logits[:, -1:]], 1)
                return _taught_leads(images, crops), logits.sigmoid()
            images, logits, _ = _both_stages(teacher, crops, observed_frame, their_wind)
            return images, logits.sigmoid()

        images, seen, rain = (_taught_leads(part[:, past:], batch) for part in batch[:3])
        rain = torch.cat([rain, batch.rain.index_select(1, observed_frame)], 1)
        shares, observed = exceedance_shares(rain.flatten(0, 1), rates, architecture.stage1.patch)
        forecasts = logits.flatten(0, 1).permute(0, 3, 1, 2).split(len(rates), 1)
        labels = ("", "blended ")[: len(forecasts)]
        terms |= self.custom.of_images(future, images, seen)
        for label, own in zip(labels, forecasts, strict=True):
            custom = self.custom.of_rain(own, shares, observed, rates)
            terms |= {label + name: term for name, term in custom.items()}
        shares = torch.cat([shares] * len(forecasts), -1)
        if self.teachers:
            # They see every frame, so that the network learns what the lost ones would have told.
            intact = batch.intact()
            intact_wind = wind if batch.with_gaps is None else self._wind(intact)
            taught_images, chances = self.teachers.lesson(intact, intact_wind, ask)
            images = torch.lerp(images, taught_images, self.taught_share)
            shares = torch.lerp(shares, chances.flatten(0, 1), self.taught_share)
        terms["images"] = image_loss(future, images, seen, self.consistency_weight)
        for label, own, wanted in zip(labels, forecasts, shares.split(len(rates), -1), strict=True):
            terms[f"{label}rain"] = self.rain_weight * exceedance_loss(own, wanted, observed, rates)
        return terms

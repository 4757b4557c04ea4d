"""The network that weighs a global model's rain against the forecast from the images.

It follows stage 2, and so stands on the ground at each valid time, whatever stage 1 does with the wind. Where there
is no run it changes nothing, so the forecast is then that of the two stages, which never learn to lean on one.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from npm.networks.conditions import TERRAIN_CHANNELS, Conditions
from npm.networks.layers import channels_last, frames_at_once, pad_to_multiple
from npm.networks.stage1.moving_frame import of_each_sample

WIDTH = 24
NEIGHBOURHOODS = (0.5, 1.5)  # degrees; a global model misplaces its rain by about so much
WIDEST_NEIGHBOURHOOD = 96  # cells, so that it stays within the overlap of two tiles
NEIGHBOURING_LEADS = (-1, 0, 1)  # it mistimes its rain too
USUAL_LOGIT, LOGIT_SPREAD = -4.0, 4.0


def _box_mean(fields: Tensor, side: int) -> Tensor:
    """Over `side` x `side` cells around each cell of (n, c, y, x), with zeros beyond the edge."""
    reach = side // 2
    along_x = F.avg_pool2d(F.pad(fields, (reach,) * 4), (1, side), stride=1)
    return F.avg_pool2d(along_x, (side, 1), stride=1)


def covered_patches(global_rain: Tensor, patch: int) -> Tensor:
    """(batch, lead, y / patch, x / patch): 1 where a run has rain for all of a patch, and else 0."""
    return 1 - F.max_pool2d(pad_to_multiple(global_rain, patch).isnan().float(), patch)


class GlobalRainBlend(nn.Module):
    """Stage 2's logits to new ones. It starts as no change, so it can be added to a trained model."""

    def __init__(self, rates: int, patch: int, resolution: float, step_hours: float) -> None:
        super().__init__()
        self.patch, self.step_hours = patch, step_hours
        cells = [min(degrees / resolution, WIDEST_NEIGHBOURHOOD) for degrees in NEIGHBOURHOODS]
        self.sides = [int(side / patch) // 2 * 2 + 1 for side in cells]  # odd numbers of patches
        # The run's rain and the images' chance of rain, each at every scale; the logits; the ground; two lead times.
        planes = (len(NEIGHBOURING_LEADS) + 1) * (len(self.sides) + 1) + rates + TERRAIN_CHANNELS + 2
        self.layers = nn.Sequential(
            nn.Conv2d(planes, WIDTH, 1),
            nn.SiLU(),
            nn.Conv2d(WIDTH, WIDTH, 3, padding=1, padding_mode="replicate"),
            nn.SiLU(),
            nn.Conv2d(WIDTH, WIDTH, 1),
            nn.SiLU(),
        )
        self.readout = nn.Conv2d(WIDTH, rates + 1, 1)
        for weight in self.readout.parameters():
            nn.init.zeros_(weight)

    def _at_every_scale(self, fields: Tensor, known: Tensor) -> Tensor:
        """(batch, lead, scale, y, x): `fields`, and their means over what is `known` of each neighbourhood."""
        fields = fields * known
        means = [_box_mean(fields, side) / _box_mean(known, side).clamp(min=1e-6) for side in self.sides]
        return torch.stack([fields, *means], 2)

    def forward(self, logits: Tensor, conditions: Conditions, leads: Tensor | None = None) -> Tensor:
        """`logits` (batch, n, rate, y, x) are of the first n leads, or of those numbered in `leads` (batch, n)."""
        assert conditions.global_rain is not None and conditions.run_age is not None
        batch, count = logits.shape[:2]
        if leads is None:
            leads = torch.arange(count, device=logits.device).expand(batch, -1)

        def on_patches(cells: Tensor) -> Tensor:
            return F.avg_pool2d(pad_to_multiple(cells, self.patch), self.patch)

        covered = covered_patches(conditions.global_rain, self.patch)
        rain = self._at_every_scale(on_patches(conditions.global_rain.nan_to_num()), covered)
        ground = on_patches(conditions.terrain)
        size = frames_at_once(logits, WIDTH, self.training)
        blended = [
            self._blend(own, rain, covered, ground, conditions.run_age, numbers)
            for own, numbers in zip(logits.split(size, 1), leads.split(size, 1), strict=True)
        ]
        return torch.cat(blended, 1)

    def _blend(
        self, logits: Tensor, rain: Tensor, covered: Tensor, ground: Tensor, run_age: Tensor, leads: Tensor
    ) -> Tensor:
        """Some `leads`, whose `logits` these are. `rain`, `covered` and `run_age` are of all the leads."""
        own_rain, last = of_each_sample(rain, leads), rain.shape[1] - 1
        planes = []
        for offset in NEIGHBOURING_LEADS:
            neighbours = (leads + offset).clamp(0, last)
            exists = of_each_sample(covered, neighbours)[:, :, None] > 0
            planes.append(torch.where(exists, of_each_sample(rain, neighbours), own_rain))
        chance = logits[:, :, 0].sigmoid()
        centred = (logits - USUAL_LOGIT) / LOGIT_SPREAD
        hours = torch.stack([self.step_hours * (leads + 1), of_each_sample(run_age, leads)], 2)
        planes += [
            3 * self._at_every_scale(chance, torch.ones_like(chance)),
            centred,
            ground[:, None].expand(-1, leads.shape[1], -1, -1, -1),
            (hours / 6 - 1)[..., None, None].expand(-1, -1, -1, *logits.shape[-2:]),
        ]
        output = self.readout(self.layers(channels_last(torch.cat(planes, 2).flatten(0, 1))))
        # It may scale down what the images say, as well as add to it.
        gain, shift = output.float().unflatten(0, leads.shape).split([1, logits.shape[2]], 2)
        return logits + of_each_sample(covered, leads)[:, :, None] * LOGIT_SPREAD * (gain * centred + shift)

"""What observed rain adds to a forecast from images: a correction to the odds of an exceedance stage 2.

The two stages are left as they are. The correction fades out beyond the rain's coverage, so far from a
radar the forecast is exactly the one from the images.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from npm.networks.layers import ConvUnit, channels_last, pad_to_multiple, space_to_depth
from npm.networks.past_rain.given import GivenRain
from npm.networks.wind import enlarged, estimate_wind, in_grid_units, positions, sampled, smoothed

FADE_BLOCK = 4  # cells along the side of the blocks on which the fade is worked out
FADE = 2.0  # blocks: the standard deviation of the fade, which therefore ends 20 cells out
LOGIT_SCALE = 4.0
LEVELS = 2


@dataclass(frozen=True)
class CorrectionConfig:
    """A correction by observed rain to the probabilities of a finished model, whose two stages stay as they are."""

    kind: Literal["correction"] = "correction"
    width: int = 24
    """Channels at the finest level."""
    leads: int = 0
    """How many leads it corrects, since observed rain says little of later ones. 0 is all."""


class Situation(NamedTuple):
    """What is known at the issue time. Fields are (batch, c, y, x), on cells."""

    given: GivenRain
    terrain: Tensor
    estimated: Tensor  # the chance of rain that the images alone suggest; the radar shows how wrong it is
    cloud_wind: Tensor  # cells a step
    rain_wind: Tensor  # storms often move otherwise than their anvils

    @classmethod
    def of(
        cls, given: GivenRain, terrain: Tensor, estimated: Tensor, cloud_wind: Tensor, pooling: int
    ) -> "Situation":
        # To the wind estimate, what is low is cloud.
        return cls(
            given, terrain, estimated, cloud_wind, estimate_wind(-given.logarithm[:, :, None], pooling)
        )


def _carried(fields: Tensor, wind: Tensor, steps: Tensor) -> Tensor:
    """`fields` after `steps` (batch,) steps in `wind`; 0 where the air comes from beyond the grid."""
    places = positions(fields) - steps[:, None, None, None] * in_grid_units(wind, *fields.shape[-2:])
    return sampled(fields, places) * (places.abs().amax(1, keepdim=True) <= 1)


def _faded(covered: Tensor) -> Tensor:
    """1 in and at the edge of the coverage, and falling smoothly to 0 outside it."""
    blocks = F.max_pool2d(covered, FADE_BLOCK, ceil_mode=True)
    weight = torch.maximum((2 * smoothed(blocks, FADE)).clamp(max=1), smoothed(blocks, FADE / 3))
    return enlarged(weight, FADE_BLOCK)[..., : covered.shape[-2], : covered.shape[-1]]


class RainCorrection(nn.Module):
    """A U-Net on stage 2's patches. Within a patch it takes its detail from the observed rain itself."""

    SHARP_PLANES = 3  # the rain moved by its own motion, moved with the cloud, and unmoved
    OTHER_PLANES = 9

    def __init__(self, config: CorrectionConfig, rates: int, patch: int, wind_pooling: int = 1) -> None:
        super().__init__()
        self.rates = rates
        self.patch = patch
        self.wind_pooling = wind_pooling
        widths = [config.width * (level + 2) // 2 for level in range(LEVELS + 1)]
        inputs = rates + patch**2 + self.SHARP_PLANES + self.OTHER_PLANES
        self.stem = ConvUnit(inputs, config.width, "batch")
        self.down = nn.ModuleList(
            nn.Sequential(
                ConvUnit(widths[level], widths[level + 1], "batch", stride=2),
                ConvUnit(widths[level + 1], widths[level + 1], "batch"),
            )
            for level in range(LEVELS)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(widths[level + 1], widths[level], 1) for level in range(LEVELS))
        self.up = nn.ModuleList(ConvUnit(widths[level], widths[level], "batch") for level in range(LEVELS))
        self.readout = nn.Conv2d(config.width, rates + 1 + self.SHARP_PLANES, 1)
        nn.init.zeros_(self.readout.weight)
        nn.init.zeros_(self.readout.bias)  # type: ignore[arg-type]

    def _u_net(self, inputs: Tensor) -> Tensor:
        levels = [self.stem(channels_last(pad_to_multiple(inputs, 2**LEVELS)))]
        for layer in self.down:
            levels.append(layer(levels[-1]))
        x = levels.pop()
        for level in reversed(range(LEVELS)):
            x = self.up[level](enlarged(self.narrow[level](x), 2).to(x.dtype) + levels[level])
        return self.readout(x)[..., : inputs.shape[-2], : inputs.shape[-1]].float()

    def forward(self, logits: Tensor, image: Tensor, step: Tensor, now: Situation) -> tuple[Tensor, Tensor]:
        """The corrected logits (batch, rate, y, x) on cells, and their weight (batch, 1, y, x) from 0 to 1.

        `logits` (batch, rate, y / patch, x / patch) and `image` (batch, 1, y, x) are the forecast from the
        images for `step` (batch,), where 0 is the issue time.
        """
        rain, covered = now.given.logarithm, now.given.covered
        latest, age = rain[:, -1:], step + now.given.delay
        with_rain = _carried(torch.cat([latest, covered], 1), now.rain_wind, age)
        with_cloud = _carried(torch.cat([latest, covered], 1), now.cloud_wind, age)
        sharp = torch.cat([with_rain[:, :1], with_cloud[:, :1], latest], 1)
        clocks = torch.stack([step / 3 - 1, (1 + age).reciprocal()], 1)[..., None, None]
        planes = [
            sharp,
            _carried(rain[:, -2:-1], now.rain_wind, age + 1),
            _carried(now.estimated, now.cloud_wind, step),
            with_rain[:, 1:],
            with_cloud[:, 1:],
            covered,
            image,
            now.terrain[:, 1:],
            clocks.expand(-1, -1, *covered.shape[-2:]),
        ]
        pooled = F.avg_pool2d(pad_to_multiple(torch.cat(planes, 1), self.patch), self.patch)
        within_patch = space_to_depth(pad_to_multiple(sharp[:, :1], self.patch), self.patch)
        answer = self._u_net(torch.cat([logits / LOGIT_SCALE + 1, within_patch, pooled], 1))

        added, trust, sharpening = answer.split([self.rates, 1, self.SHARP_PLANES], 1)
        by_patch = [logits * (1 + trust / LOGIT_SCALE) + added, sharpening, pooled[:, : self.SHARP_PLANES]]
        on_cells = enlarged(torch.cat(by_patch, 1).contiguous(), self.patch)
        corrected, sharpening, blurred = on_cells[..., : covered.shape[-2], : covered.shape[-1]].split(
            [self.rates, self.SHARP_PLANES, self.SHARP_PLANES], 1
        )
        with torch.autocast(covered.device.type, enabled=False):
            weight = _faded(torch.maximum(covered, with_cloud[:, 1:]))
        return corrected + (sharpening * (sharp - blurred)).sum(1, keepdim=True), weight


def first_chance(logits: Tensor, patch: int, like: Tensor) -> Tensor:
    """(batch, 1, y, x) on the cells of `like`: the chance of the lightest rate, from logits on patches."""
    return enlarged(logits[:, :1].sigmoid(), patch)[..., : like.shape[-2], : like.shape[-1]]


def corrected_steps(
    correction: RainCorrection,
    logits: Sequence[Tensor],
    images: Tensor,
    given: GivenRain,
    terrain: Tensor,
    wind: Tensor,
) -> Iterator[tuple[Tensor, Tensor]]:
    """For one forecast, a step at a time from the issue time on: the corrected logits and their weight.

    `logits` are each (rate, y / patch, x / patch), and `images` is (step, 1, y, x).
    """
    estimated = first_chance(logits[0][None], correction.patch, terrain)
    now = Situation.of(given, terrain, estimated, wind, correction.wind_pooling)
    for step, uncorrected in enumerate(logits):
        corrected, weight = correction(
            uncorrected[None], images[step, None], torch.tensor([float(step)]), now
        )
        yield corrected[0], weight[0]

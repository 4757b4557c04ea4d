"""The two stages together, and the description from which they are built."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import get_args

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from npm.networks.conditions import Conditions
from npm.networks.custom import CustomStage1Config, CustomStage2Config
from npm.networks.extra_fields import ExtraField
from npm.networks.global_rain import GlobalRainBlend
from npm.networks.interfaces import FutureImages, ImageStage2, Stage1
from npm.networks.layers import frames_at_once, with_change
from npm.networks.past_rain.correction import CorrectionConfig, RainCorrection
from npm.networks.past_rain.prediff import PreDiff, PreDiffConfig
from npm.networks.stage1.npm import NPMConfig
from npm.networks.stage1.phydnet import PhyDNetConfig
from npm.networks.stage1.predrnn_v2 import PredRNNConfig
from npm.networks.stage1.simvp import SimVPConfig
from npm.networks.stage1.simvp_v2 import SimVPv2Config
from npm.networks.stage1.swinlstm import SwinLSTMConfig
from npm.networks.stage1.tau import TAUConfig
from npm.networks.stage2.bbdm import BBDMConfig
from npm.networks.stage2.exceedance import ExceedanceConfig, ExceedanceNetwork
from npm.networks.stage2.pix2pix import Pix2PixConfig
from npm.networks.stage2.stegogan import StegoConfig
from npm.support.quantities import Channel

AnyStage1 = (
    NPMConfig
    | SimVPConfig
    | SimVPv2Config
    | TAUConfig
    | PhyDNetConfig
    | PredRNNConfig
    | SwinLSTMConfig
    | CustomStage1Config
)
AnyStage2 = ExceedanceConfig | StegoConfig | Pix2PixConfig | BBDMConfig | CustomStage2Config
KELVIN_SCALES = {"ir105": (270.0, 25.0), "wv063": (235.0, 10.0), "wv073": (250.0, 15.0)}


@dataclass(frozen=True)
class Architecture:
    """All that is needed to rebuild a model around its weights. The defaults are the paper's."""

    channels: tuple[Channel, ...] = get_args(Channel)
    """The infrared channels: the window `ir105`, and the water vapour bands `wv063` and `wv073`."""
    extras: tuple[ExtraField, ...] = ()
    """Further inputs: the month's `climate`, a global model's `global_rain`, and observed fields of your own. Each is
    a name or a row."""
    resolution: float = 0.02
    """The side of a cell, in degrees."""
    wind_resolution: float = 0.1
    """Finer cells are pooled to about this many degrees to find the wind, which may cross 16 of those in a step."""
    step_minutes: int = 60
    """The time between two frames."""
    past: int = 6
    """The number of input frames."""
    leads: int = 6
    """The number of frames that one pass forecasts."""
    stage1: AnyStage1 = field(default_factory=NPMConfig, metadata={"discriminator": "kind"})
    """The network from past images to future ones."""
    stage2: AnyStage2 = field(default_factory=StegoConfig, metadata={"discriminator": "kind"})
    """The network from images to rain."""
    past_rain: CorrectionConfig | PreDiffConfig | None = field(
        default=None, metadata={"discriminator": "kind"}
    )
    """A network that takes observed rain. A correction follows the two stages, and PreDiff replaces them."""
    members: int = 1
    """Networks that are trained apart. A forecast is their mean."""
    mirrors: int = 1
    """Mirror images, 1 to 4. A forecast has as many passes as the larger of this and `members`."""
    kelvin_scales: dict[str, tuple[float, float]] = field(default_factory=lambda: dict(KELVIN_SCALES))
    """For each channel, the temperature that the networks see as 0, and the K that they see as 1."""
    elevation_scale: float = 2000.0
    """The height in m at which the networks' input for elevation begins to level off."""

    @property
    def wind_pooling(self) -> int:
        """How many cells span `wind_resolution`. Every reach that is counted in cells is multiplied by it."""
        return max(1, int(self.wind_resolution / self.resolution + 0.5))

    @property
    def rates(self) -> tuple[float, ...]:
        """The ladder of rates that stage 2 gives odds for, in mm/h; empty if it gives none."""
        return self.stage2.rates if isinstance(self.stage2, ExceedanceConfig) else ()

    @property
    def climate(self) -> ExtraField | None:
        return next((extra for extra in self.extras if extra.kind == "date"), None)

    @property
    def global_rain(self) -> ExtraField | None:
        return next((extra for extra in self.extras if extra.kind == "forecast"), None)

    @property
    def observed_extras(self) -> tuple[ExtraField, ...]:
        return tuple(extra for extra in self.extras if extra.kind == "observed")

    @property
    def inputs(self) -> tuple[str, ...]:
        """The planes of each frame. To the networks, an observed extra field is one more channel."""
        return (*self.channels, *(extra.name for extra in self.observed_extras))

    @property
    def corrected_leads(self) -> int:
        """How many of the leads a correction by past rain changes."""
        limit = self.past_rain.leads if isinstance(self.past_rain, CorrectionConfig) else 0
        return min(limit or self.leads, self.leads)

    @property
    def bridges_gaps(self) -> bool:
        """Whether it forecasts through lost frames."""
        return self.stage1.motion and self.stage1.lost_frames

    def _scales(self) -> np.ndarray:
        return np.array([self.kelvin_scales[name] for name in self.channels], "f4").T[..., None, None]

    def normalise(self, values: np.ndarray) -> np.ndarray:
        """(..., input, y, x), from K and the extra fields' units to the network's."""
        count, (centre, spread) = len(self.channels), self._scales()
        channels = (values[..., :count, :, :] - centre) / spread
        extras = [
            extra.scaled(values[..., index : index + 1, :, :])
            for index, extra in enumerate(self.observed_extras, start=count)
        ]
        return np.concatenate([channels, *extras], axis=-3) if extras else channels

    def to_kelvin(self, normalised: np.ndarray) -> np.ndarray:
        """The infrared channels of (..., input, y, x)."""
        centre, spread = self._scales()
        return normalised[..., : len(self.channels), :, :] * spread + centre

    def terrain_input(self, elevation: np.ndarray, land: np.ndarray) -> np.ndarray:
        # It saturates, so that Tibet is no stranger to a model that has seen the Andes.
        return np.stack([np.tanh(elevation.clip(0) / self.elevation_scale), land]).astype("f4")


class TwoStage(nn.Module):
    """Stage 1 and stage 2. "Rain" is (batch, time, k, y, x): a logit for each rate, or `ImageStage2.rain`."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        channels, first, second = len(architecture.inputs), architecture.stage1, architecture.stage2
        self.stage1: Stage1 = first.build(channels, architecture.past, architecture.leads)
        self.stage1.step_hours = architecture.step_minutes / 60
        self.stage1.wind_pooling = architecture.wind_pooling
        self.stage2: ExceedanceNetwork | ImageStage2
        if isinstance(second, ExceedanceConfig):
            features = first.feature_width or architecture.leads
            self.stage2 = ExceedanceNetwork(second, channels, features, first.patch)
        else:
            self.stage2 = second.build(channels)
        self.blend: GlobalRainBlend | None = None
        if architecture.global_rain:
            self.blend = GlobalRainBlend(
                len(architecture.rates), first.patch, architecture.resolution, self.stage1.step_hours
            )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def probabilistic(self) -> bool:
        return isinstance(self.stage2, ExceedanceNetwork)

    def forward(self, past: Tensor, conditions: Conditions) -> tuple[Tensor, Tensor]:
        """The future frames and their rain."""
        future, rain = self.by_patch(past, conditions)
        return future, self.to_cells(rain, past)

    def by_patch(
        self, past: Tensor, conditions: Conditions, wind: Tensor | None = None, leads: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """The same for the first `leads`, with the rain still on stage 2's patches."""
        count = leads or self.architecture.leads
        future = self.stage1.first_leads(past, conditions, count, features=self.probabilistic, wind=wind)
        images = with_change(torch.cat([past[:, -1:], future.frames], 1))[:, 1:]
        features = self.features_of(future) if self.probabilistic else None
        rain = self._rain(images, conditions.terrain, features)
        if self.blend is not None and conditions.global_rain is not None:
            rain = self.blend(rain, conditions)
        return future.frames, rain

    def features_of(self, future: FutureImages) -> Tensor:
        """What an exceedance stage 2 is told of a forecast. Of a stage 1 with no features, only the lead."""
        if future.features is not None:
            return future.features
        batch, leads, _, rows, columns = future.frames.shape
        which_lead = torch.eye(leads, self.architecture.leads, device=future.frames.device)
        return which_lead[None, :, :, None, None].expand(batch, -1, -1, rows, columns)

    def estimate(self, frames: Tensor, terrain: Tensor, first: int = 0) -> Tensor:
        """The rain in two or more consecutive observed frames, from the `first` on, on stage 2's patches."""
        return self._rain(with_change(frames)[:, first:], terrain, None)

    def to_cells(self, rain: Tensor, frames: Tensor) -> Tensor:
        """Interpolate from stage 2's patches, if it has any, to the cells of `frames`."""
        if rain.shape[-2:] != frames.shape[-2:]:
            patch = self.architecture.stage1.patch
            cells = F.interpolate(rain.flatten(0, 1).contiguous(), scale_factor=patch, mode="bilinear")
            rain = cells.unflatten(0, rain.shape[:2])
        return rain[..., : frames.shape[-2], : frames.shape[-1]]

    def _rain(self, images: Tensor, terrain: Tensor, features: Tensor | None) -> Tensor:
        batch, frames = images.shape[:2]
        size = frames_at_once(images, getattr(self.architecture.stage2, "width", 64), self.training)
        rain = []
        for start in range(0, frames, size):
            group = images[:, start : start + size].flatten(0, 1)
            ground = terrain.repeat_interleave(size, 0)
            if isinstance(self.stage2, ExceedanceNetwork):
                context = None if features is None else features[:, start : start + size].flatten(0, 1)
                output = self.stage2(group, ground, context)
            else:
                output = self.stage2.rain(group.chunk(2, 1)[0], ground)
            rain.append(output.unflatten(0, (batch, size)))
        return torch.cat(rain, 1) if len(rain) > 1 else rain[0]


class Ensemble(nn.Module):
    """What a model folder holds: one or more systems of one architecture, and any network for past rain."""

    def __init__(self, architecture: Architecture, members: Sequence[TwoStage] = ()) -> None:
        super().__init__()
        self.architecture = architecture
        config = architecture.past_rain
        self.past_rain: RainCorrection | PreDiff | None = None
        self.members: list[TwoStage] = []
        if isinstance(config, PreDiffConfig):
            self.past_rain = PreDiff(config, architecture.leads)
            return
        self.members = list(members) or [TwoStage(architecture) for _ in range(architecture.members)]
        for index, member in enumerate(self.members):
            self.add_module(f"member{index}", member)
        if config is not None:
            self.past_rain = RainCorrection(
                config, len(architecture.rates), architecture.stage1.patch, architecture.wind_pooling
            )

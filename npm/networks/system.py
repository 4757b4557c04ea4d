"""The two stages together, and the description from which they are built."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from npm.networks.conditions import TERRAIN_CHANNELS, Conditions
from npm.networks.custom import CustomConfig
from npm.networks.interfaces import ImageStage2, Stage1
from npm.networks.layers import with_change
from npm.networks.stage1.encoder_decoder import FRAME_BY_FRAME_VALUES, EncoderDecoderConfig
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
from npm.support.errors import ModelError
from npm.support.quantities import Channel

AnyStage1 = (
    NPMConfig
    | SimVPConfig
    | SimVPv2Config
    | TAUConfig
    | PhyDNetConfig
    | PredRNNConfig
    | SwinLSTMConfig
    | CustomConfig
)
AnyStage2 = ExceedanceConfig | StegoConfig | Pix2PixConfig | BBDMConfig
KELVIN_SCALES = {"ir105": (270.0, 25.0), "wv063": (235.0, 10.0), "wv073": (250.0, 15.0)}


@dataclass(frozen=True)
class Architecture:
    """All that is needed to rebuild a model around its weights. The defaults are the paper's."""

    channels: tuple[Channel, ...] = get_args(Channel)
    resolution: float = 0.02  # degrees
    step_minutes: int = 60
    past: int = 6
    leads: int = 6
    stage1: AnyStage1 = field(default_factory=NPMConfig, metadata={"discriminator": "kind"})
    stage2: AnyStage2 = field(default_factory=StegoConfig, metadata={"discriminator": "kind"})
    # A forecast is the mean of as many passes as the larger of these, each member and mirror in turn.
    members: int = 1  # networks trained apart
    mirrors: int = 1
    kelvin_scales: dict[str, tuple[float, float]] = field(default_factory=lambda: dict(KELVIN_SCALES))
    elevation_scale: float = 2000.0  # m

    def _scales(self) -> np.ndarray:
        return np.array([self.kelvin_scales[name] for name in self.channels], "f4").T[..., None, None]

    def normalise(self, kelvin: np.ndarray) -> np.ndarray:
        """(..., channel, y, x) in K to the network's units."""
        centre, spread = self._scales()
        return (kelvin - centre) / spread

    def to_kelvin(self, normalised: np.ndarray) -> np.ndarray:
        centre, spread = self._scales()
        return normalised * spread + centre

    def terrain_input(self, elevation: np.ndarray, land: np.ndarray) -> np.ndarray:
        # It saturates, so that Tibet is no stranger to a model that has seen the Andes.
        return np.stack([np.tanh(elevation.clip(0) / self.elevation_scale), land]).astype("f4")


class TwoStage(nn.Module):
    """Stage 1 and stage 2. "Rain" is (batch, time, k, y, x): a logit for each rate, or `ImageStage2.rain`."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        channels, first, second = len(architecture.channels), architecture.stage1, architecture.stage2
        self.stage1: Stage1 = first.build(channels, architecture.past, architecture.leads)
        self.stage2: ExceedanceNetwork | ImageStage2
        if not isinstance(second, ExceedanceConfig):
            self.stage2 = second.build(channels)
        elif isinstance(first, EncoderDecoderConfig):
            self.stage2 = ExceedanceNetwork(second, channels, first.width, first.patch)
        else:
            raise ModelError(
                f"An exceedance stage 2 needs features that a stage 1 of kind {first.kind} lacks."
            )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def probabilistic(self) -> bool:
        return isinstance(self.stage2, ExceedanceNetwork)

    def forward(
        self, past: Tensor, conditions: Conditions, *, by_patch: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The future frames and their rain; with `by_patch`, before `to_cells`."""
        future, features = self.stage1(past, conditions, features=self.probabilistic)
        images = with_change(torch.cat([past[:, -1:], future], 1))[:, 1:]
        rain = self._rain(images, conditions.terrain, features)
        return future, rain if by_patch else self.to_cells(rain, past)

    def estimate(self, frames: Tensor, terrain: Tensor) -> Tensor:
        """The rain in two or more consecutive observed frames."""
        return self.to_cells(self._rain(with_change(frames), terrain, None), frames)

    def to_cells(self, rain: Tensor, frames: Tensor) -> Tensor:
        """Interpolate from stage 2's patches, if it has any, to the cells of `frames`."""
        if rain.shape[-2:] != frames.shape[-2:]:
            patch = self.architecture.stage1.patch
            cells = F.interpolate(rain.flatten(0, 1).contiguous(), scale_factor=patch, mode="bilinear")
            rain = cells.unflatten(0, rain.shape[:2])
        return rain[..., : frames.shape[-2], : frames.shape[-1]]

    def _rain(self, images: Tensor, terrain: Tensor, features: Tensor | None) -> Tensor:
        batch, frames, _, rows, columns = images.shape
        large = batch * rows * columns * self.architecture.stage2.width > FRAME_BY_FRAME_VALUES
        size = 1 if large else frames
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
        return torch.cat(rain, 1) if large else rain[0]


class Ensemble(nn.Module):
    """What a model folder holds: one or more systems of one architecture."""

    def __init__(self, architecture: Architecture, members: Sequence[TwoStage] = ()) -> None:
        super().__init__()
        self.architecture = architecture
        self.members = list(members) or [TwoStage(architecture) for _ in range(architecture.members)]
        for index, member in enumerate(self.members):
            self.add_module(f"member{index}", member)


def with_channels(system: TwoStage, channels: tuple[Channel, ...]) -> TwoStage:
    """A copy that takes more channels. It ignores the new ones, and forecasts as before, until trained."""
    old, first, second = system.architecture.channels, system.architecture.stage1, system.architecture.stage2
    if not (isinstance(first, EncoderDecoderConfig) and isinstance(second, ExceedanceConfig | StegoConfig)):
        raise ModelError(f"Channels cannot be added to a model of {first.kind} and {second.kind}.")
    wider = TwoStage(replace(system.architecture, channels=channels))
    places = torch.tensor([channels.index(name) for name in old])
    cells = system.architecture.stage1.patch**2
    state = system.state_dict()
    for key, target in wider.state_dict().items():
        source = state[key]
        if source.shape == target.shape:
            continue
        # Along the axis that grew, each cell of a patch holds runs of channels, then perhaps terrain.
        axis = 0 if source.shape[0] != target.shape[0] else 1
        count = 1 if key.startswith("stage2") and not system.probabilistic else cells
        before, after = source.shape[axis] // count, target.shape[axis] // count
        runs = (after - before) // (len(channels) - len(old))
        within = [places + run * len(channels) for run in range(runs)]
        if axis == 1:
            within.append(torch.arange(after - TERRAIN_CHANNELS, after))
        index = (after * torch.arange(count)[:, None] + torch.cat(within)).flatten()
        state[key] = torch.zeros_like(target).index_copy(axis, index, source)
    wider.load_state_dict(state)
    return wider

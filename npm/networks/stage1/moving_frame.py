"""Explicit motion: the encoder and the blocks travel with the cloud, and the decoder stands on the ground.

The input frames are moved along the wind to where their cloud is at the issue time, so the network sees
storms grow and decay in place, however fast they travel. Its forecast is moved on to each lead and only
then decoded, over the true terrain. Mountains, coasts and cold ground therefore stay where they are.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from npm.networks.conditions import TERRAIN_CHANNELS, Conditions, DayHourEmbedding, cyclic_encoding
from npm.networks.interfaces import FutureImages, Stage1, pad_inputs
from npm.networks.layers import (
    ConvUnit,
    channels_last,
    fold_time,
    frames_at_once,
    pad_to_multiple,
    space_to_depth,
    with_change,
)
from npm.networks.wind import BLOCK, enlarged, estimate_wind, in_grid_units, positions, sampled

if TYPE_CHECKING:
    from npm.networks.stage1.npm import NPMConfig

SUN_CHANNELS = 2


def _displacements(moves: Tensor, steps: int) -> Tensor:
    """(batch, step, 2, y, x): how far the air has gone after each of `steps` steps along `moves`."""
    start, gone = positions(moves), [moves]
    for _ in range(steps - 1):
        gone.append(gone[-1] + sampled(moves, start + gone[-1]))
    return torch.stack(gone, 1)


def _moved(fields: Tensor, displacements: Tensor) -> tuple[Tensor, Tensor]:
    """Each of `fields` (n, c, y, x) as it is that far away, and where that is beyond the grid (n, 1, y, x)."""
    places = enlarged(displacements, fields.shape[-1] // displacements.shape[-1]) + positions(fields)
    beyond = places.abs().amax(1, keepdim=True) > 1
    return sampled(fields.float(), places), beyond.float()


def _each(field: Tensor, count: int) -> Tensor:
    """(batch, ...) to (batch * count, ...)."""
    return field[:, None].expand(-1, count, *field.shape[1:]).flatten(0, 1)


def of_each_sample(by_lead: Tensor, leads: Tensor) -> Tensor:
    """From (batch, lead, ...), the `leads` (batch, n) of each sample."""
    return by_lead[torch.arange(len(leads), device=leads.device)[:, None], leads]


class LateLeads(nn.Module):
    """Further blocks, which go on from the state that gave the early leads."""

    def __init__(self, config: "NPMConfig", leads: int, planes: int) -> None:
        super().__init__()
        self.enter = nn.Conv2d(leads * TERRAIN_CHANNELS, config.hidden, 1)
        self.blocks = nn.ModuleList(config.make_blocks(config.late_blocks))
        self.leave = nn.Conv2d(config.hidden, leads * planes, 1)


class MovingFrame(Stage1):
    """NPM's stage 1 with the switch `motion`. It enlarges only by interpolation, so it has no checkerboard."""

    follows_wind = True

    def __init__(
        self,
        config: "NPMConfig",
        channels: int,
        past: int,
        leads: int,
        blocks: Sequence[nn.Module],
        embedding: DayHourEmbedding,
    ) -> None:
        super().__init__()
        self.config = config
        self.leads = leads
        self.early_leads = early = min(config.early_leads or leads, leads)
        self.shrinking = math.prod(config.strides)  # from patches to the latent grid
        self.stride = math.lcm(BLOCK, config.patch * self.shrinking)
        width, cells = config.width, config.patch**2
        # Each frame, its change along the wind and its change over the ground; then the ground, and the edge.
        self.stem = ConvUnit(3 * channels * cells + TERRAIN_CHANNELS + 1, width, "batch")
        self.encoder = nn.Sequential(*(ConvUnit(width, width, "batch", stride=s) for s in config.strides))
        self.enter = nn.Conv2d(past * width + early * TERRAIN_CHANNELS, config.hidden, 1)
        self.embedding, self.blocks = embedding, nn.ModuleList(blocks)
        self.planes = width * (2 if config.stationary else 1)  # of each lead's state
        self.leave = nn.Conv2d(config.hidden, early * self.planes, 1)
        self.decoder = ConvUnit(width, width, "batch")
        # The last frame moved, the same unmoved, and its change; then the ground, the sun and the edge.
        self.skip = nn.Conv2d(3 * channels * cells + TERRAIN_CHANNELS + SUN_CHANNELS + 1, width, 1)
        self.last = ConvUnit(width, width, "batch")
        self.readout = nn.Conv2d(width, 3 * channels, 1)
        nn.init.zeros_(self.readout.weight)
        nn.init.zeros_(self.readout.bias)  # type: ignore[arg-type]
        self.late = LateLeads(config, leads - early, self.planes) if leads > early else None
        # What each lost frame adds to the state.
        self.gap_marks = nn.Parameter(torch.zeros(past, config.hidden)) if config.lost_frames else None

    @torch.no_grad()
    def start_late_leads(self) -> None:
        """Let each late lead begin as the last early one, in a network whose early leads are already trained."""
        assert self.late is not None
        for late, early in zip(self.late.leave.parameters(), self.leave.parameters(), strict=True):
            late.copy_(torch.cat([early[-self.planes :]] * (self.leads - self.early_leads)))
        for weight in self.late.enter.parameters():
            weight.zero_()

    def _encode(self, past: Tensor, ground: Tensor, moves: Tensor) -> Tensor:
        """(batch, past * width, y, x): the input frames, each where its cloud is at the issue time."""
        batch, frames, channels = past.shape[:3]
        upwind = _displacements(-moves, frames - 1).flip(1)
        in_place = with_change(past)
        earlier, _ = _moved(in_place[:, :-1].flatten(0, 1), upwind.flatten(0, 1))
        following = torch.cat([earlier.unflatten(0, (batch, -1)), in_place[:, -1:]], 1)
        images = torch.cat([with_change(following[:, :, :channels]), following[:, :, channels:]], 2)
        upwind = torch.cat([upwind, torch.zeros_like(upwind[:, :1])], 1)
        encoded = []
        size = frames_at_once(past, self.config.width / self.config.patch**2, self.training)
        for group, displacements in zip(images.split(size, 1), upwind.split(size, 1), strict=True):
            beneath = _moved(_each(ground, group.shape[1]), displacements.flatten(0, 1))
            patches = space_to_depth(group.flatten(0, 1), self.config.patch)
            inputs = torch.cat([patches, channels_last(torch.cat(beneath, 1))], 1)
            encoded.append(fold_time(self.encoder(self.stem(inputs)), group.shape[1]))
        return torch.cat(encoded, 1)

    def _translate(
        self, encoded: Tensor, ground: Tensor, moves: Tensor, conditions: Conditions, count: int
    ) -> Tensor:
        """(batch, lead, plane, y, x) for `count` leads or more, still where the cloud is at the issue time."""
        late = self.late if count > self.early_leads else None
        leads = self.leads if late else self.early_leads
        # The ground that the air is about to cross, since storms that start there travel on.
        downwind = _displacements(moves, leads).flatten(0, 1)
        ahead, _ = _moved(_each(F.avg_pool2d(ground, self.shrinking), leads), downwind)
        ahead = channels_last(ahead.reshape(len(encoded), -1, *ahead.shape[-2:])).to(encoded.dtype)
        early_planes = self.early_leads * TERRAIN_CHANNELS
        x = self.enter(torch.cat([encoded, ahead[:, :early_planes]], 1))
        side = self.config.patch * self.shrinking
        told = self.embedding(conditions.day, conditions.hour[:, side // 2 :: side])
        if self.gap_marks is not None and conditions.gaps is not None:
            told = told + (conditions.gaps @ self.gap_marks)[..., None, None]
        x = channels_last(x + told.to(x.dtype))
        for block in self.blocks:
            x = self.run_layer(block, x)
        states = self.leave(x)
        if late:
            x = x + late.enter(ahead[:, early_planes:])
            for block in late.blocks:
                x = self.run_layer(block, x)
            states = torch.cat([states, late.leave(x)], 1)
        return states.unflatten(1, (leads, -1))

    def _sunlight(self, ground: Tensor, hour: Tensor, leads: Tensor) -> Tensor:
        """(batch, lead, 2, y, x): the time of day at `leads`, over land alone, which the sun heats."""
        patch = self.config.patch
        ahead = self.step_hours * (leads + 1)
        clock = cyclic_encoding(hour[:, None, patch // 2 :: patch] + ahead[..., None], 24.0, 1)
        return clock.transpose(2, 3)[:, :, :, None] * ground[:, None, 1:] * self.embedding.use_hour

    def _carried(self, latent: Tensor, upwind: Tensor) -> Tensor:
        if not self.config.stationary:
            return _moved(latent, upwind)[0]
        travelling, staying = latent.chunk(2, 1)
        return _moved(travelling, upwind)[0] + staying

    def _decode(
        self, latent: Tensor, last: Tensor, ground: Tensor, sun: Tensor, upwind: Tensor
    ) -> FutureImages:
        """Some leads. `last` is the last input frame with its change; the others have a lead axis."""
        (batch, count), patch, upwind = latent.shape[:2], self.config.patch, upwind.flatten(0, 1)
        unmoved, change = _each(last, count).chunk(2, 1)
        moved, beyond = _moved(unmoved, upwind)
        planes = [_each(ground, count), sun.flatten(0, 1), beyond[..., ::patch, ::patch]]
        patches = space_to_depth(torch.cat([moved, unmoved, change], 1), patch)
        skip = self.skip(torch.cat([patches, channels_last(torch.cat(planes, 1))], 1))
        arrived = self.decoder(channels_last(self._carried(latent.flatten(0, 1), upwind)))
        features = self.last(enlarged(arrived, self.shrinking).to(skip.dtype) + skip)
        # What is added to the moved frame; how far it is blurred; how far the unmoved ground shows through.
        added, blurring, staying = enlarged(self.readout(features).float().contiguous(), patch).chunk(3, 1)
        blurred = enlarged(F.avg_pool2d(moved, 2), 2)
        images = moved + added + blurring * (blurred - moved) + staying * (unmoved - moved)
        return FutureImages(images.unflatten(0, (batch, count)), features.unflatten(0, (batch, count)))

    def forward(
        self,
        past: Tensor,
        conditions: Conditions,
        *,
        features: bool = False,
        wind: Tensor | None = None,
        leads: int | Tensor | None = None,
    ) -> FutureImages:
        """Only `leads` are decoded: the first so many, or those with these numbers (batch, n), counted from 0."""
        rows, columns = past.shape[-2:]
        past, conditions = pad_inputs(past, conditions, self.stride)
        wind = estimate_wind(past, self.wind_pooling) if wind is None else pad_to_multiple(wind, self.stride)
        side = self.config.patch * self.shrinking
        moves = in_grid_units(F.avg_pool2d(wind, side), *past.shape[-2:])
        ground = F.avg_pool2d(conditions.terrain, self.config.patch)
        count = leads if isinstance(leads, int) else self.leads
        latent = self._translate(self._encode(past, ground, moves), ground, moves, conditions, count)
        upwind = _displacements(-moves, count)
        if isinstance(leads, Tensor):
            latent, upwind = of_each_sample(latent, leads), of_each_sample(upwind, leads)
        else:
            latent, leads = latent[:, :count], torch.arange(count, device=past.device)[None]

        last = with_change(past[:, -2:])[:, -1]
        by_lead = latent, self._sunlight(ground, conditions.hour, leads), upwind
        size = frames_at_once(past, self.config.width / self.config.patch**2, self.training, leads.shape[1])
        groups = zip(*(part.split(size, 1) for part in by_lead), strict=True)
        images, kept = zip(
            *(self._decode(x, last, ground, sun, upwind) for x, sun, upwind in groups), strict=True
        )
        joined = (kept[0] if len(kept) == 1 else torch.cat(kept, 1)) if features else None
        return FutureImages(torch.cat(images, 1)[..., :rows, :columns], joined)

    def first_leads(
        self, past: Tensor, conditions: Conditions, count: int, *, features: bool, wind: Tensor | None
    ) -> FutureImages:
        return self(past, conditions, features=features, wind=wind, leads=count)

    def forecast(self, past: Tensor, conditions: Conditions) -> Tensor:
        return self(past, conditions).frames

"""Running a trained system fast: folded norms, the best device and precision, mirrors and tiles."""

import copy
import math
from collections.abc import Callable, Sequence
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from npm.networks.conditions import Conditions
from npm.networks.interfaces import pad_inputs
from npm.networks.layers import ConvUnit
from npm.networks.memory import reusing_memory
from npm.networks.stage1.st_block import STBlock
from npm.networks.system import Ensemble, TwoStage
from npm.support.errors import ModelError

MIRRORS = ((), (-2, -1), (-2,), (-1,))
TILE = 1024  # cells along the side of the largest area that runs in one piece
OVERLAP = 192
# Smaller networks are quick in float32, which gives the same forecast on every machine.
BFLOAT16_FROM_PARAMETERS = 2_000_000


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ModelError(f"Cannot use the device {name!r} on this machine. Try auto or cpu.") from error


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware does bfloat16 itself. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _absorb(norm: nn.Module, conv: nn.Module) -> nn.Module:
    """Fold a batch norm into the 1 x 1 convolution that follows it."""
    assert isinstance(norm, nn.BatchNorm2d) and isinstance(conv, nn.Conv2d)
    assert norm.running_var is not None and norm.running_mean is not None and conv.bias is not None
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    conv.bias += conv.weight.flatten(1) @ (norm.bias - norm.running_mean * scale)
    conv.weight *= scale[:, None, None]
    return nn.Identity()


@torch.no_grad()
def folded(system: TwoStage) -> TwoStage:
    """A copy for inference, with each batch norm folded into the convolution beside it."""
    system = copy.deepcopy(system).eval().requires_grad_(False)
    for module in list(system.modules()):
        if isinstance(module, ConvUnit) and isinstance(module.norm, nn.BatchNorm2d):
            module.conv, module.norm = fuse_conv_bn_eval(module.conv, module.norm), nn.Identity()
        elif isinstance(module, STBlock):
            module.attention_norm = _absorb(module.attention_norm, module.enter)
            module.mixing_norm = _absorb(module.mixing_norm, module.mixing[0])
    return system


def _spans(size: int, tile: int, overlap: int, stride: int) -> list[tuple[slice, Tensor]]:
    """Overlapping spans that start on the network's lattice, with weights that fade towards inner edges."""
    count = 1 if size <= tile else math.ceil((size - overlap) / (tile - overlap))
    step = math.ceil((size - overlap) / count / stride) * stride
    # The outer quarters of an overlap, which feel the tile's edge most, get no weight.
    fade = ((torch.arange(overlap) + 0.5) / overlap * 2 - 0.5).clamp(0, 1)
    spans, total = [], torch.zeros(size)
    for index in range(count):
        start = index * step
        stop = size if index == count - 1 else start + step + overlap
        weight = torch.ones(stop - start)
        if index > 0:
            weight[:overlap] *= fade
        if index < count - 1:
            weight[-overlap:] *= 1 - fade
        spans.append((slice(start, stop), weight))
        total[start:stop] += weight
    return [(span, weight / total[span]) for span, weight in spans]


class Runner:
    """A system made ready for one device. Tensors go in and come out on the CPU, in float32."""

    def __init__(
        self,
        system: TwoStage | Ensemble,
        device: str = "auto",
        *,
        bfloat16: bool | None = None,
        tile: int = TILE,
        overlap: int = OVERLAP,
    ) -> None:
        self.device = choose_device(device)
        members = system.members if isinstance(system, Ensemble) else [system]
        self.members = [folded(member).to(self.device) for member in members]
        self.architecture, self.probabilistic = system.architecture, members[0].probabilistic
        mirrors = self.architecture.mirrors
        self.passes = [
            (self.members[k % len(members)], MIRRORS[k % mirrors]) for k in range(max(len(members), mirrors))
        ]
        large = sum(weight.numel() for weight in members[0].parameters()) >= BFLOAT16_FROM_PARAMETERS
        self.bfloat16 = large and has_bfloat16(self.device) if bfloat16 is None else bfloat16
        self.tile, self.overlap = tile, overlap
        self.stride = math.lcm(members[0].stage1.stride, 2 * system.architecture.stage1.patch)

    def forecast(self, past: Tensor, conditions: Conditions) -> tuple[Tensor, Tensor]:
        """Both stages: the future frames and their rain."""
        frames, rain = self._tiled(
            lambda member, x, c: member(x, c, by_patch=True), past, conditions, self.passes
        )
        return frames, rain

    def images(self, past: Tensor, conditions: Conditions) -> Tensor:
        """Stage 1 alone."""
        return self._tiled(lambda member, x, c: member.stage1(x, c)[:1], past, conditions, self.passes)[0]

    def estimate(self, frames: Tensor, conditions: Conditions) -> Tensor:
        """Stage 2 alone, on observed frames. There is little doubt to average out, so one pass does."""
        return self._tiled(
            lambda member, x, c: [member.estimate(x, c.terrain)], frames, conditions, self.passes[:1]
        )[0]

    @torch.inference_mode()
    @reusing_memory()
    def _tiled(
        self,
        run: Callable[[TwoStage, Tensor, Conditions], Sequence[Tensor]],
        frames: Tensor,
        conditions: Conditions,
        passes: Sequence[tuple[TwoStage, tuple[int, ...]]],
    ) -> list[Tensor]:
        size = frames.shape[-2:]
        if any(side % self.stride for side in size):  # a mirror image must fall on the same patches
            padded = self._tiled(run, *pad_inputs(frames, conditions, self.stride), passes)
            return [part[..., : size[0], : size[1]] for part in padded]
        tiles = list(product(*(_spans(side, self.tile, self.overlap, self.stride) for side in size)))
        wholes: list[Tensor] = []
        for (rows, along_y), (columns, along_x) in tiles:
            x = frames[..., rows, columns].to(self.device)
            terrain, hour = conditions.terrain[..., rows, columns], conditions.hour[:, columns]
            local = Conditions(terrain, conditions.day, hour).to(self.device)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
                sums = list(run(passes[0][0], x, local))
                for member, dims in passes[1:]:
                    for total, part in zip(sums, run(member, x.flip(dims), local.flip(dims)), strict=True):
                        total += part.flip(dims)
            weight = along_y[:, None] * along_x / len(passes)
            # Interpolation is linear, so once after the sum does for every pass.
            parts = [self.members[0].to_cells(total, x).cpu().mul_(weight) for total in sums]
            if len(tiles) == 1:
                return parts
            wholes = wholes or [torch.zeros(*part.shape[:-2], *size) for part in parts]
            for whole, part in zip(wholes, parts, strict=True):
                whole[..., rows, columns] += part
        return wholes

"""Running a trained system fast: folded norms, the best device and precision, mirrors and tiles."""

import copy
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from npm.networks.conditions import Conditions
from npm.networks.interfaces import pad_inputs
from npm.networks.layers import ConvUnit, pad_to_multiple
from npm.networks.runtime.memory import reusing_memory
from npm.networks.stage1.st_block import STBlock
from npm.networks.system import Ensemble, TwoStage
from npm.networks.wind import BLOCK, mirrored_wind
from npm.support.errors import ModelError

MIRRORS = ((), (-2, -1), (-2,), (-1,))
TILE = 1024  # cells along the side of the largest area that runs in one piece
OVERLAP = 192
# A network that follows the wind reaches further upwind. These are in cells of its `wind_resolution`.
MOVING_TILE, MOVING_OVERLAP = 1536, 448
# Smaller networks are quick in float32, which gives the same forecast on every machine; and on a CPU,
# where they finish long before a GPU has started.
LARGE_PARAMETERS = 2_000_000

Work = Callable[[TwoStage, Tensor, Conditions, Tensor | None], Sequence[Tensor]]  # on frames and their wind
Passes = Sequence[tuple[TwoStage, tuple[int, ...]]]  # each member, and the axes that it mirrors


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    refusal = f"Cannot use the device {name!r} on this machine. Try auto or cpu."
    try:
        device = torch.device(name)
        # A tensor on a CUDA device would open a context there, in every process of a run.
        if device.type != "cuda":
            return torch.zeros(1, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise ModelError(refusal) from error
    if (device.index or 0) >= torch.cuda.device_count():
        raise ModelError(refusal)
    return device


def without_tf32(device: torch.device) -> AbstractContextManager[None]:
    """cuDNN rounds float32 to 10 bits by default, and a forecast would then differ from a CPU's."""
    if device.type != "cuda":
        return nullcontext()
    cudnn = torch.backends.cudnn
    return cudnn.flags(cudnn.enabled, cudnn.benchmark, deterministic=cudnn.deterministic, allow_tf32=False)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware does bfloat16 itself. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _on_cpu(result: Tensor) -> Tensor:
    """A GPU fills pinned memory, which torch keeps for the next forecast, far faster than new pages."""
    if not result.is_cuda:
        return result.cpu()
    return torch.empty_like(result, device="cpu", pin_memory=True).copy_(result)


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
        tile: int | None = None,
        overlap: int | None = None,
    ) -> None:
        members = system.members if isinstance(system, Ensemble) else [system]
        large = sum(weight.numel() for weight in members[0].parameters()) >= LARGE_PARAMETERS
        quick_anywhere = members[0].probabilistic and not large
        self.device = choose_device("cpu" if device == "auto" and quick_anywhere else device)
        self.members = [folded(member).to(self.device) for member in members]
        self.architecture, self.probabilistic = system.architecture, members[0].probabilistic
        mirrors = self.architecture.mirrors
        self.passes = [
            (self.members[k % len(members)], MIRRORS[k % mirrors]) for k in range(max(len(members), mirrors))
        ]
        self.bfloat16 = large and has_bfloat16(self.device) if bfloat16 is None else bfloat16
        self.follows_wind = members[0].stage1.follows_wind
        self.tile, self.overlap = tile or TILE, overlap or OVERLAP
        self.stride = math.lcm(members[0].stage1.stride, 2 * system.architecture.stage1.patch)
        if self.follows_wind:
            pooling = self.architecture.wind_pooling
            self.tile, self.overlap = tile or MOVING_TILE * pooling, overlap or MOVING_OVERLAP * pooling
            self.stride = math.lcm(self.stride, BLOCK * pooling)  # so that all boxes share the wind's blocks

    def forecast(self, past: Tensor, conditions: Conditions) -> tuple[Tensor, Tensor]:
        """Both stages: the future frames and their rain."""
        frames, rain = self.by_patch(past, conditions)
        return frames, self.to_cells(rain, past)

    def by_patch(
        self, past: Tensor, conditions: Conditions, wind: Tensor | None = None, leads: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """The same for the first `leads`, with the rain on stage 2's patches. `wind` saves estimating it again."""
        frames, rain = self._run(partial(TwoStage.by_patch, leads=leads), past, conditions, self.passes, wind)
        return frames, rain

    def images(self, past: Tensor, conditions: Conditions) -> Tensor:
        """Stage 1 alone."""

        def stage1(member: TwoStage, frames: Tensor, local: Conditions, wind: Tensor | None) -> list[Tensor]:
            return [member.stage1(frames, local, wind=wind).frames]

        return self._run(stage1, past, conditions, self.passes)[0]

    def estimate(self, frames: Tensor, conditions: Conditions, first: int = 0) -> Tensor:
        """Stage 2 alone, on observed frames, by patch. There is little doubt to average out, so one pass does."""

        def stage2(member: TwoStage, frames: Tensor, local: Conditions, wind: Tensor | None) -> list[Tensor]:
            return [member.estimate(frames, local.terrain, first)]

        return self._run(stage2, frames, conditions, self.passes[:1])[0]

    def to_cells(self, rain: Tensor, frames: Tensor) -> Tensor:
        return self.members[0].to_cells(rain, frames)

    def _mean_of_passes(
        self, work: Work, frames: Tensor, conditions: Conditions, passes: Passes, wind: Tensor | None
    ) -> list[Tensor]:
        frames, conditions = frames.to(self.device), conditions.to(self.device)
        wind = None if wind is None else wind.to(self.device)
        with (
            without_tf32(self.device),
            torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16),
        ):
            sums = list(work(passes[0][0], frames, conditions, wind))
            for member, dims in passes[1:]:
                parts = work(member, frames.flip(dims), conditions.flip(dims), mirrored_wind(wind, dims))
                for total, part in zip(sums, parts, strict=True):
                    total += part.flip(dims)
        return [_on_cpu(total.div_(len(passes)) if len(passes) > 1 else total) for total in sums]

    @torch.inference_mode()
    @reusing_memory()
    def _run(
        self, work: Work, frames: Tensor, conditions: Conditions, passes: Passes, wind: Tensor | None = None
    ) -> list[Tensor]:
        """What `work` gives for the whole image, by cell or by patch, from as many tiles as it takes."""
        size = frames.shape[-2:]
        frames, conditions = pad_inputs(frames, conditions, self.stride)  # so that mirrors share the patches
        wind = None if wind is None else pad_to_multiple(wind, self.stride)
        padded = frames.shape[-2:]
        tiles = list(product(*(_spans(side, self.tile, self.overlap, self.stride) for side in padded)))
        wholes: list[Tensor] = []
        for (rows, along_y), (columns, along_x) in tiles:
            cells = (..., rows, columns)
            local = conditions.tile(rows, columns)
            parts = self._mean_of_passes(
                work, frames[cells], local, passes, None if wind is None else wind[cells]
            )
            if len(tiles) == 1:
                wholes = parts
                break
            for index, part in enumerate(parts):
                patch = len(along_x) // part.shape[-1]
                if index == len(wholes):
                    wholes.append(torch.zeros(*part.shape[:-2], padded[0] // patch, padded[1] // patch))
                down, across = (slice(span.start // patch, span.stop // patch) for span in (rows, columns))
                wholes[index][..., down, across] += part.mul_(along_y[::patch, None] * along_x[::patch])
        patches = [padded[1] // whole.shape[-1] for whole in wholes]
        return [
            whole[..., : math.ceil(size[0] / patch), : math.ceil(size[1] / patch)]
            for whole, patch in zip(wholes, patches, strict=True)
        ]

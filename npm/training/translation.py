"""What a stage 2 that takes only images minimises. Outside the rain's coverage, real and made alike are blanked."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from npm.networks.custom import RainNetwork
from npm.networks.interfaces import ImageStage2, Terms, scale_rain
from npm.networks.stage2.bbdm import BrownianBridge
from npm.networks.stage2.pix2pix import Pix2Pix
from npm.networks.stage2.stegogan import ImageGenerator, PatchDiscriminator, RainGenerator
from npm.training.batch import Batch
from npm.training.losses import masked_mean

CYCLE_NOISE = 0.01


class Pair(NamedTuple):
    """One observed frame of each sample."""

    images: Tensor
    terrain: Tensor
    rain: Tensor  # scaled, and 0 where not covered
    covered: Tensor

    @classmethod
    def drawn_from(cls, batch: Batch) -> Self:
        observed = batch.rain.isfinite() & batch.seen
        pick = (observed.any(-1).any(-1) + torch.rand(observed.shape[:2], device=observed.device)).argmax(1)
        each = torch.arange(len(pick), device=pick.device)
        covered = observed[each, pick, None]
        rain = scale_rain(batch.rain[each, pick, None].nan_to_num()) * covered
        return cls(batch.frames[each, pick], batch.conditions.terrain, rain, covered)


class ImagePool(nn.Module):
    """Earlier made images, so that a critic does not forget what it has learnt to refuse (Shrivastava, 2017)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.images = torch.empty(0)

    def forward(self, made: Tensor) -> Tensor:
        """Once the pool is full, each image changes places with an earlier one, with a chance of a half."""
        self.images = self.images.to(made)
        if len(self.images) < self.size:
            self.images = torch.cat([self.images, made])[: self.size]
        elif self.size:
            made = made.clone()
            for index in torch.nonzero(torch.rand(len(made)) < 0.5).flatten():
                place = torch.randint(self.size, ())
                made[index], self.images[place] = self.images[place].clone(), made[index].clone()
        return made

    # So that a checkpoint holds them, whatever their shape.
    def get_extra_state(self) -> Tensor:
        return self.images

    def set_extra_state(self, state: Tensor) -> None:
        self.images = state


class Critics(nn.Module):
    """A least-squares PatchGAN for each domain, given with its channels. It judges what was last made."""

    def __init__(self, width: int, pool: int, **domains: int) -> None:
        super().__init__()
        self.judges = nn.ModuleDict(
            {name: PatchDiscriminator(inputs, width) for name, inputs in domains.items()}
        )
        self.pools = nn.ModuleDict({name: ImagePool(pool) for name in domains})
        self.shown: dict[str, tuple[Tensor, Tensor]] = {}

    def fooled(self, domain: str, real: Tensor, made: Tensor) -> Tensor:
        """The generators' loss. It sends no gradient to the judges."""
        self.shown[domain] = (real, made.detach())
        judge = self.judges[domain]
        frozen = {name: weight.detach() for name, weight in judge.named_parameters()}
        return (torch.func.functional_call(judge, frozen, made).float() - 1).square().mean()

    def forward(self, batch: Batch) -> Terms:
        terms = {}
        for domain, (real, made) in self.shown.items():
            on_real, on_made = (
                self.judges[domain](torch.cat([real, self.pools[domain](made)])).float().chunk(2)
            )
            terms[f"{domain}_critic"] = ((on_real - 1).square().mean() + on_made.square().mean()) / 2
        return terms


def _noisy(field: Tensor) -> Tensor:
    return field + CYCLE_NOISE * torch.randn_like(field)


class StegoObjective(nn.Module):
    """Both generators of StegoGAN."""

    def __init__(self, to_rain: RainGenerator, channels: int, critics: Critics) -> None:
        super().__init__()
        self.to_rain, self.to_images = to_rain, ImageGenerator(to_rain.config, channels)
        self.fooled = critics.fooled  # not a submodule: the critics have their own optimiser

    def forward(self, batch: Batch) -> Terms:
        config, pair = self.to_rain.config, Pair.drawn_from(batch)
        images, terrain = pair.images, pair.terrain
        # Unpaired, each image meets the rain of another sample.
        _, rain_terrain, rain, covered = pair if config.paired_weight else (part.roll(1, 0) for part in pair)

        # A dry crop has no variance, and each instance norm would multiply its gradient until that overflowed.
        made_images, unmatched, mask = self.to_images(_noisy(rain))
        rebuilt_rain = self.to_rain(_noisy(made_images), rain_terrain, unmatched)
        rebuilt_plainly = self.to_rain(made_images, rain_terrain)
        made_rain, made_plainly = (
            self.to_rain(images, terrain, unmatched.detach()),
            self.to_rain(images, terrain),
        )
        rebuilt_images, _, made_mask = self.to_images(made_rain * covered)

        def mean(values: Tensor) -> Tensor:
            return masked_mean(values, covered)

        matched = (1 - mask) * (rebuilt_plainly - rain).abs() + (1 - made_mask) * (
            made_plainly - made_rain
        ).abs()
        return {
            "adversarial": self.fooled("rain", rain, made_rain * covered)
            + self.fooled("images", images * covered, made_images * covered),
            "cycle": config.cycle_weight
            * (mean((rebuilt_rain - rain).abs()) + mean((rebuilt_images - images).abs())),
            "sparsity": config.sparsity_weight * mean((mask + 1e-6).sqrt() + (made_mask + 1e-6).sqrt()),
            "matched": config.matched_weight * mean(matched),
            "paired": config.paired_weight * mean((made_plainly - rain).square()),
        }


class Pix2PixObjective(nn.Module):
    def __init__(self, to_rain: Pix2Pix, critics: Critics) -> None:
        super().__init__()
        self.to_rain, self.fooled = to_rain, critics.fooled

    def forward(self, batch: Batch) -> Terms:
        images, terrain, rain, covered = Pair.drawn_from(batch)
        made = self.to_rain(images, terrain) * covered
        return {
            "adversarial": self.fooled("pairs", torch.cat([images, rain], 1), torch.cat([images, made], 1)),
            "paired": self.to_rain.config.paired_weight * masked_mean((made - rain).abs(), covered),
        }


class BridgeObjective(nn.Module):
    """The squared error, as in BBDM's paper.

    The sampler needs the mean of the rain. The absolute error of its authors' settings gives the median,
    which for rain is nearly always 0, so that every step would dry the draw further.
    """

    def __init__(self, bridge: BrownianBridge) -> None:
        super().__init__()
        self.bridge = bridge

    def forward(self, batch: Batch) -> Terms:
        images, terrain, rain, covered = Pair.drawn_from(batch)
        time = 1 - torch.rand(len(rain), 1, 1, 1, device=rain.device)
        state = self.bridge.between(rain, self.bridge.far_end(images), time, torch.randn_like(rain))
        return {"bridge": masked_mean((self.bridge(state, time, images, terrain) - rain).square(), covered)}


class OwnObjective(nn.Module):
    """A user's stage 2, by its own errors."""

    def __init__(self, to_rain: RainNetwork) -> None:
        super().__init__()
        self.to_rain = to_rain

    def forward(self, batch: Batch) -> Terms:
        images, terrain, rain, covered = Pair.drawn_from(batch)
        return {"rain": masked_mean(self.to_rain.errors(images, terrain, rain), covered)}


def translation_objectives(stage2: ImageStage2, channels: int) -> list[nn.Module]:
    """In the order of their steps: a generator's, then its critics'."""
    if isinstance(stage2, RainGenerator):
        critics = Critics(stage2.config.width, stage2.config.pool, rain=1, images=channels)
        return [StegoObjective(stage2, channels, critics), critics]
    if isinstance(stage2, Pix2Pix):
        critics = Critics(stage2.config.width, pool=0, pairs=channels + 1)
        return [Pix2PixObjective(stage2, critics), critics]
    if isinstance(stage2, RainNetwork):
        return [OwnObjective(stage2)]
    assert isinstance(stage2, BrownianBridge)
    return [BridgeObjective(stage2)]

"""What each phase of training minimises. A module here maps a batch to named terms, whose sum is its loss."""

import torch
from torch import Tensor, nn

from npm.networks.exceedance import ExceedanceNetwork
from npm.networks.layers import with_change
from npm.networks.stegogan import ImageGenerator, PatchDiscriminator, RainGenerator, StegoConfig, scale_rain
from npm.networks.system import TwoStage
from npm.training.batch import Batch
from npm.training.losses import exceedance_loss, image_loss, masked_mean

Terms = dict[str, Tensor]
CYCLE_NOISE = 0.01


class ForecastObjective(nn.Module):
    """Stage 1; and with it an exceedance stage 2, on its forecasts and on one observed frame of each sample."""

    def __init__(self, system: TwoStage, consistency_weight: float, rain_weight: float) -> None:
        super().__init__()
        self.stage1, self.past = system.stage1, system.architecture.past
        self.stage2 = system.stage2 if isinstance(system.stage2, ExceedanceNetwork) else None
        self.consistency_weight, self.rain_weight = consistency_weight, rain_weight

    def forward(self, batch: Batch) -> Terms:
        past, terrain = self.past, batch.conditions.terrain
        future, features = self.stage1(
            batch.frames[:, :past], batch.conditions, features=self.stage2 is not None
        )
        terms = {
            "images": image_loss(
                future, batch.frames[:, past:], batch.seen[:, past:], self.consistency_weight
            )
        }
        if self.stage2 is not None:
            # Detached, so that the images are never bent to carry a message to stage 2.
            forecast = with_change(torch.cat([batch.frames[:, past - 1 : past], future.detach()], 1))[:, 1:]
            index = int(torch.randint(1, batch.frames.shape[1], ()))
            observed = with_change(batch.frames[:, index - 1 : index + 1])[:, 1]
            logits = self.stage2(
                torch.cat([forecast.flatten(0, 1), observed]),
                torch.cat([terrain.repeat_interleave(future.shape[1], 0), terrain]),
                features.flatten(0, 1),
            )
            truth = torch.cat([batch.rain[:, past:].flatten(0, 1), batch.rain[:, index]])
            terms["rain"] = self.rain_weight * exceedance_loss(logits, truth, self.stage2.patch)
        return terms


class Critics(nn.Module):
    """A least-squares PatchGAN for rain and one for images. It judges what the generators last made."""

    def __init__(self, config: StegoConfig, channels: int) -> None:
        super().__init__()
        self.judges = nn.ModuleDict(
            {
                "rain": PatchDiscriminator(1, config.width),
                "images": PatchDiscriminator(channels, config.width),
            }
        )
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
            on_real, on_made = self.judges[domain](torch.cat([real, made])).float().chunk(2)
            terms[f"{domain}_critic"] = ((on_real - 1).square().mean() + on_made.square().mean()) / 2
        return terms


class StegoObjective(nn.Module):
    """Both generators of paired StegoGAN. Outside the radar's coverage, real and made alike are blanked."""

    def __init__(self, to_rain: RainGenerator, config: StegoConfig, channels: int, critics: Critics) -> None:
        super().__init__()
        self.to_rain, self.to_images, self.config = to_rain, ImageGenerator(config, channels), config
        self.fooled = critics.fooled  # not a submodule: the critics have their own optimiser

    def forward(self, batch: Batch) -> Terms:
        observed = batch.rain.isfinite() & batch.seen
        pick = (observed.any(-1).any(-1) + torch.rand(observed.shape[:2], device=observed.device)).argmax(1)
        each = torch.arange(len(pick), device=pick.device)
        images, covered, terrain = (
            batch.frames[each, pick],
            observed[each, pick, None],
            batch.conditions.terrain,
        )
        rain = scale_rain(batch.rain[each, pick, None].nan_to_num()) * covered

        made_images, unmatched, mask = self.to_images(rain)
        noisy = made_images + CYCLE_NOISE * torch.randn_like(made_images)
        rebuilt_rain, rebuilt_plainly = (
            self.to_rain(noisy, terrain, unmatched),
            self.to_rain(made_images, terrain),
        )
        made_rain, made_plainly = (
            self.to_rain(images, terrain, unmatched.detach()),
            self.to_rain(images, terrain),
        )
        rebuilt_images, _, made_mask = self.to_images(made_rain * covered)

        def mean(values: Tensor) -> Tensor:
            return masked_mean(values, covered)

        config = self.config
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

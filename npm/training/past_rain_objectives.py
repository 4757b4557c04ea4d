"""What the networks that take observed rain minimise."""

from functools import cache, partial

import torch
from torch import nn
from torch.nn import functional as F

from npm.networks.interfaces import Terms
from npm.networks.layers import pad_to_multiple
from npm.networks.past_rain.autoencoder import SHRINKING, FrameAutoencoder
from npm.networks.past_rain.correction import RainCorrection, Situation, first_chance
from npm.networks.past_rain.given import GivenRain
from npm.networks.past_rain.prediff import PreDiff, signal_and_noise
from npm.networks.runtime.runner import Runner
from npm.networks.system import Ensemble
from npm.networks.wind import estimate_wind
from npm.training.batch import Batch
from npm.training.losses import exceedance_loss, exceedance_shares, masked_mean

STEPS_OF_EACH_SAMPLE = 3  # neighbouring leads teach much the same, so a few are drawn
DIVERGENCE_WEIGHT = 1e-3


class CorrectionObjective(nn.Module):
    """The cross-entropy of the corrected odds. The two stages are only run."""

    def __init__(self, system: Ensemble, correction: RainCorrection) -> None:
        super().__init__()
        self.correction = correction
        self.architecture = system.architecture
        self.runner_on = cache(partial(Runner, system))

    def forward(self, batch: Batch) -> Terms:
        assert batch.given is not None
        past, device = self.architecture.past, batch.frames.device
        runner, inputs = self.runner_on(str(device)), batch.inputs(past)
        wind = estimate_wind(inputs, self.architecture.wind_pooling)
        future, later = runner.by_patch(inputs, batch.conditions, wind, self.architecture.corrected_leads)
        logits = torch.cat([runner.estimate(inputs[:, -2:], batch.conditions)[:, -1:], later], 1).to(device)
        images = torch.cat([inputs[:, -1:], future.to(device)], 1)[:, :, :1]
        estimated = first_chance(logits[:, 0], self.correction.patch, inputs)
        now = Situation.of(
            batch.given, batch.conditions.terrain, estimated, wind, self.architecture.wind_pooling
        )

        steps = torch.rand(logits.shape[:2], device=device).argsort(1)[:, :STEPS_OF_EACH_SAMPLE]
        samples = torch.arange(len(steps), device=device).repeat_interleave(steps.shape[1])
        steps = steps.flatten()
        given = GivenRain(*(part[samples] for part in now.given))
        now = Situation(given, *(part[samples] for part in now[1:]))
        logits, rain = logits[samples, steps], batch.rain[samples, past - 1 + steps]
        corrected, weight = self.correction(logits, images[samples, steps], steps.float(), now)
        blended = torch.lerp(runner.to_cells(logits[None], inputs)[0], corrected, weight)
        rates = self.architecture.rates
        return {"rain": exceedance_loss(blended, *exceedance_shares(rain, rates, 1), rates)}


class AutoencoderObjective(nn.Module):
    def __init__(self, autoencoder: FrameAutoencoder) -> None:
        super().__init__()
        self.autoencoder = autoencoder

    def forward(self, batch: Batch) -> Terms:
        rain = batch.rain[:, ::4]  # frames that are nearer in time are much alike
        frames = rain.nan_to_num().log1p()
        mean, log_variance = self.autoencoder.encode(frames)
        rebuilt = self.autoencoder.decode(
            mean + (log_variance / 2).exp() * torch.randn_like(mean), rain.shape
        )
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).mean() / 2
        return {
            "rebuilt": masked_mean((rebuilt - frames).square(), rain.isfinite()),
            "divergence": DIVERGENCE_WEIGHT * divergence,
        }


class DiffusionObjective(nn.Module):
    """PreDiff's denoiser and its aligner, on the latents of the finished autoencoder."""

    def __init__(self, network: PreDiff) -> None:
        super().__init__()
        self.denoiser = network.denoiser
        self.aligner = network.aligner
        self.leads = network.leads
        self.finished = (network.autoencoder,)  # in a tuple it is no submodule, and so is not trained

    def forward(self, batch: Batch) -> Terms:
        assert batch.given is not None
        rain = batch.rain[:, -self.leads :]
        with torch.no_grad():
            frames = torch.cat([batch.given.logarithm, rain.nan_to_num().log1p()], 1)
            latents, _ = self.finished[0].eval().encode(frames)
        past, future = latents[:, : -self.leads], latents[:, -self.leads :]
        # One noise level from each equal part of the range, which steadies the gradient.
        level = (torch.arange(len(rain), device=rain.device) + torch.rand((), device=rain.device)) / len(rain)
        signal, spread = signal_and_noise(level)
        noise = torch.randn_like(future)
        noisy, velocity = signal * future + spread * noise, signal * noise - spread * future

        known = rain.isfinite() & batch.given.covered.bool()
        intensity, observed = (
            F.avg_pool2d(pad_to_multiple(cells, SHRINKING), SHRINKING)
            for cells in (rain.nan_to_num() * known, known.float())
        )
        errors = self.denoiser(past, noisy, level, batch.given.delay) - velocity
        return {
            "velocity": masked_mean(errors.square(), observed[:, :, None]),
            "alignment": masked_mean((self.aligner(past, noisy, level) - intensity).square(), observed),
            "expected": (self.aligner.expected(batch.given) - intensity.mean((1, 2, 3))).square().mean(),
        }

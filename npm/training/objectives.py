"""What stage 1 minimises. An objective maps a batch to named terms, whose sum is its loss."""

import torch
from torch import nn

from npm.networks.interfaces import Terms
from npm.networks.layers import with_change
from npm.networks.stage2.exceedance import ExceedanceNetwork
from npm.networks.system import TwoStage
from npm.training.batch import Batch
from npm.training.losses import exceedance_loss, image_loss


class ForecastObjective(nn.Module):
    """Stage 1; and with it an exceedance stage 2, on its forecasts and on one observed frame of each sample."""

    def __init__(self, system: TwoStage, consistency_weight: float, rain_weight: float) -> None:
        super().__init__()
        self.stage1, self.past = system.stage1, system.architecture.past
        self.stage2 = system.stage2 if isinstance(system.stage2, ExceedanceNetwork) else None
        self.consistency_weight, self.rain_weight = consistency_weight, rain_weight

    def forward(self, batch: Batch) -> Terms:
        past, terrain = self.past, batch.conditions.terrain
        inputs, targets = batch.frames[:, :past], batch.frames[:, past:]
        terms: Terms = {}
        if self.stage2 is None:
            future, terms = self.stage1.training_forward(inputs, targets, batch.conditions, batch.progress)
        else:
            future, features = self.stage1(inputs, batch.conditions, features=True)
        terms["images"] = image_loss(future, targets, batch.seen[:, past:], self.consistency_weight)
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

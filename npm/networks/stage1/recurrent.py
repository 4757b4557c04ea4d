"""What the recurrent rivals share: taking a frame at a time, and feeding on their own forecasts."""

from typing import Any

import torch
from torch import Tensor

from npm.networks.conditions import Conditions
from npm.networks.interfaces import Stage1, Terms

PATCH = 4


class Recurrent(Stage1):
    stride = PATCH

    def __init__(self, leads: int) -> None:
        super().__init__()
        self.leads = leads

    def step(self, inputs: Tensor, state: dict[str, Any]) -> Tensor:
        """The next frame, from a frame and its terrain (batch, channel, y, x). `state` starts empty."""
        raise NotImplementedError

    def true_frame_chances(self, share_done: float) -> tuple[float, float]:
        """In training, the chance of being fed the true frame among the inputs, and among the targets."""
        return 1.0, 0.0

    def penalties(self, state: dict[str, Any]) -> Terms:
        return {}

    def _unroll(
        self, frames: Tensor, past: int, terrain: Tensor, chances: tuple[float, float]
    ) -> tuple[Tensor, dict[str, Any]]:
        """Forecasts of every frame but the first."""
        state: dict[str, Any] = {}
        outputs = [frames[:, 0]]
        for index in range(past + self.leads - 1):
            fed, chance = outputs[-1], chances[index >= past]
            if chance >= 1:
                fed = frames[:, index]
            elif chance > 0:
                fed = torch.where(
                    torch.rand(len(fed), 1, 1, 1, device=fed.device) < chance, frames[:, index], fed
                )
            outputs.append(self.step(torch.cat([fed, terrain], 1), state).float())
        return torch.stack(outputs[1:], 1), state

    def forecast(self, past: Tensor, conditions: Conditions) -> Tensor:
        return self._unroll(past, past.shape[1], conditions.terrain, (1.0, 0.0))[0][:, -self.leads :]

    def learn(
        self, past: Tensor, future: Tensor, conditions: Conditions, share_done: float
    ) -> tuple[Tensor, Terms]:
        frames, chances = torch.cat([past, future], 1), self.true_frame_chances(share_done)
        outputs, state = self._unroll(frames, past.shape[1], conditions.terrain, chances)
        warm_up = (outputs[:, : -self.leads] - past[:, 1:]).square().mean()
        return outputs[:, -self.leads :], {"inputs": warm_up, **self.penalties(state)}

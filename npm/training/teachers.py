"""The networks that a model is distilled from, and what they teach."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from npm.networks.stage1.npm import NPMConfig
from npm.networks.system import Ensemble, TwoStage

# Cells a step, over a whole crop. A fixed frame counts for half up to the first, and for nothing from the second.
LIGHT_WIND, STRONG_WIND = 3.0, 5.0

Lesson = tuple[Tensor, Tensor]  # future images, and chances; the first axis of each is the sample


@dataclass(frozen=True)
class Teachers:
    """Both losses are linear in their targets, so teachers that take turns teach what their mean would."""

    by_fold: Sequence[TwoStage] = ()  # built like the model; each has left some days out
    fixed_frame: Sequence[TwoStage] = ()  # without motion, so that they make other errors

    def __bool__(self) -> bool:
        return bool(self.by_fold)

    @property
    def cycle(self) -> int:
        """The steps after which the same teachers have their turn again."""
        return math.lcm(len(self.by_fold) or 1, len(self.fixed_frame) or 1)

    @torch.no_grad()
    def lesson(self, step: int, ask: Callable[[TwoStage], Lesson], wind: Tensor | None) -> Lesson:
        images, chances = ask(self.by_fold[step % len(self.by_fold)].eval())
        if not self.fixed_frame or wind is None:
            return images, chances
        fixed_images, fixed_chances = ask(self.fixed_frame[step % len(self.fixed_frame)].eval())
        speed = torch.linalg.vector_norm(wind, dim=1).mean((1, 2))
        calm = ((STRONG_WIND - speed) / (STRONG_WIND - LIGHT_WIND)).clamp(0, 1)
        share = calm.view(-1, 1, 1, 1, 1) / 2
        return torch.lerp(images, fixed_images, share), torch.lerp(chances, fixed_chances, share)


def untrained_teachers(system: Ensemble, folds: int, fixed_frame: int, fine_tuning: bool) -> Teachers:
    """New networks, which differ in their first weights; or, for fine-tuning, copies of the parent's."""
    if fine_tuning:
        return Teachers(
            [copy.deepcopy(system.members[index % len(system.members)]) for index in range(folds)]
        )
    architecture, first = system.architecture, system.architecture.stage1
    by_fold = [TwoStage(architecture) for _ in range(folds)]
    if not (by_fold and isinstance(first, NPMConfig) and first.motion):
        return Teachers(by_fold)
    # One more layer gives it the depth that a moving frame has.
    unmoving = replace(
        first, motion=False, stationary=False, predict_change=True, strides=(1, *first.strides)
    )
    return Teachers(by_fold, [TwoStage(replace(architecture, stage1=unmoving)) for _ in range(fixed_frame)])

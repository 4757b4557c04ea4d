"""The networks that a model is distilled from, and what they teach."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from npm.networks.runtime.runner import folded
from npm.networks.stage1.npm import NPMConfig
from npm.networks.system import Ensemble, TwoStage
from npm.training.batch import Batch

# Cells of `wind_resolution` a step, over a whole crop. A fixed frame counts for half up to the first, and for nothing
# from the second.
LIGHT_WIND, STRONG_WIND = 3.0, 5.0

Lesson = tuple[Tensor, Tensor]  # future images, and chances; the first axis of each is the sample
Ask = Callable[
    [TwoStage, Batch, Tensor | None], Lesson
]  # a teacher's forecast of some crops, given their wind


@dataclass(frozen=True)
class Teachers:
    """Both losses are linear in their targets, so teachers that take turns teach what their mean would."""

    by_fold: Sequence[TwoStage] = ()  # built like the model; each has left some days out
    fixed_frame: Sequence[TwoStage] = ()  # without motion, so that they make other errors
    parent: TwoStage | None = None  # a model that is being grown teaches the leads that it had
    _folded: dict[TwoStage, TwoStage] = field(default_factory=dict, init=False)

    def __bool__(self) -> bool:
        return bool(self.by_fold)

    @property
    def cycle(self) -> int:
        """The steps after which the same kernels run again; 0 if the crops decide that."""
        return 0 if self.parent else math.lcm(len(self.by_fold) or 1, len(self.fixed_frame) or 1)

    @torch.no_grad()
    def lesson(self, batch: Batch, wind: Tensor | None, ask: Ask) -> Lesson:
        if self.parent is None:
            return self._in_turn(batch, wind, ask)
        assert batch.leads is not None and wind is not None
        early = batch.leads[:, -1] < self.parent.architecture.leads
        lessons = []
        if early.any():
            lessons.append(ask(self._ready(self.parent, batch), batch.only(early), wind[early]))
        if not early.all():
            lessons.append(self._in_turn(batch.only(~early), wind[~early], ask))
        places = (~early).argsort(stable=True).argsort()  # of each sample among the lessons
        images, chances = (torch.cat(parts)[places] for parts in zip(*lessons, strict=True))
        return images, chances

    def _ready(self, teacher: TwoStage, batch: Batch) -> TwoStage:
        """A quicker copy of a teacher. It is made at its first lesson, when its own training is over."""
        if teacher not in self._folded:
            self._folded[teacher] = folded(teacher).to(batch.frames.device)
        return self._folded[teacher]

    def _in_turn(self, batch: Batch, wind: Tensor | None, ask: Ask) -> Lesson:
        images, chances = ask(self._ready(self.by_fold[batch.step % len(self.by_fold)], batch), batch, wind)
        if not self.fixed_frame or wind is None:
            return images, chances
        fixed = self._ready(self.fixed_frame[batch.step % len(self.fixed_frame)], batch)
        fixed_images, fixed_chances = ask(fixed, batch, wind)
        speed = torch.linalg.vector_norm(wind, dim=1).mean((1, 2)) / fixed.architecture.wind_pooling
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

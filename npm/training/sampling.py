"""Batches. Each is a function of the seed, the rank and the step, so a run resumes exactly."""

import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from npm.networks.conditions import Conditions
from npm.networks.gaps import bridged
from npm.networks.past_rain.given import GivenRain
from npm.nowcasters.network_input import fill_holes, hour_of, hours_by_column, run_ages
from npm.support.errors import TrainingError
from npm.training.archive import Block, Windows
from npm.training.augmentation import View, chill_ground, choose_view, lateness, lost_frames
from npm.training.batch import Batch
from npm.training.given_rain import given_rain
from npm.training.recipe import Augmentation, Sampling

BLOCK_SIDE = 512  # cells, or more if a crop and its path in the added wind need that
POOL_BYTES = 1_000_000_000
MAX_POOL = 96
WET_SHARE = 0.06  # a crop with this much of it at 1 mm/h is never turned down
MAX_ATTEMPTS = 200


def season_weights(times: pd.DatetimeIndex, month_weights: Mapping[int, float]) -> np.ndarray:
    """The chance of each window: equal for every calendar month present, then for each year of it.

    Equations 3 and 4 of the paper. `month_weights` oversamples chosen months.
    """
    table = pd.DataFrame({"year": times.year, "month": times.month})
    in_month = table.groupby(["year", "month"])["year"].transform("size")
    years = table.groupby("month")["year"].transform("nunique")
    weights = (table["month"].map(lambda month: month_weights.get(month, 1.0)) / in_month / years).to_numpy()
    return weights / weights.sum()


class Sample(NamedTuple):
    """One crop, as the fields of `Batch` and its `Conditions` have it."""

    frames: np.ndarray
    seen: np.ndarray
    rain: np.ndarray
    terrain: np.ndarray
    day: np.ndarray
    hour: np.ndarray
    given: tuple[np.ndarray, ...] = ()  # for a model that takes past rain
    global_rain: tuple[np.ndarray, ...] = ()  # with the age of each lead's run, for a model that takes it


def _stacked(samples: Sequence[Sequence[np.ndarray]]) -> list[torch.Tensor]:
    return [torch.from_numpy(np.stack(part)) for part in zip(*samples, strict=True)]


class Sampler:
    """Crops come from a rolling pool of blocks, so that one read from disk serves several samples."""

    def __init__(
        self,
        regions: Sequence[Windows],
        sampling: Sampling,
        augmentation: Augmentation,
        seed: Sequence[int],
        *,
        needs_rain: bool = True,
    ) -> None:
        self.sampling = sampling
        self.augmentation = augmentation
        self.seed = seed
        self.needs_rain = needs_rain
        self.windows = [(archive, window) for archive, windows in regions for window in windows]
        self.architecture = regions[0][0].architecture
        times = pd.DatetimeIndex(
            np.concatenate([archive.issue_times(windows) for archive, windows in regions])
        )
        self.weights = season_weights(times, sampling.month_weights) if sampling.season_aware else None
        shapes = np.array([archive.grid.shape for archive, _ in regions])
        rows, columns = np.minimum(shapes.min(axis=0), sampling.crop).tolist()
        self.size = (rows, columns)
        blown = augmentation.wind * self.architecture.wind_pooling * (self.architecture.past - 1)
        self.side = max(BLOCK_SIDE, math.ceil(1.25 * sampling.crop + blown))
        cells = int(np.minimum(shapes, self.side).prod(axis=1).max())
        self.reuse = math.ceil(2 * cells / (rows * columns))
        block_bytes = 4 * cells * len(self.windows[0][1]) * (len(self.architecture.inputs) + 1)
        self.pool = min(MAX_POOL, max(1, POOL_BYTES // block_bytes))
        self._blocks: OrderedDict[int, Block] = OrderedDict()  # the last used come last

    def _block(self, number: int) -> Block:
        block = self._blocks.pop(number, None) or self._read_block(number)
        self._blocks[number] = block
        if len(self._blocks) > self.pool + self.pool // 2 + 1:
            self._blocks.popitem(last=False)
        return block

    def _read_block(self, number: int) -> Block:
        random = np.random.default_rng([*self.seed, 0, number])
        archive, window = self.windows[random.choice(len(self.windows), p=self.weights)]
        sides = [min(size, self.side) for size in archive.grid.shape]
        starts = [
            int(random.integers(size - side + 1))
            for size, side in zip(archive.grid.shape, sides, strict=True)
        ]
        rows, columns = (range(start, start + side) for start, side in zip(starts, sides, strict=True))
        return archive.block(window, rows, columns, lateness(random))

    def _choose(self, number: int, random: np.random.Generator) -> tuple[Block, View]:
        past, ahead = self.architecture.past, (self.architecture.leads + 1) // 2
        for attempt in range(MAX_ATTEMPTS):
            # If the whole pool is unobserved, look beyond it.
            reach = self.pool + max(0, attempt - MAX_ATTEMPTS // 2)
            block = self._block(number // self.reuse + int(random.integers(reach)))
            view = choose_view(
                block.land.shape, self.size, self.augmentation, random, self.architecture.wind_pooling
            )
            rain = view.cut(block.rain[past - 1 + ahead], ahead)
            if self.needs_rain and np.isnan(rain).all():
                continue
            turned_down = self.sampling.wet_preference * (1 - np.mean(rain >= 1) / WET_SHARE)
            if random.random() >= turned_down and all(
                np.isfinite(view.cut(frame[0])).mean() > 0.5 for frame in block.inputs[:past]
            ):
                return block, view
        raise TrainingError(
            f"In {MAX_ATTEMPTS} tries no crop had both images and observed rain. "
            "Check that they overlap, or narrow the area to the rain's coverage with --bbox."
        )

    def sample(self, number: int) -> Sample:
        random = np.random.default_rng([*self.seed, 1, number])
        vary, past = self.augmentation, self.architecture.past
        block, view = self._choose(number, random)
        steps = range(1 - past, self.architecture.leads + 1)
        inputs = np.array(
            [[view.cut(c, k) for c in frame] for k, frame in zip(steps, block.inputs, strict=True)]
        )
        kelvin = inputs[:, : len(self.architecture.channels)]  # a view, which leaves out any extra fields
        rain = np.array([view.cut(frame, k) for k, frame in zip(steps, block.rain, strict=True)])
        elevation, land = view.cut(block.elevation), view.cut(block.land)
        kelvin += random.normal(0, vary.kelvin_offset)
        if random.random() < vary.elevation_drop:
            elevation = land * random.uniform(0, 800)
        if chilled := random.random() < vary.cold_ground:
            chill_ground(kelvin, rain, elevation, random)
            land = np.maximum(land, elevation > 100)
        day = block.issued.day_of_year + random.normal(0, vary.day_jitter)
        if random.random() < vary.day_drop:
            day = random.uniform(1, 366)
        hour = hour_of(block.issued) + random.normal(0, vary.hour_jitter)
        normalised = self.architecture.normalise(inputs)
        return Sample(
            fill_holes(normalised),
            np.isfinite(normalised).all(axis=1),
            rain,
            self.architecture.terrain_input(elevation, land),
            np.array((day - 1) % 366 + 1, "f4"),
            hours_by_column(self.architecture, hour, block.longitudes[view.columns(len(block.longitudes))]),
            given_rain(block, view, vary, random) if block.rain_history else (),
            self._global_rain(block, view, absent=chilled),  # no run foresaw that made-up ground
        )

    def _global_rain(self, block: Block, view: View, absent: bool) -> tuple[np.ndarray, ...]:
        """Each lead is cut where its images and its rain are, so that it turns and drifts with them."""
        if block.global_rain is None or (row := self.architecture.global_rain) is None:
            return ()
        rain = np.array([view.cut(frame, k) for k, frame in enumerate(block.global_rain.rain, start=1)])
        scaled = np.full_like(rain, np.nan) if absent else row.scaled(rain)
        return scaled, run_ages(block.global_rain.starts, block.issued)

    def batch(self, step: int) -> Batch:
        samples = [self.sample(step * self.sampling.batch + index) for index in range(self.sampling.batch)]
        frames, seen, rain, terrain, day, hour = _stacked([sample[:-2] for sample in samples])
        conditions = Conditions(
            terrain, day, hour, None, *_stacked([sample.global_rain for sample in samples])
        )
        given = _stacked([sample.given for sample in samples])
        batch = Batch(frames, seen, rain, conditions, GivenRain(*given) if given else None)
        if self.architecture.bridges_gaps and self.augmentation.lost_frames:
            batch = self._with_lost_frames(batch, np.random.default_rng([*self.seed, 2, step]))
        return batch._replace(leads=self._runs_of_leads(step))

    def _with_lost_frames(self, batch: Batch, random: np.random.Generator) -> Batch:
        past = self.architecture.past
        inputs, gaps = batch.frames[:, :past].clone(), torch.zeros(len(batch.frames), past)
        for index in np.flatnonzero(random.random(len(inputs)) < self.augmentation.lost_frames):
            times = np.where(lost_frames(past, random), np.nan, np.arange(1 - past, 1))
            inputs[index], gaps[index] = bridged(
                inputs[index], times.tolist(), pooling=self.architecture.wind_pooling
            )
        return batch._replace(with_gaps=inputs, conditions=batch.conditions._replace(gaps=gaps))

    def _runs_of_leads(self, step: int) -> torch.Tensor | None:
        """The crops take the runs in turn, so that every batch has its share of each."""
        length, leads = self.sampling.leads, self.architecture.leads
        if not (0 < length < leads and self.architecture.stage1.motion and self.architecture.rates):
            return None
        crops = step * self.sampling.batch + torch.arange(self.sampling.batch)
        starts = (crops % math.ceil(leads / length) * length).clamp(max=leads - length)
        return starts[:, None] + torch.arange(length)

    def batches(self, steps: range) -> Iterator[Batch]:
        """In order, each made while the one before it is in use."""
        with ThreadPoolExecutor(1) as reader:
            coming = [reader.submit(self.batch, step) for step in steps[:2]]
            for index in range(len(steps)):
                coming += [reader.submit(self.batch, step) for step in steps[index + 2 : index + 3]]
                yield coming.pop(0).result()

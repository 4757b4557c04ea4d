"""Scoring issue times side by side, in local threads or on a Dask cluster."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import islice

import dask

from npm.support.cluster import connect
from npm.verification.candidates import Candidate
from npm.verification.one_time import Job, score_time
from npm.verification.sums import Sums

MAX_LOCAL_THREADS = 4
LOCAL_CELLS = 4_000_000  # in the forecasts, of all models, that local threads hold at once


def local_threads(models: Sequence[Candidate], cells: int) -> int:
    if not all(model.thread_safe for model in models):
        return 1
    return max(1, min(os.cpu_count() or 1, MAX_LOCAL_THREADS, LOCAL_CELLS // (cells * len(models))))


def scored(jobs: Iterable[Job], scheduler: str | None, threads: int) -> Iterator[Sums | None]:
    """The sums of each job, in order. Only a few jobs exist at a time."""
    waiting = iter(jobs)
    with connect(scheduler) if scheduler else nullcontext() as client:
        options = {"scheduler": client} if client else {"scheduler": "threads", "num_workers": threads}
        at_once = 2 * (max(1, sum(client.nthreads().values())) if client else threads)
        while batch := list(islice(waiting, at_once)):
            yield from dask.compute(*(dask.delayed(_Task(job).run, pure=False)() for job in batch), **options)


class _Task:
    """A bound method keeps Dask from taking the job apart, and from hashing its data."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def run(self) -> Sums | None:
        return score_time(self.job)

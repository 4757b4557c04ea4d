"""The running sums of a verification, which can be saved and taken up again."""

import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from npm.support.errors import InputError
from npm.support.files import atomic_path
from npm.verification.counts import Counts, add_counts
from npm.verification.scores import headline_table


@dataclass
class Tally:
    """Only a small table is kept for each issue time, so memory does not grow with the fields scored."""

    fingerprint: str  # of the models, the data and the issue times
    done: int = 0  # jobs, in order, scored or passed over
    sums: Counts = field(default_factory=dict)
    scored: list[int] = field(default_factory=list)  # the numbers of the jobs that gave scores
    tables: dict[int, np.ndarray] = field(default_factory=dict)  # by issue time, in nanoseconds

    def add(self, issued: pd.Timestamp, sums: Counts | None) -> None:
        if sums is not None:
            add_counts(self.sums, sums)
            self.tables[issued.value] = self.tables.get(issued.value, 0) + headline_table(sums)
            self.scored.append(self.done)
        self.done += 1

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {f"sum_{name}": values for name, values in self.sums.items()}
        arrays |= {"scored": np.array(self.scored, int), "times": np.array(list(self.tables), int)}
        with atomic_path(path) as partial, partial.open("wb") as file:
            np.savez(
                file,
                fingerprint=self.fingerprint,
                done=self.done,
                tables=list(self.tables.values()),
                **arrays,
            )

    @classmethod
    def resume(cls, path: Path | None, fingerprint: str) -> "Tally":
        """What was saved at `path` by the same verification, else an empty tally."""
        if path is None or not path.exists():
            return cls(fingerprint)
        try:
            with np.load(path, allow_pickle=False) as saved:
                if saved["fingerprint"] != fingerprint:
                    return cls(fingerprint)
                sums = {key.removeprefix("sum_"): saved[key] for key in saved if key.startswith("sum_")}
                tables = dict(zip(saved["times"].tolist(), saved["tables"], strict=True))
                return cls(fingerprint, int(saved["done"]), sums, saved["scored"].tolist(), tables)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{path} is not a verification's saved state. Delete it to start again."
            ) from error

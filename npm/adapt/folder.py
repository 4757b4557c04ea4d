"""The output folder while a run is unfinished. The model's card appears in it last.

sample/DATE_DIGEST.zarr    a prepared day, which is there whole or not at all
unfinished/run.json        what was asked for, and then which days were had
unfinished/downloads/      the files of the days that are being prepared
unfinished/adapted/        the model, as `npm.train` leaves it
"""

import datetime as dt
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import pydantic

from npm.nowcasters.model_folder import CARD_FILE, WEIGHTS_FILE
from npm.support.errors import OutputError
from npm.support.files import atomic_path
from npm.support.versions import check_format
from npm.training.work_folder import WORK_FOLDER

FORMAT_VERSION = 1
LOCK_FILE = ".adapt.lock"
_STORE_NAME = re.compile(r"\d{4}-\d\d-\d\d_[0-9a-f]{12}\.zarr")


class Run(pydantic.BaseModel):
    """The content of `run.json`."""

    format_version: int = FORMAT_VERSION
    today: dt.date  # when it began, so that the same days are drawn when it is resumed
    settings: dict[str, Any]
    stores: list[str] = []  # empty until every day has been tried
    passed_over: dict[dt.date, str] = {}


class AdaptFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.sample = path / "sample"
        self.work = path / "unfinished"
        self.downloads = self.work / "downloads"
        self.model = self.work / "adapted"
        self._record = self.work / "run.json"

    def stopped_run(self) -> Run | None:
        if not self._record.is_file():
            return None
        try:
            run = Run.model_validate_json(self._record.read_bytes())
        except (OSError, ValueError) as error:
            raise OutputError(f"Cannot read {self._record}. Delete {self.work} to start again.") from error
        check_format(run.format_version, FORMAT_VERSION, self._record)
        return run

    def record(self, run: Run) -> None:
        with atomic_path(self._record) as partial:
            partial.write_text(run.model_dump_json(indent=1), encoding="utf-8")

    def check_free(self, overwrite: bool) -> None:
        """Refuse a folder in which a new run would replace something of the user's."""
        if self._record.is_file() or not self.path.exists():
            return
        if (self.path / CARD_FILE).is_file():
            if not overwrite:
                raise OutputError(
                    f"{self.path} holds a finished model. Choose another folder, or pass --overwrite."
                )
        elif self.path.is_file() or set(self.path.iterdir()) - {
            self.path / LOCK_FILE,
            self.sample,
            self.work,
        }:
            raise OutputError(
                f"{self.path} holds other things than a model. Choose a new or an empty folder."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.path / LOCK_FILE).acquire(timeout=0)
        except filelock.Timeout:
            raise OutputError(f"Another `nowcast adapt` is writing to {self.path}.") from None
        except OSError as error:
            raise OutputError(f"Cannot write to {self.path}: {error.strerror}.") from error
        with lock:
            yield

    def begin(self, wanted: Run, overwrite: bool, announce: Callable[[str], None]) -> Run:
        """The stopped run, if it is the one that is wanted. Otherwise a new one, which keeps the prepared days."""
        if stopped := self.stopped_run():
            changed = [name for name, value in wanted.settings.items() if stopped.settings.get(name) != value]
            if not changed:
                announce(f"Resuming the run in {self.path}.")
                return stopped
            if not overwrite:
                raise OutputError(
                    f"{self.path} holds an unfinished run that differs in its {' and '.join(changed)}. Resume it "
                    "with its own command, choose another folder, or pass --overwrite."
                )
        self.forget_training()
        self.record(wanted)
        return wanted

    def forget_training(self) -> None:
        (self.model / CARD_FILE).unlink(
            missing_ok=True
        )  # first, so that half a model is never taken as whole
        shutil.rmtree(self.model, ignore_errors=True)

    def finish(self, stores: Collection[str]) -> None:
        """Put the model in its place, and remove the work and any days of an earlier sample."""
        if (self.model / WORK_FOLDER).exists():
            shutil.rmtree(self.path / WORK_FOLDER, ignore_errors=True)
            (self.model / WORK_FOLDER).rename(self.path / WORK_FOLDER)
        for store in self.sample.iterdir():
            if _STORE_NAME.fullmatch(store.name) and store.name not in stores:
                shutil.rmtree(store.rename(self.work / store.name))  # never half a store in the sample
        with atomic_path(self.path / CARD_FILE) as card, atomic_path(self.path / WEIGHTS_FILE) as weights:
            shutil.copyfile(self.model / WEIGHTS_FILE, weights)
            shutil.copyfile(self.model / CARD_FILE, card)
        self._record.unlink()
        shutil.rmtree(self.work, ignore_errors=True)

"""Loss curves, validation scores and sample pictures, as CSV, PNG and TensorBoard events."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard.summary import image, scalar

from npm.csv_files import write_csv
from npm.networks.runtime.runner import Runner
from npm.networks.system import TwoStage
from npm.support.errors import OutputError
from npm.support.files import atomic_path
from npm.support.quantities import THRESHOLDS
from npm.training.batch import Batch
from npm.verification.outcomes import count_outcomes


def _picture(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of frames (lead, y, x) scaled to 0..1, side by side with north up. Missing is grey."""
    sheet = np.vstack(
        [np.hstack([np.pad(frame[::-1], 1, constant_values=np.nan) for frame in row]) for row in rows]
    )
    colours = cv2.applyColorMap((255 * np.nan_to_num(sheet).clip(0, 1)).astype("u1"), cv2.COLORMAP_VIRIDIS)
    colours[np.isnan(sheet)] = 160
    return colours


def validate(system: TwoStage, batches: Sequence[Batch], device: str) -> tuple[dict[str, float], np.ndarray]:
    """Scores on fixed crops, and a picture: forecast and true images, then forecast and true rain."""
    runner, architecture, past = Runner(system, device), system.architecture, system.architecture.past
    outputs = [runner.forecast(batch.frames[:, :past], batch.conditions) for batch in batches]
    frames, rain = (torch.cat(part).numpy() for part in zip(*outputs, strict=True))
    parts = zip(*((batch.frames, batch.seen, batch.rain) for batch in batches), strict=True)
    truth, seen, observed = (torch.cat(part)[:, past:].numpy() for part in parts)
    error = (architecture.to_kelvin(frames) - architecture.to_kelvin(truth))[:, :, 0][seen]
    scores = {"validation_rmse": float(np.sqrt(np.mean(error**2)))}
    covered = np.isfinite(observed)
    for threshold in THRESHOLDS:
        events = observed[covered] >= threshold
        if system.probabilistic:  # not yet calibrated, so cut to the observed area
            logits = rain[:, :, architecture.rates.index(threshold)][covered]
            forecast = logits > np.quantile(logits, 1 - events.mean()) if events.any() else events
        else:
            forecast = rain[:, :, 0][covered] >= threshold
        scores[f"validation_csi_{threshold:g}"] = float(count_outcomes(forecast, events, 1).csi)
    wettest = np.nansum(observed, axis=(1, 2, 3)).argmax()
    shown = rain[wettest, :, architecture.rates.index(1.0) if system.probabilistic else 0]
    rows = [
        (1 - frames[wettest, :, 0]) / 4,
        (1 - truth[wettest, :, 0]) / 4,
        torch.from_numpy(shown).sigmoid().numpy() if system.probabilistic else np.log1p(shown) / 3,
        np.log1p(observed[wettest]) / 3,
    ]
    return scores, _picture(rows)


class Monitor:
    def __init__(self, folder: Path, resumed_at: int) -> None:
        """Whatever a stopped run recorded after step `resumed_at` is dropped, since it will be done again."""
        self.folder, self.log = folder, folder / "log.csv"
        earlier = pd.read_csv(self.log).to_dict("records") if resumed_at and self.log.exists() else []
        self.rows = [row for row in earlier if row["step"] <= resumed_at]
        self.event_file = folder / "tensorboard" / f"events.out.tfevents.{time.time_ns()}"
        # Tells TensorBoard to drop what earlier files hold from that step on.
        restart = SessionLog(status=SessionLog.START)
        self.events = [Event(file_version="brain.Event:2"), Event(step=resumed_at + 1, session_log=restart)]

    def record(self, step: int, phase: str, values: Mapping[str, float]) -> None:
        self.rows.append({"step": step, "phase": phase, **values})
        for name, value in values.items():
            self.events.append(
                Event(wall_time=time.time(), step=step, summary=scalar(f"{phase}/{name}", value))
            )

    def show(self, step: int, picture: np.ndarray) -> None:
        shown = image("sample", picture[..., ::-1], dataformats="HWC")
        self.events.append(Event(wall_time=time.time(), step=step, summary=shown))
        with atomic_path(self.folder / "samples" / f"step-{step:07d}.png") as partial:
            partial.write_bytes(cv2.imencode(".png", picture)[1].tobytes())

    def flush(self) -> None:
        write_csv(pd.DataFrame(self.rows), self.log)
        # Not through SummaryWriter, whose thread dies with a traceback when the disk is full.
        try:
            self.event_file.parent.mkdir(exist_ok=True)
            with self.event_file.open("ab") as file:
                for event in self.events:
                    RecordWriter(file).write(event.SerializeToString())
        except OSError as error:
            raise OutputError(f"Cannot write {self.event_file}: {error.strerror}.") from error
        self.events.clear()

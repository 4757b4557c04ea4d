"""Loss curves, validation scores and sample pictures, as CSV, PNG and TensorBoard events."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from torch.utils.tensorboard import SummaryWriter

from npm.csv_files import write_csv
from npm.networks.runtime.runner import Runner
from npm.networks.stage2.exceedance import ExceedanceConfig
from npm.networks.system import TwoStage
from npm.support.files import atomic_path
from npm.support.quantities import THRESHOLDS
from npm.training.batch import Batch

RATES = ExceedanceConfig.rates


def _csi(forecast: np.ndarray, observed: np.ndarray) -> float:
    either = np.count_nonzero(forecast | observed)
    return np.count_nonzero(forecast & observed) / either if either else float("nan")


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
            logits = rain[:, :, RATES.index(threshold)][covered]
            forecast = logits > np.quantile(logits, 1 - events.mean()) if events.any() else events
        else:
            forecast = rain[:, :, 0][covered] >= threshold
        scores[f"validation_csi_{threshold:g}"] = _csi(forecast, events)
    wettest = np.nansum(observed, axis=(1, 2, 3)).argmax()
    shown = rain[wettest, :, RATES.index(1.0) if system.probabilistic else 0]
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
        self.events = SummaryWriter(str(folder / "tensorboard"), purge_step=resumed_at + 1)

    def record(self, step: int, phase: str, values: Mapping[str, float]) -> None:
        self.rows.append({"step": step, "phase": phase, **values})
        for name, value in values.items():
            self.events.add_scalar(f"{phase}/{name}", value, step)

    def show(self, step: int, picture: np.ndarray) -> None:
        self.events.add_image("sample", picture[..., ::-1], step, dataformats="HWC")
        with atomic_path(self.folder / "samples" / f"step-{step:07d}.png") as partial:
            partial.write_bytes(cv2.imencode(".png", picture)[1].tobytes())

    def flush(self) -> None:
        write_csv(pd.DataFrame(self.rows), self.log)
        self.events.flush()

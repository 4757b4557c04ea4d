"""What a study with `layout: paper` does in the paper's way: its data, its test year and its Table 3."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from npm import __version__
from npm.geo.grid import Grid
from npm.geo.regrid import frames_at
from npm.nowcasters.protocol import Nowcaster, card_of, name_of
from npm.scenes.fingerprint import scene_identity
from npm.scenes.scene import images_of, rain_of, truth_name
from npm.support.kept import Identity
from npm.verification.files import open_scores, score_table
from npm.verification.outcomes import Outcomes
from npm.verification.run import verify

# The recipes hold back every day from the first on, since Sat2Rdr runs into July 2024.
TEST_YEAR = (pd.Timestamp("2023-07-01"), pd.Timestamp("2024-06-30T23:59"))
IMAGE_SHAPE = (900, 900)
THRESHOLDS = (1.0, 2.0, 4.0, 8.0)  # mm/h
SCORING: dict[str, Any] = {"thresholds": THRESHOLDS, "by_month": True, "end": TEST_YEAR[1]}  # for `verify`


def without_cut_outs(scenes: Sequence[xr.DataTree]) -> list[xr.DataTree]:
    """`scenes`, less any whose images lie within those of a larger one.

    Sat2Rdr may hold its images twice: whole, and cut to the radar's window. The second copy would limit every
    crop to its size, and each forecast would be scored twice.
    """
    boxes = [Grid.of(images_of(scene)).bounds() for scene in scenes]
    return [
        scene
        for scene, box in zip(scenes, boxes, strict=True)
        if not any(other.area > box.area and box.overlap(other) > 0.99 * box.area for other in boxes)
    ]


def _scored_months(test: Sequence[xr.DataTree], truth: str | None) -> list[pd.Period]:
    """The months, up to the end of the test year, that have an image with observed rain."""
    months: set[pd.Period] = set()
    for scene in test:
        times = pd.DatetimeIndex(images_of(scene).indexes["time"])
        observed = frames_at(rain_of(scene, truth_name(scene, truth)), times) >= 0
        months.update(times[observed & (times <= TEST_YEAR[1])].to_period("M"))
    return sorted(months)


def score_second_stages(
    test: Sequence[xr.DataTree], models: Sequence[Nowcaster], truth: str | None, kept: Path, device: str
) -> pd.DataFrame:
    """A row for each model and threshold: its stage 2 on the observed images, which is a lead of 0.

    BBDM takes hours for a year, so each month's counts are kept in the folder `kept`.
    """
    weights = [(name_of(model), card_of(model)) for model in models]  # a card has their checksum
    key = Identity(release=__version__, models=weights, data=list(map(scene_identity, test))).key
    tables = []
    for month in _scored_months(test, truth):
        if not (saved := kept / f"{month}_{key}.nc").exists():
            verify(
                test, models, truth, start=month.start_time, end=month.end_time.floor("min"), hours=0,
                thresholds=THRESHOLDS, device=device, output=saved, progress=True,
            )  # fmt: skip
        tables.append(score_table(open_scores(saved)))
    by_row = pd.concat(tables).groupby(["model", "threshold"], sort=False)
    counts = by_row[list(Outcomes._fields)].sum()
    scores = Outcomes(*(counts[name].to_numpy() for name in Outcomes._fields)).scores()
    marks = by_row[["truth", "overlaps_training", "simulated"]].max()
    return counts.assign(**scores, lead_hours=0).join(marks).reset_index()

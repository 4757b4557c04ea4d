"""How good the amounts and odds are on the corpus's test days, with pysteps' STEPS scored in the same run.

    python benchmarks/amounts.py CORPUS [--model FOLDER] [--keep FOLDER]

STEPS takes about seven minutes. `--keep` stores its members, so that a later run need not make them again.
"""

import argparse
import statistics
import time
from pathlib import Path

import xarray as xr
from steps import Steps

import npm

TEST_DAYS = ("south-america_20191230.nc", "south-america_20191231.nc", "west-africa_20160804.nc")
TIMED_MEMBERS = 20


def report(label, values, low=None, high=None):
    met = all((low is None or value >= low) and (high is None or value <= high) for value in values)
    target = f"at least {low}" if high is None else f"at most {high}" if low is None else f"{low} to {high}"
    shown = ", ".join(f"{value:.3f}" for value in values)
    print(f"{label}: {shown} (target {target}){'' if met else ' MISSED'}", flush=True)


def skill(scores):
    ours = scores.isel(model=0)
    for threshold, target in ((1, 0.32), (4, 0.21), (8, 0.125)):
        report(f"CSI at {threshold} mm/h", [ours["mean_csi"].sel(threshold=threshold).item()], target)
    report("Frequency bias at 1, 4 and 8 mm/h", ours["mean_bias"].values, 0.8, 1.3)
    volumes = [ours["volume_bias"].mean().item(), ours["total_volume_bias"][-1].item()]
    report("Volume of `rain`, and of the six-hour `total`", volumes, 0.85, 1.15)

    print("Six-hour totals over 5 x 5 cells:")
    boxes = scores.isel(lead=-1).swap_dims(area="area_side").sel(area_side=5)
    ours, steps = (boxes.isel(model=index) for index in (0, 1))
    for amount, label in ((5, "5-10"), (10, "10-20"), (20, "20-40"), (40, "40+")):
        said, fell, cases = (
            ours[f"total_{key}"].sel(amount=amount).item() for key in ("forecast", "observed", "count")
        )
        report(
            f"  {label} mm, {cases} cases: {fell:.1f} fell of {said:.1f} forecast", [fell / said], 0.7, 1.3
        )
    crps = [model["total_crps"].item() for model in (ours, steps)]
    report(f"  CRPS {crps[0]:.3f} mm over STEPS' {crps[1]:.3f}", [crps[0] / crps[1]], high=0.7)
    inside = [model["range_coverage"].item() for model in (ours, steps)]
    report(f"  Inside the 10-90% range (STEPS {inside[1]:.3f})", inside[:1], 0.72, 0.88)
    print("  Ranks:", *ours["total_rank_histogram"].values.round(3))
    rates = scores["crps"].mean("lead").values
    print(f"CRPS of the rate in a cell: {rates[0]:.3f} mm/h; STEPS {rates[1]:.3f}")


def speed(corpus, model):
    images = npm.open_scene(corpus / TEST_DAYS[0])["images"].to_dataset()
    scene = xr.DataTree.from_dict(
        {"images": images.sel(time=slice("2019-12-30T13:00", "2019-12-30T18:00")).load()}
    )

    def seconds(nowcaster):
        started = time.perf_counter()
        npm.forecast(scene, model=nowcaster, members=TIMED_MEMBERS, device="cpu")
        return time.perf_counter() - started

    ours = statistics.median(seconds(model) for _ in range(5))
    theirs = seconds(Steps(TIMED_MEMBERS))
    report(
        f"{TIMED_MEMBERS} members at 300 x 300: {ours:.2f} s over STEPS' {theirs:.1f}",
        [ours / theirs],
        high=0.1,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default="npm")
    parser.add_argument("--keep", type=Path, help="a folder for STEPS' members")
    given = parser.parse_args()
    days = [given.corpus / name for name in TEST_DAYS]
    scores = npm.verify(days, [given.model, Steps(folder=given.keep)], members=19, progress=True)
    print(f"{given.model}, {scores.attrs['forecasts']} forecasts")
    skill(scores)
    speed(given.corpus, given.model)

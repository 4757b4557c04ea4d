"""What past rain adds on the corpus's test days, and the study `past-rain` with STEPS on observed rain in it.

    python benchmarks/past_rain.py CORPUS [--model FOLDER] [--study FOLDER] [--keep FOLDER]

Without `--study` only `npm-radar` is scored: as it is handed IMERG, as it would be handed a radar that is up
to date, and with rain in only the western third of each region.
"""

import argparse
from pathlib import Path

import numpy as np
import xarray as xr
from amounts import TEST_DAYS, report
from steps import ObservedSteps

import npm
from npm.csv_files import write_csv
from npm.studies.run import run_study
from npm.verification.summary import summarise
from workbench.report.studies import save_study_plot, study_markdown

CLEARANCE = 3  # degrees


def with_children(scene, **children):
    return xr.DataTree.from_dict(
        {**{name: child.to_dataset() for name, child in scene.children.items()}, **children}
    )


def as_radar(scene):
    """IMERG's half hours taken as scans at their stamps, as the references take them."""
    return scene["imerg"].to_dataset().drop_vars("period")


def full_coverage(scenes, model, label):
    scores = npm.verify(scenes, [model, "observed-advection"], "imerg", members=0)
    print(f"{label}\n{summarise(scores)}")
    for threshold, target in ((1, 0.37), (4, 0.275), (8, 0.2)):
        ours, advected = scores["csi"].sel(threshold=threshold).values
        report(f"CSI at {threshold} mm/h", [ours.mean()], target)
        report("  less observed-advection's, by lead", ours - advected, 0)


def outside_the_coverage(scenes, model):
    parts = []
    for scene in scenes:
        radar, truth = as_radar(scene), scene["imerg"].to_dataset()
        edge = np.quantile(radar["x"], 1 / 3)
        covered = radar.assign(rain=radar["rain"].where(radar["x"] < edge))
        parts.append(
            with_children(
                scene,
                radar=covered,
                imerg=truth.assign(rain=truth["rain"].where(truth["x"] >= edge + CLEARANCE)),
            )
        )
    ours, plain = npm.verify(parts, [model, "npm"], "imerg", members=0)["mean_csi"].values
    report(f"CSI {CLEARANCE} degrees or more outside the coverage, less npm's", ours - plain, -0.01, 0.01)


def study(corpus, folder, kept):
    scores, table = run_study("past-rain", corpus, folder, more_rivals=[ObservedSteps(folder=kept)])
    write_csv(table, folder / "past-rain.csv")
    save_study_plot(scores, table, folder / "past-rain.png")
    print(study_markdown(scores, table), summarise(scores), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default="npm-radar")
    parser.add_argument("--study", type=Path, help="a folder in which to train and score the study")
    parser.add_argument("--keep", type=Path, help="a folder for STEPS' members")
    given = parser.parse_args()
    if given.study:
        study(given.corpus, given.study, given.keep)
    else:
        days = npm.open_scenes([given.corpus / name for name in TEST_DAYS])
        full_coverage(days, given.model, "Handed IMERG up to the half hour before the issue time")
        up_to_date = [with_children(scene, radar=as_radar(scene)) for scene in days]
        full_coverage(up_to_date, given.model, "Handed the frame at the issue time, as the references are")
        outside_the_coverage(days, given.model)

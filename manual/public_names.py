"""The public Python names, by the heading under which the reference lists them."""

import npm
import workbench.figures
import workbench.views


def _all_of(module):
    return [f"{module.__name__}.{name}" for name in module.__all__ if callable(getattr(module, name))]


BASE_CLASSES = ["npm.Network", "npm.RainNetwork", "npm.Loss"]

PUBLIC_NAMES = {
    "Scenes, forecasts and training": [name for name in _all_of(npm) if name not in BASE_CLASSES],
    "Totals": _all_of(npm.totals),
    "Scores": [
        "npm.verification.read_gauge_rain",
        "npm.verification.files.open_scores",
        "npm.verification.files.save_scores",
        "npm.verification.files.score_table",
        "npm.verification.summary.summarise",
        "npm.csv_files.write_csv",
    ],
    "Downloads and stores": [*_all_of(npm.fetch), "npm.prepare.prepare"],
    "Following": _all_of(npm.follow),
    "Adapting to a region": _all_of(npm.adapt),
    "Adding your own": [
        *BASE_CLASSES,
        "npm.nowcasters.protocol.Needs",
        "npm.nowcasters.protocol.Nowcaster",
        "npm.readers.registry.Reader",
        "npm.fetch.source.Source",
    ],
    "Figures": ["workbench.xarray.NowcastAccessor", *_all_of(workbench.figures)],
    "Pages and cases": [
        "workbench.catalogue.Catalogue",
        "workbench.state.State",
        *_all_of(workbench.views),
        "workbench.study.CaseStudy",
        "workbench.study.first_study",
        "workbench.report.write_report",
    ],
}

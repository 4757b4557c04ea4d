"""Filling the briefing's template."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
import xarray as xr
from bokeh.embed import components
from bokeh.resources import Resources

import npm
from npm.nowcasters.registry import SHIPPED
from npm.support.errors import LimitError
from npm.support.files import PathLike, atomic_path
from npm.totals import Place, totals_table
from npm.totals.footprints import wettest_cell
from npm.totals.table import describe_scores, scores_of
from workbench import figures, layers
from workbench.cases import Case, Replay
from workbench.cases.replay import places_of, verdict
from workbench.display import captions, geography, scales
from workbench.player import Player, Room
from workbench.player.frames import pack_layers

MAX_BYTES = 15_000_000
FRAME_BYTES = 7_000_000  # as base64, with Bokeh and the figures, these stay under MAX_BYTES
MAX_PLACES = 2000
MAX_HOUR_COLUMNS = 12


def _layers(forecast: xr.Dataset, scene: xr.DataTree | None) -> list[layers.Layer]:
    shown = [layers.cloud_layer(forecast), layers.rain_layer(forecast), layers.total_layer(forecast)]
    if "chance" in forecast:
        shown.append(layers.chance_layer(forecast, 4.0))
    if truths := layers.truths_of(scene):
        rate, total = (
            layers.observed_layer(forecast, scene, truths[0]),
            layers.observed_total_layer(forecast, scene, truths[0]),
        )
        shown += [rate.titled(f"{rate.title}: rate"), total.titled(f"{total.title}: total")]
    return shown


def _training(forecast: xr.Dataset) -> list[str]:
    """What a shipped network learnt from, if its weights are those that made the forecast."""
    name = forecast.attrs["model"]
    card = getattr(npm.load_model(name), "card", None) if name in SHIPPED else None
    if card is None or card.checksum != forecast.attrs.get("model_checksum"):
        return []
    return [
        f"{len(region.days)} days from {min(region.days)} to {max(region.days)}, between "
        f"{geography.format_position(*region.box[:2])} and {geography.format_position(*region.box[2:])}"
        + " (simulated)"
        * region.simulated
        for region in card.regions
    ]


def _number(value: float, form: str = ".1f") -> str:
    return "no data" if pd.isna(value) else format(value, form)


def write_report(
    forecast: xr.Dataset,
    path: PathLike,
    scene: xr.DataTree | None = None,
    case: Case | None = None,
    *,
    places: Sequence[Place] = (),
    scores: xr.Dataset | None = None,
    replay: Replay | None = None,
) -> None:
    """Maps that scrub, totals, and the model with its limits.

    The totals are for `places`; else for those of `case`; else for the wettest cell.
    """
    if len(places) > MAX_PLACES:
        raise LimitError(
            f"A briefing lists at most {MAX_PLACES} places, not {len(places)}. Use `nowcast totals`."
        )
    if not places:
        cell = wettest_cell(forecast)
        places = (
            places_of(case)
            if case
            else [Place.around(f"The wettest cell, {geography.format_position(*cell)}", *cell)]
        )
    truths = layers.truths_of(scene)
    observed = {name: scene[name].to_dataset()["rain"] for name in truths if scene is not None}
    table = totals_table(forecast, places, scores, observed)
    leads = forecast.sizes["lead"]
    columns = np.arange(leads)[:: -(1 + (leads - 1) // MAX_HOUR_COLUMNS)][::-1]
    shown = _layers(forecast, scene)
    player = Player(forecast, shown, case, room=Room(130, 200), packed=pack_layers(shown, 0, FRAME_BYTES))
    script, maps = components(player.layout)
    skill = scores_of(forecast, scores)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["number"] = _number
    page = (
        environment.from_string(Path(__file__).with_name("briefing.html").read_text(encoding="utf-8"))
        .render(
            title=captions.headline(forecast, case.title if case else ""),
            provenance=captions.provenance(forecast),
            local_time=captions.local_time(captions.issued(forecast), case.time_zone) if case else "",
            limits=captions.limits(forecast),
            notes=" ".join(filter(None, [scene.attrs.get("notes") if scene else "", player.note])),
            attrs=forecast.attrs,
            case=case,
            colours=scales,
            bokeh=Resources(mode="inline", components=["bokeh", "bokeh-widgets"]).js_raw,
            script=script,
            maps=maps,
            hours=table["hours"].to_numpy()[columns],
            totals=[
                (rows["rain_mm"].to_numpy()[columns], rows.iloc[-1])
                for _, rows in table.groupby(table.index // leads)
            ],
            truths={
                name: "Simulated " * captions.is_simulated(forecast) + captions.TRUTH_NAMES[name]
                for name in truths
            },
            training=_training(forecast),
            skill=None
            if skill is None
            else dict(zip(skill["threshold"].values, skill["mean_csi"].values, strict=True)),
            skill_source="" if skill is None else describe_scores(skill),
            quantiles=() if skill is None else skill["quantile"].values,
            replay=base64.b64encode(figures.replay_figure(replay).png()).decode() if replay else "",
            verdicts=[
                (row["place"], verdict(row, replay.case.warning_mm)) for _, row in replay.warnings.iterrows()
            ]
            if replay
            else [],
        )
        .encode()
    )
    if len(page) > MAX_BYTES:
        raise LimitError(
            f"The briefing would be over {MAX_BYTES // 10**6} MB. Give fewer places, or shorter names."
        )
    with atomic_path(path) as partial:
        partial.write_bytes(page)

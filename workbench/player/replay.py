"""What a replay puts in a player: maps by issue time, and each place's numbers beside them."""

from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd

from workbench.cases import Replay, ReplayRun, replay_layers
from workbench.display import captions
from workbench.layers import Layer
from workbench.player.layout import Readouts
from workbench.player.timeline import Step, issue_steps

_SAID = {"hit": "right warning", "false alarm": "false alarm", "miss": "missed", "warning": "warning"}


def _row(row: Any, replay: Replay) -> str:
    expected = "to come" if row["outcome"] == "pending" else captions.format_mm(row["forecast_mm"])
    likely = captions.format_range(row["low_mm"], row["high_mm"])
    chance = "" if pd.isna(row["chance"]) else f"{row['chance']:.0%}"
    outcome = row["outcome"] if row["outcome"] in _SAID else ""
    fell = "".join(
        f"<td>{'' if row['outcome'] == 'pending' else captions.format_mm(row[f'{truth}_mm'])}</td>"
        for truth in replay.truths
    )
    return (
        f"<tr><td>{escape(row['place'])}</td><td><b>{expected}</b><small>{likely}</small></td>"
        f'<td><b>{chance}</b><small class="{outcome}">{_SAID.get(outcome, "")}</small></td>{fell}</tr>'
    )


def _readout(replay: Replay, issued: pd.Timestamp) -> str:
    heads = ["Place", "Expected", f"Chance of {replay.case.warning_mm:g}", *replay.truth_names.values()]
    rows = replay.table[replay.table["issued"] == issued].to_dict("records")
    return (
        f'<div class="readout"><h2>Six hours from {issued:%H:%M} UTC, mm</h2>'
        f"<table><thead><tr>{''.join(f'<th>{head}</th>' for head in heads)}</tr></thead>"
        f"<tbody>{''.join(_row(row, replay) for row in rows)}</tbody></table>"
        f"<p>Means around each place, with their 10-90% range. {escape(replay.rule)}</p></div>"
    )


@dataclass(frozen=True)
class ReplayView:
    """One period of a replay. With `valid`, only the forecasts of that one hour."""

    run: ReplayRun
    period: pd.DatetimeIndex
    valid: pd.Timestamp | None = None

    @property
    def times(self) -> pd.DatetimeIndex:
        return self.period if self.valid is None else replay_layers.reaching(self.period, self.valid)

    def step_of(self, issued: pd.Timestamp) -> int:
        return int(self.times.get_indexer(pd.DatetimeIndex([issued]), method="nearest")[0])

    def steps(self) -> list[Step]:
        return issue_steps(self.times, self.run.case.time_zone)

    def layers(self) -> list[Layer]:
        if self.valid is None:
            return replay_layers.approach_layers(self.run, self.times)
        return replay_layers.converging_layers(self.run, self.times, self.valid)

    def readouts(self) -> Readouts:
        replay = self.run.result()
        cursor = self.period.get_indexer(self.times).tolist()
        return Readouts([_readout(replay, issued) for issued in self.times], cursor)

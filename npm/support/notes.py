"""What a forecast says about itself: the repairs to its input, and the limits on trusting it.

A note is data, and is turned to words here alone. A forecast keeps the data as JSON in its attribute `notes`, and
the words in `repairs` and `limits`, so that any program can show them.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal, TypeVar, get_args

import xarray as xr

Section = Literal["repairs", "limits"]
SECTIONS: tuple[Section, ...] = get_args(Section)
Noted = TypeVar("Noted", xr.Dataset, xr.DataArray)


@dataclass(frozen=True)
class Note:
    """A subclass holds its facts as JSON values, and gives its sentence with `str`."""

    section: ClassVar[Section] = "limits"


@dataclass(frozen=True)
class Limit(Note):
    """A limit in a model's own words."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Repair(Note):
    """A repair in a model's own words."""

    section = "repairs"
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class ViewCorrected(Note):
    section = "repairs"
    least_zenith: float  # degrees
    most_zenith: float
    parallax: bool
    masked_share: float
    masked_past: float  # degrees

    def __str__(self) -> str:
        parallax = "corrected" if self.parallax else "not corrected, for want of ir105"
        masked = f"; {self.masked_share:.1%} of the cells masked, being past {self.masked_past:g} degrees"
        return (
            f"Viewing angle {self.least_zenith:.0f} to {self.most_zenith:.0f} degrees: limb cooling corrected; "
            f"parallax {parallax}{masked if self.masked_share else ''}."
        )


@dataclass(frozen=True)
class FrameInterpolated(Note):
    section = "repairs"
    time: str

    def __str__(self) -> str:
        return f"The missing frame at {self.time} was interpolated from its neighbours."


@dataclass(frozen=True)
class FramesLost(Note):
    section = "repairs"
    times: Sequence[str]
    stand_ins: Sequence[str]  # the times of any images between the frames that were used in their place

    def __str__(self) -> str:
        used = f", and from the image at {', '.join(self.stand_ins)}" if self.stand_ins else ""
        return (
            f"The image at {', '.join(self.times)} was missing. The forecast is from the other frames{used}."
        )


@dataclass(frozen=True)
class BadImage(Note):
    """A fault that the image check found. What is bad counts as missing."""

    section = "repairs"
    channel: str
    time: str
    fault: Literal["cells", "flat", "repeat", "jump"]
    kelvin: float = 0.0  # the one value of a flat image, or the size of a jump
    other_time: str = ""  # of the image that it repeats, or jumps from
    rows: int = 0  # that hold bad cells
    where: str = ""  # the box around those, as west,south,east,north

    def __str__(self) -> str:
        faults = {
            "cells": f"has bad lines or blocks in {self.rows} row(s), within {self.where} (W,S,E,N), which count",
            "flat": f"is flat, at {self.kelvin:.0f} K everywhere, and counts",
            "repeat": f"repeats that of {self.other_time}, as from a frozen feed, and counts",
            "jump": f"jumps by {self.kelvin:+.0f} K all over from that of {self.other_time}, and counts",
        }
        return f"The {self.channel} image at {self.time} {faults[self.fault]} as missing."


@dataclass(frozen=True)
class Holes(Note):
    share: float  # of the area

    def __str__(self) -> str:
        share = f"{self.share:.1%}" if self.share >= 0.001 else "under 0.1%"
        return f"The input images have holes over {share} of the area; a missing cell is not a dry one."


@dataclass(frozen=True)
class SimulatedTraining(Note):
    def __str__(self) -> str:
        return "Trained on simulated weather only."


@dataclass(frozen=True)
class OutsideTraining(Note):
    """Each field is set only where the input lies outside what it describes."""

    latitudes: Sequence[float] = ()  # the southernmost and the northernmost in training
    season_days: int = 0  # no training day is this close to the date
    kelvin_range: Sequence[float] = ()  # the coldest and the warmest in training
    cold_background: bool = False

    def __str__(self) -> str:
        ways = []
        if self.latitudes:
            south, north = (f"{abs(degrees):.0f}°{'S' if degrees < 0 else 'N'}" for degrees in self.latitudes)
            ways.append(f"latitude (trained on {south} to {north})")
        if self.season_days:
            ways.append(f"season (no training day within {self.season_days} days of this date)")
        if self.kelvin_range:
            ways.append(
                f"temperature (trained on {self.kelvin_range[0]:.0f} to {self.kelvin_range[1]:.0f} K)"
            )
        if self.cold_background:
            ways.append("temperature (colder ground or wider overcast than in training)")
        return f"Outside the model's training: {'; '.join(ways)}."


@dataclass(frozen=True)
class RainGiven(Note):
    source: str
    latest: str  # the time of its newest frame
    everywhere: bool

    def __str__(self) -> str:
        beyond = "" if self.everywhere else "; beyond its coverage it has the images alone"
        return f"It was given {self.source} rain up to the frame of {self.latest}{beyond}."


@dataclass(frozen=True)
class NoRecentRain(Note):
    def __str__(self) -> str:
        return "There was no recent observed rain, so this forecast is from the images alone."


@dataclass(frozen=True)
class GlobalRainGiven(Note):
    source: str
    runs: Sequence[str]  # the starts of those that were used, the newest first
    hours_old: float  # the newest, at the issue time
    everywhere: bool  # whether they cover every lead and cell

    def __str__(self) -> str:
        older = f", and of {', '.join(self.runs[1:])} where that has none" if self.runs[1:] else ""
        beyond = "" if self.everywhere else "; beyond that model's leads or area it has the images alone"
        return (
            f"It was given the rain of {self.source}, from the run of {self.runs[0]} "
            f"({self.hours_old:.0f} h old){older}{beyond}."
        )


@dataclass(frozen=True)
class OtherGlobalModel(Note):
    given: str
    learnt_from: Sequence[str]

    def __str__(self) -> str:
        return f"It learnt how far to trust {' and '.join(self.learnt_from)}, not {self.given}."


@dataclass(frozen=True)
class NoGlobalRain(Note):
    hours: float  # the age of the oldest run that would have been used

    def __str__(self) -> str:
        return (
            f"No run of a global model from the last {self.hours:g} h had arrived for this area, so this "
            "forecast is from the images alone."
        )


@dataclass(frozen=True)
class LocallyCorrected(Note):
    hours: Mapping[str, int]  # of each product of observed rain that was compared with the model's estimates
    gauges: int

    def __str__(self) -> str:
        used = [f"{hours} h of {name.replace('imerg', 'IMERG')} rain" for name, hours in self.hours.items()]
        used += [f"{self.gauges} gauge(s)"] if self.gauges else []
        if not used:
            return "No observed rain had arrived for the last day's images, so there is no local correction."
        return f"It is corrected place by place, from {' and '.join(used)}."


@dataclass(frozen=True)
class GapsInEstimate(Note):
    share: float  # of the area
    hours: float

    def __str__(self) -> str:
        share = f"{self.share:.1%}" if self.share >= 0.001 else "Under 0.1%"
        return f"{share} of the area has no total: the images miss it for over {self.hours:g} h, or at either end."


def _words(notes: Iterable[Note], section: Section) -> str:
    return " ".join(str(note) for note in notes if note.section == section)


def _stored_notes(attrs: Mapping[Any, Any]) -> list[Note]:
    kinds: dict[str, Any] = {kind.__name__: kind for kind in Note.__subclasses__()}
    try:
        return [kinds[kind](**facts) for kind, facts in json.loads(attrs.get("notes", "[]"))]
    except (ValueError, TypeError, KeyError):  # an attribute of that name which is not ours
        return []


def notes_of(data: xr.Dataset | xr.DataArray) -> list[Note]:
    """The notes of a forecast or of its input, repairs first.

    Words that came without their data, from a user's model or an older file, are one note as they stand.
    """
    stored, notes = _stored_notes(data.attrs), list[Note]()
    for section, in_own_words in zip(SECTIONS, (Repair, Limit), strict=True):
        text = str(data.attrs.get(section, ""))
        if text == _words(stored, section):
            notes += [note for note in stored if note.section == section]
        elif text:
            notes.append(in_own_words(text))
    return notes


def with_notes(data: Noted, *added: Note) -> Noted:
    """`data` with these notes after its own. Each is said once."""
    notes = list({str(note): note for note in (*notes_of(data), *added)}.values())
    return data.assign_attrs(
        {section: _words(notes, section) for section in SECTIONS},
        notes=json.dumps([(type(note).__name__, asdict(note)) for note in notes]),
    )

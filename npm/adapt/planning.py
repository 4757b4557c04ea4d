"""What an adaptation will do, worked out with no network."""

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from npm.adapt import days as sampling
from npm.adapt.days import CLEAR_DAYS, ONE_DAY, Day, frame_times
from npm.adapt.description import describe_plan
from npm.adapt.sample import Sample
from npm.adapt.supplies import GfsRuns, Service, Supply, choose_images, choose_truth
from npm.fetch.providers.gfs import Gfs
from npm.fetch.run import now
from npm.forecasts.inputs import MAX_MODEL_CELLS
from npm.geo.grid import Box
from npm.nowcasters.card import ModelCard
from npm.nowcasters.hub import pinned
from npm.nowcasters.protocol import card_of
from npm.nowcasters.registry import load_model
from npm.readers.discovery import Inputs
from npm.scenes.scene import BoxLike
from npm.support.dates import Period, PeriodLike, Years, dates_in, format_period, parse_periods, parse_years
from npm.support.errors import InputError, LimitError, ModelError
from npm.support.files import PathLike
from npm.support.quantities import GLOBAL_RAIN
from npm.support.times import TimeLike, parse_time
from npm.training.cell_size import with_cell_size
from npm.training.recipe import Recipe, RecipeLike, load_recipe

DAYS_PER_MONTH = 8
MARGIN = 3.0  # degrees around the box, from which its weather blows in
SETTLING = dt.timedelta(days=3)  # a source may still be publishing days that are more recent than this


@dataclass(frozen=True)
class Plan(Sample):
    """The days, the sources and the recipe of an adaptation. `print` shows them, with sizes and times.

    Attributes
    ----------
    box
        The region. `MARGIN` degrees more are downloaded on each side.
    years, today, leave_out
        The years as a list; the date as of which days were drawn; and the first and last day of each
        period that is left out.
    days
        In order. Each has a `date`, and a `role`: "training", "calibration" or "test".
    images, truth
        Where each comes from. Both have a `name`, and `images` has `channels`.
    global_model
        Where the runs come from, for a model that takes `global_rain`; else None.
    start_from, parent
        The model to fine-tune, and its card.
    recipe
        The training settings, but for the split of the days.

    Examples
    --------
    >>> planned = npm.adapt.plan((119, 36, 130, 44), 2024, days_per_month=4)
    >>> sum(day.role == "test" for day in planned.days), planned.images.channels
    (12, ('ir105', 'wv063', 'wv073'))
    """

    def __str__(self) -> str:
        return describe_plan(self)


def plan(
    bbox: BoxLike,
    years: Years,
    *,
    days_per_month: int = DAYS_PER_MONTH,
    images: str = "auto",
    truth: Inputs = "auto",
    variables: Mapping[str, str] | None = None,
    leave_out: PeriodLike | Sequence[PeriodLike] = (),
    start_from: PathLike = "npm",
    resolution: float | None = None,
    global_rain: bool = False,
    recipe: RecipeLike = "adapt",
    steps: int | None = None,
    today: TimeLike | None = None,
) -> Plan:
    """What `adapt` would do with the same arguments. It uses no network.

    Parameters
    ----------
    bbox
        The region: (west, south, east, north) in degrees. It may cross 180.
    years
        2023, "2022-2024", "2019,2021-2022" or a list.
    days_per_month
        How many days to draw from each calendar month, over all the years. Of every eight, five are for
        training, one is for calibration and two are held back.
    images
        A satellite's source, "mergir", or "auto" for the satellite that a live forecast would use.
    truth
        A source of rain; or your own radar, as paths or a Dataset. "auto" is MRMS over the contiguous
        United States, and IMERG elsewhere.
    variables
        The name of the rain in your own files, where it is unusual, as for `npm.open_scene`.
    leave_out
        UTC days that nothing is taken from, such as a flood that you will replay. Each is a date,
        "FIRST..LAST", or a tuple of the two.
    start_from
        The name or the folder of the model to fine-tune.
    resolution
        The side of the model's cells in degrees, such as 0.02 for 2 km. If it is not that of `start_from`,
        a new model is trained on the recipe, and compared with that one.
    global_rain
        Whether to add `global_rain` to the recipe's `model.extras`. For any model that takes it, GFS is downloaded too.
    recipe
        A recipe's name, a YAML file or a `Recipe`. Its `seed` also draws the days.
    steps
        Replaces the recipe's `fine_tune.steps`.
    today
        No later day is drawn, nor any of the three before it. The default is the clock's date.

    Returns
    -------
    A `Plan`, which prints as the days, sources, keys, gigabytes and time.

    Examples
    --------
    >>> planned = npm.adapt.plan((-102, 28, -96, 33), "2022-2024")
    >>> planned.images.name, planned.truth.name, len(planned.days)
    ('goes-east', 'mrms', 96)
    """
    box = Box.parse(bbox)
    wide = box.widened(MARGIN)
    listed_years = parse_years(years)
    periods = parse_periods(leave_out)
    start_from = pinned(start_from)
    parent = _card(start_from)
    settings = _recipe(recipe, steps, parent, resolution)
    if global_rain and not settings.model.global_rain:
        settings = settings.changed(model={"extras": [*map(asdict, settings.model.extras), GLOBAL_RAIN]})
    if (cells := wide.area / settings.model.resolution**2) > MAX_MODEL_CELLS:
        raise LimitError(
            f"The box {box} and its margin are {cells:,.0f} of the model's cells; the limit is "
            f"{MAX_MODEL_CELLS:,}. Choose a smaller box."
        )

    as_of = (now() if today is None else parse_time(today)).date()
    latest = as_of - SETTLING
    times = {
        date: frame_times(date, parent.architecture)
        for date in sampling.candidates(listed_years)
        if date + ONE_DAY <= latest
    }
    if not times:
        raise InputError(f"Only days up to {latest} can be downloaded. Choose earlier years.")
    imager = choose_images(images, box, wide, list(times.values()))
    imager = _with_channels(imager, parent)
    rain = choose_truth(truth, box, wide, list(times.values()), variables)

    settings = settings.changed(model={"channels": imager.channels})
    runs = None
    if settings.model.global_rain or parent.architecture.global_rain:
        held = parent.architecture
        runs = GfsRuns(Gfs.name, wide, Gfs.first, past=held.past, leads=held.leads)
    supplies = [supply for supply in (imager, rain, runs) if supply]
    dates = [date for date, wanted in times.items() if all(supply.covers(wanted) for supply in supplies)]
    days = sampling.draw_days(dates, days_per_month, _role_check(parent, wide, periods), settings.seed)
    if lacking := sampling.lacking_roles(days):
        raise InputError(_too_few_days(lacking, len(dates), supplies, periods))
    return Plan(box, listed_years, as_of, periods, days, imager, rain, start_from, parent, settings, runs)


def _card(model: PathLike) -> ModelCard:
    card = card_of(load_model(model, "cpu"))
    if card is None:
        raise ModelError(f"{model} has no weights to fine-tune. Start from npm, or from a model folder.")
    return card


def _with_channels(imager: Service, parent: ModelCard) -> Service:
    """The parent's channels first, in the order in which fine-tuning will have them."""
    needed = parent.architecture.channels
    if absent := [name for name in needed if name not in imager.channels]:
        raise InputError(f"The starting model needs {', '.join(absent)}, which {imager.name} does not have.")
    return replace(imager, channels=tuple(dict.fromkeys([*needed, *imager.channels])))


def _recipe(recipe: RecipeLike, steps: int | None, parent: ModelCard, resolution: float | None) -> Recipe:
    """The recipe on the parent's clock, and by default on its grid. They are those of the prepared days."""
    held = parent.architecture
    loaded = load_recipe(recipe).changed(model={"step_minutes": held.step_minutes}, truth=None)
    if steps is not None:
        loaded = loaded.changed(fine_tune={"steps": steps})
    if resolution is not None and resolution != held.resolution:
        return with_cell_size(loaded, resolution).changed(
            model={"past": held.past, "leads": held.leads}, schedule={"steps": loaded.fine_tune.steps}
        )
    # The recipe's crops must span as many km on the finer cells of a parent.
    crop = loaded.sampling.crop * held.wind_pooling // loaded.model.wind_pooling
    return loaded.changed(model={"resolution": held.resolution}, sampling={"crop": crop})


def _role_check(parent: ModelCard, area: Box, leave_out: Sequence[Period]) -> Callable[[Day], bool]:
    """The parent's own days keep their sides: its test days stay unseen, and what it learnt is no test."""
    regions = [region for region in parent.regions if not region.simulated and area.overlap(Box(*region.box))]
    left_out = {date for period in leave_out for date in dates_in(period)}
    tested = {date for region in regions for date in region.test_days}
    reach = range(-CLEAR_DAYS, CLEAR_DAYS + 1)
    near_learnt = {date + shift * ONE_DAY for region in regions for date in region.days for shift in reach}

    def may_serve(day: Day) -> bool:
        barred = near_learnt if day.role == "test" else tested
        return left_out.isdisjoint(day.dates) and barred.isdisjoint(day.dates)

    return may_serve


def _too_few_days(
    lacking: Sequence[str], covered: int, supplies: Sequence[Supply], left: Sequence[Period]
) -> str:
    starts = [f"{s.name} begins on {s.first:%Y-%m-%d}" for s in supplies if isinstance(s, Service)]
    names = " and ".join(supply.name for supply in supplies)
    covering = f"{names} {'both' if len(supplies) == 2 else 'all'} cover"
    without = f", less {', '.join(map(format_period, left))}" if left else ""
    return (
        f"No day is left for {' or '.join(lacking)}: those years have {covered} that {covering}{without}. "
        f"{', and '.join(starts)}. Choose other years or sources."
    )

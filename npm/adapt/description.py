"""A plan as a person reads it: the days, the sources and their keys, the gigabytes and the time."""

import calendar

from npm.adapt.days import MONTHS, count_roles, months_without_training
from npm.adapt.sample import Sample
from npm.adapt.supplies import Service
from npm.fetch.wording import format_bytes
from npm.support.dates import format_period

MARKS = {"training": " ", "calibration": "c", "test": "*"}
DAYS_IN_A_LINE = 8

# Rough rates, for the estimates. All but the line's speed were measured with the starter, on one core.
LINE_MEGABITS = 100
FILE_SECONDS = 0.3  # to cut, read and regrid one file
STEP_SECONDS = 7e-6  # for a cell of the crops of one training step
SCORING_SECONDS = 4e-5  # for a cell of one held-back forecast, by both models
STORED_BYTES = 3  # for a cell of one prepared frame


def _about(seconds: float) -> str:
    return f"{max(1, round(seconds / 60))} min" if seconds < 5400 else f"{seconds / 3600:.1f} hours"


def _source_lines(label: str, service: Service, plan: Sample) -> list[str]:
    request = service.request(plan.times(plan.days[-1]))
    source, days = request.source, len(plan.days)
    what = f" ({', '.join(service.channels)})" if source.has_images else ""
    size = f"{days * len(request.pieces):,} files, about {format_bytes(days * request.typical_bytes)}"
    if not source.key_advice:
        key = "no key needed"
    elif source.has_key():
        key = "its key is set"
    else:
        key = "NEEDS A KEY, which is not set"
    lines = [f"{label:10}{service.name}{what}: {size}; {key}"]
    notes = [] if source.has_key() else [source.key_advice]
    if service.first.year >= plan.years[0] and service.first.day_of_year > 1:
        notes.append(f"It begins on {service.first:%Y-%m-%d}.")
    if service.last.year <= plan.years[-1]:
        notes.append(f"No day after {service.last:%Y-%m-%d} is drawn from it.")
    return lines + [f"{'':10}{note}" for note in notes]


def _day_lines(plan: Sample) -> list[str]:
    lines = [
        f"{'Days':10}{len(plan.days)}: {count_roles(plan.days)}",
        f"{'':10}Each has 24 hours of issue times from noon UTC. c is for calibration, and * is held back.",
    ]
    for month in MONTHS:
        listed = [f"{day.date}{MARKS[day.role]}" for day in plan.days if day.date.month == month] or ["none"]
        for first in range(0, len(listed), DAYS_IN_A_LINE):
            name = "" if first else calendar.month_abbr[month]
            lines.append(f"  {name:8}{' '.join(listed[first : first + DAYS_IN_A_LINE])}".rstrip())
    if plan.leave_out:
        lines.append(f"{'Left out':10}{', '.join(map(format_period, plan.leave_out))}")
    if months := months_without_training(plan.days):
        lines.append(
            f"{'':10}No training day is in {', '.join(months)}, so the model will not know the whole year."
        )
    return lines


def _cost_lines(plan: Sample) -> list[str]:
    times, days = plan.times(plan.days[-1]), len(plan.days)
    requests = [service.request(times) for service in plan.services]
    day_bytes = sum(request.typical_bytes for request in requests)
    files = days * sum(len(request.pieces) for request in requests)
    stored = days * len(times) * (len(plan.images.channels) + 1) * plan.cells * STORED_BYTES
    distillation = plan.recipe.distillation
    runs = distillation.teachers + distillation.length if plan.recipe.teachers else 1
    steps = round(
        runs
        * plan.recipe.fine_tune.steps
        * (plan.recipe.model if plan.is_new_model else plan.parent.architecture).members
    )
    forecasts = 24 * sum(day.role == "test" for day in plan.days)
    training = steps * plan.recipe.sampling.batch * plan.recipe.sampling.crop**2 * STEP_SECONDS
    computing = files * FILE_SECONDS + training + forecasts * plan.cells * SCORING_SECONDS
    return [
        f"{'Training':10}{steps:,} steps {plan.training_in_words}",
        f"{'Download':10}about {format_bytes(days * day_bytes)}",
        f"{'Disk':10}about {format_bytes(stored + day_bytes)}: {format_bytes(stored)} of prepared days, which "
        "stay, and one day's downloads at a time",
        f"{'Time':10}about {_about(8e-6 * days * day_bytes / LINE_MEGABITS)} to download at {LINE_MEGABITS} Mbit/s, "
        f"and {_about(computing)} of work for one core",
    ]


def describe_plan(plan: Sample) -> str:
    if isinstance(plan.truth, Service):
        truth = _source_lines("Truth", plan.truth, plan)
    else:
        truth = [f"{'Truth':10}{plan.truth.name}"]
    return "\n".join(
        [
            f"{'Region':10}{plan.box}, downloaded as {plan.images.box}",
            *_source_lines("Images", plan.images, plan),
            *truth,
            *(_source_lines("Forecast", plan.global_model, plan) if plan.global_model else []),
            *_day_lines(plan),
            *_cost_lines(plan),
        ]
    )

"""Sorting frames into regions, and giving each region's images the rain and extra fields observed there."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Box, Grid
from npm.readers.cf_units import rain_units
from npm.readers.frames import RAIN_CHILDREN, USUAL_CHILDREN, Frames
from npm.readers.remarks import Remark, summarise
from npm.scenes.area import area_of, box_attrs, window_grid
from npm.scenes.child import build_child
from npm.scenes.running_totals import in_separate_periods
from npm.support.errors import InputError, blaming
from npm.support.quantities import GLOBAL_RAIN
from npm.support.times import format_duration, shortest_step

SAME_REGION = 0.8  # the share of the larger footprint that two grids of one region have in common
# Degrees. A small box may hold less than the two cells of a global model that a child needs.
AROUND_RUNS = 1.0
_DAY = pd.Timedelta(days=1)


@dataclass(eq=False)
class _Region:
    area: Box
    parts: list[Frames] = field(default_factory=list)

    def stamps(self) -> set[int]:
        return {stamp for part in self.parts for stamp in part.stamps}

    def span(self) -> tuple[int, int]:
        first = min(min(part.stamps) for part in self.parts)
        return first, max(max(part.stamps) + part.period.value for part in self.parts)

    def shared_with(self, other: "_Region") -> tuple[bool, float]:
        """Whether two regions meet in place and time, and the area that they share."""
        area = self.area.overlap(other.area)
        if not area:
            return False, 0.0
        ours, theirs = self.span(), other.span()
        return ours[0] <= theirs[1] and theirs[0] <= ours[1], area


def _with_periods(frames: Sequence[Frames], remarks: list[Remark]) -> Iterator[Frames]:
    """Give means their period, where only the step of their whole series can tell it."""
    series: dict[tuple, list[Frames]] = defaultdict(list)
    for part in frames:
        if part.mean_from_step is None:
            yield part
        else:
            series[part.child, part.grid, part.mean_from_step].append(part)
    for (_, _, least), parts in series.items():
        times = pd.DatetimeIndex(
            np.array([stamp for part in parts for stamp in part.stamps], "datetime64[ns]")
        )
        step = shortest_step(times)
        units = rain_units(parts[0].attrs.get("stored_units", ""))
        if units and units.per == _DAY and (step is None or _DAY <= step < 5 * _DAY):
            step = (
                _DAY  # mm/day in one file, or in days with gaps between; pentads and months have longer steps
            )
        if step is None or step < least or (least and (step % _DAY or step > 31 * _DAY)):
            yield from parts
            continue
        centred = times[0].value % step.value == step.value // 2
        text = (
            f"Its rain is taken as the mean of the {format_duration(step)} {'around' if centred else 'from'} "
            "each stamp. If it is not, give the file CF time bounds, or `cell_methods = 'time: point'`."
        )
        for part in parts:
            remarks.append(Remark(part.origin, text, "assumed"))
            yield replace(part, times=part.times - step / 2 if centred else part.times, period=step)


def _extras_in_one_unit(frames: Sequence[Frames], remarks: list[Remark]) -> Iterator[str]:
    """The names of the extra fields. Their units are not converted, so one whose files disagree is left out."""
    for name in sorted({part.child for part in frames} - set(USUAL_CHILDREN)):
        origins = {
            part.attrs["field_attrs"].get("units", "none"): part.origin
            for part in frames
            if part.child == name
        }
        if len(origins) == 1:
            yield name
        else:
            text = f"The files give {name} in different units: {', '.join(sorted(origins))}."
            remarks += [Remark(origin, text) for origin in origins.values()]


def _mosaics(parts: Sequence[Frames]) -> dict[Grid, Grid]:
    """For each tile's grid, that of its mosaic. Tiles continue each other's cells, and share most times."""
    if len({part.grid for part in parts}) < 2:
        return {}
    at_stamp: dict[int, dict[Grid, None]] = defaultdict(dict)
    for part in parts:
        for stamp in part.stamps:
            at_stamp[stamp][part.grid] = None
    alone: Counter[Grid] = Counter()
    together: Counter[tuple[Grid, Grid]] = Counter()
    for grids, count in Counter(map(tuple, at_stamp.values())).items():
        alone.update(dict.fromkeys(grids, count))
        together.update(dict.fromkeys(combinations(grids, 2), count))
    extents: dict[Grid, Grid] = {}
    for (first, second), count in together.items():
        if 2 * count >= max(alone[first], alone[second]) and first.touches(second):
            halves = (extents.get(first, first), extents.get(second, second))
            if whole := halves[0].joined(halves[1]):
                extents = {tile: whole if extent in halves else extent for tile, extent in extents.items()}
                extents[first] = extents[second] = whole
    return extents


class Assembly:
    """The scenes that some frames make, and an account of the frames that are in none of them."""

    def __init__(self, frames: Sequence[Frames], box: Box | None = None) -> None:
        self.box = box
        self.remarks: list[Remark] = []
        self._extents: dict[str, dict[Grid, Grid]] = {}
        self._areas: dict[tuple[Grid, Box | None, str | None], Box | None] = {}
        frames = list(_with_periods(list(in_separate_periods(frames, self.remarks)), self.remarks))
        regions = {
            name: self._regions(name, [part for part in frames if part.child == name])
            for name in (*USUAL_CHILDREN, *_extras_in_one_unit(frames, self.remarks))
        }
        images = [part for part in frames if part.child == "images"]
        if box is not None and not (regions["images"] if images else any(map(regions.get, RAIN_CHILDREN))):
            raise _outside_error(box, images or frames)
        self.scenes = self._scenes(regions)

    def _box_of(self, child: str) -> Box | None:
        return self.box.widened(AROUND_RUNS) if self.box and child == GLOBAL_RAIN else self.box

    def _area(self, part: Frames) -> Box | None:
        """What a part's mosaic covers of the box; None if nothing."""
        grid = self._extents[part.child].get(part.grid, part.grid)
        box = self._box_of(part.child)
        key = (grid, box, part.attrs.get("bbox"))
        if key not in self._areas:
            with blaming(part.origin):
                window = grid if box is None else window_grid(grid, box)
                attrs = {**part.attrs, **box_attrs(grid, box)}
                self._areas[key] = None if window is None else area_of(window, attrs)
        return self._areas[key]

    def _regions(self, child: str, parts: Sequence[Frames]) -> list[_Region]:
        """The regions of one child. Parts with much the same footprint make one."""
        self._extents[child] = _mosaics(parts)
        regions: list[_Region] = []
        homes: dict[Box, _Region] = {}
        for part in parts:
            if (area := self._area(part)) is None:
                self.remarks.append(Remark(part.origin, "It lies outside the box.", "stray"))
                continue
            if area not in homes:
                alike = (
                    r for r in regions if area.overlap(r.area) >= SAME_REGION * max(area.area, r.area.area)
                )
                homes[area] = next(alike, None) or _Region(area)
                if not homes[area].parts:
                    regions.append(homes[area])
            homes[area].parts.append(part)
        return self._without_partial_views(regions) if self.box and child == "images" else regions

    def _without_partial_views(self, regions: list[_Region]) -> list[_Region]:
        """`regions`, less those that see only a part of what another sees at the same times."""

        def gives_way(small: _Region, large: _Region) -> bool:
            within = small.area.overlap(large.area) >= SAME_REGION * small.area.area
            return small.area.area < large.area.area and within and small.stamps() <= large.stamps()

        lesser = [small for small in regions if any(gives_way(small, large) for large in regions)]
        for region in lesser:
            text = "Other images cover more of the box at the same times."
            self.remarks += [Remark(part.origin, text, "stray") for part in region.parts]
        return [region for region in regions if region not in lesser]

    def _child(self, name: str, regions: Sequence[_Region]) -> xr.Dataset:
        parts = [part for region in regions for part in region.parts]
        child, remarks = build_child(parts, regions[0].area, self._box_of(name), self._extents[name])
        self.remarks += remarks
        if child.attrs.get("simulated"):  # a field that is taken out of the scene keeps this mark
            child.variables["time"].attrs["simulated"] = 1
        return child

    def _scenes(self, regions: dict[str, list[_Region]]) -> list[xr.DataTree]:
        if not any(map(regions.get, USUAL_CHILDREN)):
            raise InputError(
                "\n".join(["The input holds no image or observed rain.", *summarise(self.remarks)])
            )
        leader = next(name for name, found in regions.items() if found)
        scenes = []
        joined: set[_Region] = set()
        for region in regions.pop(leader):
            children = {leader: self._child(leader, [region])}
            for name, candidates in regions.items():
                if observed := _observed_over(region, candidates):
                    children[name] = self._child(name, observed)
                    joined.update(observed)
            simulated = any(child.attrs.get("simulated") for child in children.values())
            scenes.append(
                xr.DataTree.from_dict({"/": xr.Dataset(attrs={"simulated": int(simulated)}), **children})
            )
        for name, found in regions.items():
            what = "rain" if name in RAIN_CHILDREN else name
            text = f"Its {what} lies apart from the {leader}, or {what} on another grid covers more of them."
            unused = (region for region in found if region not in joined)
            self.remarks += [Remark(part.origin, text) for region in unused for part in region.parts]
        return scenes


def _observed_over(images: _Region, candidates: Sequence[_Region]) -> list[_Region]:
    """Of the regions of one child, that which covers most of the images, and any there that continue its cells."""
    shares = {candidate: images.shared_with(candidate) for candidate in candidates}
    ranked = sorted((rain for rain in candidates if shares[rain][1]), key=shares.__getitem__, reverse=True)
    more = (
        rain for rain in ranked[1:] if shares[rain][0] and ranked[0].parts[0].grid.joined(rain.parts[0].grid)
    )
    return [*ranked[:1], *more]


def _outside_error(box: Box, frames: Sequence[Frames]) -> InputError:
    grids = {part.grid for part in frames}
    if any(grid.window(box) for grid in grids):
        return InputError(f"The box {box} takes less than two rows or columns of the data. Widen it.")
    covered = "; ".join(sorted({str(grid.bounds()) for grid in grids})[:5])
    unseen = " The satellite cannot see it in these files." if all(g.geostationary for g in grids) else ""
    return InputError(f"The box {box} lies outside the data, which covers {covered} (W,S,E,N).{unseen}")

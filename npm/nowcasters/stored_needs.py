"""What a trained model needs, from its architecture as plain values. It imports no torch, so a download can ask."""

from collections.abc import Mapping
from typing import Any

from npm.geo.viewing import LimbCurve
from npm.nowcasters.protocol import Needs
from npm.support.quantities import BRIDGED_FRAMES


def needs_from(
    architecture: Mapping[str, Any], corrected: bool = True, limb_curve: LimbCurve = "mergir"
) -> Needs:
    """`architecture` is as a `model.json` of any format holds it."""
    stage1, extras = architecture["stage1"], architecture.get("extras", ())
    bridges_gaps = stage1.get("motion") and stage1.get("lost_frames")
    return Needs(
        channels=tuple(architecture["channels"]),
        resolution=architecture["resolution"],
        step_minutes=architecture["step_minutes"],
        frames=architecture["past"],
        required=1 if bridges_gaps else architecture["past"],
        corrected=corrected,
        extras=tuple(extra["name"] for extra in extras if extra["kind"] == "observed"),
        limb_curve=limb_curve,
        bridges=BRIDGED_FRAMES if bridges_gaps else 0,
        max_leads=architecture["leads"],
        global_rain=any(extra["kind"] == "forecast" for extra in extras),
    )

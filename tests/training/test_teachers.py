"""Teachers of two kinds: who is trained on what, and who teaches where."""

import pandas as pd
import pytest
import tiny
import torch

import npm
from npm.networks.conditions import Conditions
from npm.networks.system import Architecture, Ensemble
from npm.training import loop
from npm.training.batch import Batch
from npm.training.start import starting_weights
from npm.training.teachers import Teachers, untrained_teachers


class Says(torch.nn.Module):
    def __init__(self, value, resolution=0.1):
        super().__init__()
        self.architecture = Architecture(leads=6, resolution=resolution)
        self.lesson = torch.full((3, 6, 1, 4, 4), float(value)), torch.full((3, 7, 2, 2, 8), value / 100)


def taught(teachers, step, speeds=(0, 0, 0), leads=None):
    wind = torch.tensor(speeds)[:, None, None, None] * torch.tensor([0.6, -0.8])[:, None, None]
    crops = torch.arange(3)  # each holds its own number
    batch = Batch(crops, crops, crops, Conditions(crops, crops, crops), step=step, leads=leads)

    def ask(teacher, crops, wind):
        return tuple(part[crops.frames] for part in teacher.lesson)

    images, chances = teachers.lesson(batch, wind.expand(-1, -1, 4, 4), ask)
    assert images.mean((1, 2, 3, 4)) == pytest.approx(100 * chances.mean((1, 2, 3, 4)), abs=1e-4)
    return images.mean((1, 2, 3, 4)).tolist()


def test_a_fixed_frame_teaches_half_in_light_wind_and_nothing_in_strong():
    assert taught(Teachers([Says(0)], [Says(8)]), 0, speeds=(2, 4, 9)) == pytest.approx([4, 2, 0])
    at_2_km = Teachers([Says(0, 0.02)], [Says(8, 0.02)])
    assert taught(at_2_km, 0, speeds=(10, 20, 45)) == pytest.approx([4, 2, 0])


def test_every_teacher_has_its_turn_within_a_cycle():
    teachers = Teachers([Says(0), Says(2), Says(4)], [Says(20), Says(40)])
    lessons = [taught(teachers, step)[0] for step in range(2 * teachers.cycle)]
    assert lessons == [10, 21, 12, 20, 11, 22] * 2


def test_a_parent_teaches_the_leads_that_it_had_and_new_teachers_the_rest():
    teachers, leads = Teachers([Says(2)], parent=Says(9)), torch.tensor([[6, 7, 8], [3, 4, 5], [9, 10, 11]])
    assert taught(teachers, 0, leads=leads) == [2, 9, 2]


@pytest.mark.slow
def test_a_grown_model_starts_as_its_parent_and_gains_later_leads(tmp_path, short_checks):
    days = tiny.simulated_days()
    short = tiny.starter(model={"stage1": {"lost_frames": False}, "extras": []})
    parent = npm.train(short, days, tmp_path / "short", progress=None)
    growing = tiny.starter(
        2,
        model={"leads": 12, "stage1": {"early_leads": 6}},
        sampling={"leads": 3},
        distillation={"teachers": 2, "grow_parent": True},
    )
    start = starting_weights(growing, parent, {})
    past, conditions = (
        torch.randn(1, 6, 1, 32, 32),
        Conditions(torch.rand(1, 2, 32, 32), torch.ones(1), torch.ones(1, 32)),
    )
    before, after = (net.eval()(past, conditions)[1] for net in (start.grown_from, start.system.members[0]))
    torch.testing.assert_close(after[:, :6], before, atol=1e-4, rtol=1e-4)

    grown = npm.train(growing, days, tmp_path / "grown", start_from=parent, progress=None)
    assert (
        npm.forecast(days, model=grown, hours=12)["rain"].notnull().sum(("y", "x")).values.tolist()
        == [40 * 48] * 12
    )
    with pytest.raises(npm.NowcastError, match="early_leads: 6"):
        starting_weights(growing.changed(model={"stage1": {"early_leads": 4}}), parent, {})


def test_fine_tuning_and_models_without_motion_have_no_fixed_frame_teachers():
    moving, unmoving = (
        Ensemble(tiny.starter(model={"stage1": {"motion": on}}).model) for on in (True, False)
    )
    assert len(untrained_teachers(moving, 2, 3, fine_tuning=False).fixed_frame) == 3
    assert not untrained_teachers(moving, 2, 3, fine_tuning=True).fixed_frame
    assert not untrained_teachers(unmoving, 2, 3, fine_tuning=False).fixed_frame


@pytest.mark.slow
def test_a_fixed_frame_teacher_is_trained_without_strong_wind(tmp_path, monkeypatch, short_checks):
    winds, sampler = [], loop.Sampler
    monkeypatch.setattr(
        loop, "Sampler", lambda *given, **options: winds.append(given[2].wind) or sampler(*given, **options)
    )
    recipe = tiny.starter(
        2, model={"stage1": {"stationary": True}}, distillation={"teachers": 2, "fixed_frame_teachers": 1}
    )
    folder = npm.train(recipe, tiny.simulated_days(), tmp_path, device="cpu", progress=None)
    phases = pd.read_csv(folder / "training" / "log.csv")["phase"]
    assert dict(zip(phases, winds, strict=True)) == {
        "teacher 1": 12,
        "teacher 2": 12,
        "fixed-frame teacher 1": 0,
        "both stages": 12,
    }


def test_a_stationary_part_needs_motion():
    with pytest.raises(npm.NowcastError, match="stationary needs"):
        tiny.starter(model={"stage1": {"motion": False, "stationary": True}})

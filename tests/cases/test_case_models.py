"""A case may name its own model, and the floods give the command that makes one."""

import shlex
import shutil
from dataclasses import replace
from html import escape

import pandas as pd
import pytest
from valley import CASE, load

import npm
from npm.networks.channels import with_inputs
from npm.networks.system import Ensemble
from npm.nowcasters.model_folder import read_model, save_model
from npm.nowcasters.registry import SHIPPED
from npm.support.quantities import CHANNELS
from workbench.cases import adapt_command, load_case
from workbench.cases.data import _is_whole, days_of, requests_of
from workbench.cases.own_model import data_span
from workbench.catalogue import Catalogue
from workbench.state import State
from workbench.study import CaseStudy
from workbench.views.gallery import CaseCard

pytestmark = pytest.mark.usefixtures("no_services")


@pytest.fixture(scope="module")
def with_vapour(tmp_path_factory):
    system, card = read_model(SHIPPED["seasonal-demo"])
    wider = with_inputs(system.members[0], replace(card.architecture, channels=CHANNELS))
    folder = tmp_path_factory.mktemp("models") / "ours"
    card = card.model_copy(update={"architecture": wider.architecture})
    save_model(folder, Ensemble(wider.architecture, [wider]), card)
    return folder


def copy_of(name, folder, more):
    (path := folder / f"{name}.yaml").write_text(load_case(name).path.read_text() + more)
    return path


@pytest.mark.slow
@pytest.mark.parametrize("name", ["north-korea-2024", "papua-new-guinea-2024"])
def test_a_floods_file_and_card_give_a_command_that_leaves_the_flood_out(name, nowcast_here):
    case = load_case(name)
    command = adapt_command(case)
    assert command in case.path.read_text() and escape(command) in CaseCard(name, case).__panel__()[0].object
    said = nowcast_here(*shlex.split(command)[1:], "--plan", "--days-per-month", 45)
    listed = " ".join(line for line in said.splitlines() if line.startswith("  "))
    near = pd.date_range(days_of(case)[0] - pd.Timedelta(days=8), days_of(case)[-1] + pd.Timedelta(days=7))
    assert listed.count("2024-") > 100 and not any(f"{day:%Y-%m-%d}" in listed for day in near)


@pytest.mark.slow
def test_the_cases_model_is_the_default_until_another_is_given(with_vapour, tmp_path):
    shutil.copytree(with_vapour, tmp_path / "models" / "ours")
    path = copy_of("simulated", tmp_path, "model: models/ours\n")
    assert CaseStudy(path).forecast.attrs["model"] == "ours"
    assert CaseStudy(path, model="gpi").forecast.attrs["model"] == "gpi"
    state = State(Catalogue([path]))
    assert state.model_name == "ours" and state.nowcaster().needs.channels == CHANNELS
    state.case = "texas-2025"
    assert state.model_name == "npm" and State(Catalogue([path], ["gpi"])).model_name == "gpi"


def test_the_channels_of_the_model_in_use_are_downloaded(with_vapour, tmp_path):
    def channels(case):
        return next(request["channels"] for child, request in requests_of(case) if child == "images")

    named = load_case(copy_of("texas-2025", tmp_path, f"model: {with_vapour}\n"))
    offered = Catalogue([], [with_vapour]).subjects["texas-2025"].case
    assert channels(named) == channels(offered) == CHANNELS and channels(load_case("texas-2025")) == (
        "ir105",
    )

    start, end = data_span(named, named.windows[0])
    scene = npm.simulate(start, (end - start) / pd.Timedelta(hours=1) + 1)
    assert _is_whole(named, scene)
    scene["images"] = scene["images"].to_dataset()[["ir105"]]
    assert _is_whole(load_case("texas-2025"), scene) and not _is_whole(named, scene)


def test_a_model_that_is_not_made_yet_is_an_error_with_the_command_that_makes_it(tmp_path):
    case = load(tmp_path, CASE + "model: mine\nadapt_years: [2021, 2022]\n")
    with pytest.raises(npm.NowcastError, match=r"nowcast adapt .* --years 2021-2022 .*mine"):
        CaseStudy(case)
    with pytest.raises(npm.NowcastError, match="adapt_years"):
        load(tmp_path, CASE + "adapt_years: recent\n")

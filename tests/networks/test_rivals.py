"""One contract for every network, and a test of the part that defines each."""

import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
import xarray as xr

import npm
from npm import NowcastError
from npm.networks.conditions import Conditions
from npm.networks.interfaces import scale_rain
from npm.networks.stage1 import phydnet, predrnn_v2, simvp, simvp_v2, swinlstm
from npm.networks.stage2 import bbdm
from npm.networks.stage2.stegogan import StegoConfig
from npm.networks.system import TwoStage
from npm.nowcasters.card import migrated
from npm.nowcasters.model_folder import read_model
from npm.training import run
from npm.training.batch import Batch
from npm.training.recipe import load_recipe
from npm.training.translation import ImagePool, translation_objectives


class Blend(npm.Network, name="blend"):
    stride = 2

    def __init__(self, channels, past, leads, options):
        super().__init__(channels, past, leads, options)
        self.mix = torch.nn.Conv2d(past * channels, leads * channels, int(options["kernel"]), padding="same")

    def forecast(self, past, conditions):
        return self.mix(past.flatten(1, 2)).unflatten(1, (self.leads, self.channels))


class Lookup(npm.RainNetwork, name="lookup"):
    def __init__(self, channels, options):
        super().__init__(channels, options)
        self.table = torch.nn.Conv2d(channels, 1, 1)

    def forward(self, images, terrain):
        return self.table(images)


class Frozen(Blend, name="frozen"):
    """It has a layer that is not trained, and a buffer that is not saved."""

    def __init__(self, channels, past, leads, options):
        super().__init__(channels, past, leads, options)
        self.fixed = torch.nn.Conv2d(past * channels, leads * channels, 1).requires_grad_(False)
        self.register_buffer("share", torch.tensor(0.1), persistent=False)

    def forecast(self, past, conditions):
        fixed = self.fixed(past.flatten(1, 2)).unflatten(1, (self.leads, self.channels))
        return super().forecast(past, conditions) + self.share * fixed


SMALL = {"width": 8, "blocks": 2}
PAIRS = [  # every stage 1 and every stage 2, in mixed pairs
    ({"kind": "npm", **SMALL, "hidden": 16}, {"kind": "bbdm", **SMALL, "sampling_steps": 2, "draws": 2}),
    ({"kind": "simvp", **SMALL, "hidden": 16}, {"kind": "stegogan", **SMALL, "paired_weight": 0}),
    ({"kind": "simvp-v2", **SMALL, "hidden": 16}, {"kind": "exceedance", "width": 8}),
    ({"kind": "tau", **SMALL, "hidden": 16}, {"kind": "stegogan", **SMALL}),
    ({"kind": "custom", "name": "frozen", "options": {"kernel": "3"}}, {"kind": "exceedance", "width": 8}),
    ({"kind": "phydnet", **SMALL}, {"kind": "custom", "name": "lookup"}),
    ({"kind": "predrnn-v2", **SMALL, "kernel": 3}, {"kind": "pix2pix", **SMALL}),
    ({"kind": "swinlstm", **SMALL}, {"kind": "pix2pix", **SMALL}),
    ({"kind": "custom", "name": "blend", "options": {"kernel": "3"}}, {"kind": "pix2pix", **SMALL}),
]


@pytest.fixture(scope="module")
def scene():
    return tiny.simulated_days()


@pytest.fixture(autouse=True)
def frequent_records(monkeypatch, short_checks):
    monkeypatch.setattr("npm.training.loop.LOG_EVERY", 10)


def recipe_of(first, second, steps=30):
    schedule = {"steps": steps, "learning_rate": 5e-3}
    changes = {
        "model": {"stage1": first, "stage2": second},
        "schedule": schedule,
        "stage2_schedule": schedule,
    }
    return tiny.paper().changed(**changes)


def reach(layer, x):
    """Which cells of `x` (1, c, y, x) the middle output depends on."""
    x = x.requires_grad_()
    layer(x)[0, 0, x.shape[2] // 2, x.shape[3] // 2].backward()
    return x.grad[0].abs().sum(0) > 0


@pytest.mark.slow
@pytest.mark.parametrize(("first", "second"), PAIRS, ids=[f"{a['kind']}+{b['kind']}" for a, b in PAIRS])
def test_every_network_learns_saves_loads_and_takes_odd_sizes(scene, tmp_path, monkeypatch, first, second):
    trained = []
    save = run.save_model
    monkeypatch.setattr(run, "save_model", lambda *args: (trained.append(args[1]), save(*args)))
    folder = npm.train(recipe_of(first, second), scene, tmp_path, device="cpu", progress=False)
    log = pd.read_csv(folder / "training/log.csv")
    of_rain = {"bbdm": "bridge", "pix2pix": "paired", "stegogan": "cycle"}.get(second["kind"], "rain")
    for term in ("images", of_rain):
        losses = log[f"loss_{term}"].dropna()
        assert losses.iloc[-1] < losses.iloc[0]

    odd = scene.sel(x=slice(60, 62.3), y=slice(-8, -6.3))
    forecast = npm.forecast(odd, model=folder)
    assert forecast["rain"].shape == (6, 17, 23) and (forecast["rain"] >= 0).all()
    assert ("chance" in forecast) == (second["kind"] in ("bbdm", "exceedance"))
    model = npm.load_model(folder)
    in_memory = type(model)(model.name, model.card, type(model.runner)(trained[0], "cpu"))
    xr.testing.assert_allclose(npm.forecast(odd, model=in_memory), forecast, atol=1e-3)


@pytest.mark.slow
def test_muon_passes_over_a_frozen_layer(scene, tmp_path):
    recipe = recipe_of(*PAIRS[4], steps=2).changed(schedule={"optimiser": "muon"})
    torch.manual_seed(recipe.seed)
    before = TwoStage(recipe.model).stage1
    after = read_model(npm.train(recipe, scene, folder=tmp_path, progress=False))[0].members[0].stage1
    assert torch.equal(after.fixed.weight, before.fixed.weight)
    assert not torch.equal(after.mix.weight, before.mix.weight)


def test_a_network_of_one_stage_is_refused_as_the_other():
    with pytest.raises(NowcastError, match=r"needs an npm\.RainNetwork"):
        TwoStage(recipe_of({}, {"kind": "custom", "name": "blend"}).model)


@pytest.mark.slow
def test_a_model_folder_cannot_name_something_to_import(scene, tmp_path):
    folder = npm.train(recipe_of(*PAIRS[-1], steps=1), scene, tmp_path / "model", progress=False)
    (folder / "planted.py").write_text("raise SystemExit('imported')")
    card = json.loads((folder / "model.json").read_text())
    for name in ("planted", "planted:Blend", str(folder / "planted.py"), "torch.nn:Identity"):
        card["architecture"]["stage1"]["name"] = name
        (folder / "model.json").write_text(json.dumps(card))
        with pytest.raises(NowcastError, match="is not defined"):
            npm.load_model(folder)


@pytest.mark.slow
def test_a_borrowed_stage_is_kept_as_it_is(scene, tmp_path):
    lender = npm.train(recipe_of(*PAIRS[-1], steps=2), scene, tmp_path / "lender", progress=False)
    recipe = recipe_of(*PAIRS[-2], steps=2)
    borrower = npm.train(recipe, scene, tmp_path / "borrower", stages_from={2: lender}, progress=False)
    estimates = (npm.forecast(scene, model=folder)["past_rain"] for folder in (lender, borrower))
    np.testing.assert_allclose(*estimates, atol=1e-5)
    with pytest.raises(NowcastError, match="not the one"):
        npm.train(recipe, scene, tmp_path / "wrong", stages_from={1: lender})


def test_inception_adds_four_kernel_sizes():
    layer = simvp.Inception(4, 16)
    for branch in layer.branches:
        branch[1] = torch.nn.Identity()  # the norm would spread over the whole image
    assert [branch[0].kernel_size[0] for branch in layer.branches] == [3, 5, 7, 11]
    assert reach(layer, torch.randn(1, 4, 21, 21)).sum() == 11 * 11


def test_gated_attention_is_shut_by_its_gate():
    layer, x = simvp_v2.GatedAttention(4), torch.randn(1, 4, 9, 9)
    assert layer(x).abs().mean() > 0.01
    layer[-1].bias.data[4:] = -50
    assert layer(x).abs().max() < 1e-9


def test_tau_attends_between_frames_and_knows_no_date():
    recipe = load_recipe("tau")
    network = TwoStage(recipe.model).stage1
    assert network.embedding is None and recipe.consistency_weight == 0.1
    block, value = network.blocks[0], torch.randn(1, 64, 8, 8)
    gate = block.attend(value) / (value * block.spatial(value))
    torch.testing.assert_close(gate, block.temporal(value).expand_as(gate))


def test_the_moment_loss_is_zero_for_true_derivatives():
    central = torch.zeros(7, 7)
    central[3, 2], central[3, 4] = -0.5, 0.5
    assert phydnet.moments(central)[:2, :3].tolist() == [[0, 1, 0], [0, 0, 0]]
    cell = phydnet.PhyCell(2)
    before = cell.moment_loss()
    stencils = torch.tensor([[u**i / math.factorial(i) for u in range(-3, 4)] for i in range(7)]).inverse().T
    cell.derivatives.weight.data[:] = torch.einsum("iu,jv->ijuv", stencils, stencils).reshape(49, 1, 7, 7)
    assert cell.moment_loss() < 1e-6 < before


def test_decoupling_is_zero_for_memories_that_change_apart():
    left = torch.tensor([[[[1.0, 0.0]]]])
    assert (predrnn_v2.decoupling(left, left.flip(-1)), predrnn_v2.decoupling(left, -3 * left)) == (0, 1)


@pytest.mark.parametrize(("share_done", "inputs", "targets"), [(0, 0.5, 0.5), (1, 1, 0)])
def test_reverse_scheduled_sampling_ends_as_a_forecast(share_done, inputs, targets):
    torch.manual_seed(0)
    network, fed = predrnn_v2.PredRNNConfig(width=4, blocks=1, kernel=1).build(1, 3, 3), []
    step = network.step
    network.step = lambda x, state: (fed.append((x[:, 0, 0, 0] == 7).float().mean()), step(x, state))[1]
    frames = torch.full((400, 3, 1, 4, 4), 7.0)
    _, terms = network.learn(frames, frames, Conditions(torch.zeros(400, 2, 4, 4), None, None), share_done)
    assert fed == pytest.approx([1, inputs, inputs, targets, targets], abs=0.08)
    assert terms["decoupling"] > 0


@pytest.mark.parametrize(("shift", "rows"), [(0, [4, 5, 6, 7]), (2, [2, 3, 4, 5])])
def test_swin_attends_within_its_shifted_window(shift, rows):
    attention = swinlstm.WindowAttention(4, shift)
    seen = reach(lambda x: attention(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2), torch.randn(1, 4, 9, 9))
    assert seen.sum() == 16 and seen.any(1).nonzero().flatten().tolist() == rows


def test_the_bridge_is_pinned_and_its_draws_give_chances():
    bridge = bbdm.BBDMConfig(width=4, blocks=1, sampling_steps=4, draws=4).build(1).eval()
    start, end, noise = torch.zeros(9000), torch.ones(9000), torch.randn(9000)
    at = [bridge.between(start, end, torch.tensor(share), noise) for share in (0.0, 0.5, 1.0)]
    assert torch.equal(at[0], start) and torch.equal(at[2], end)
    assert at[1].var().item() == pytest.approx(0.125, rel=0.1)
    images, terrain = torch.randn(1, 1, 12, 12), torch.zeros(1, 2, 12, 12)
    output = bridge.rain(images, terrain)
    assert torch.equal(output, bridge.rain(images, terrain))
    assert set(output[:, 1].unique().tolist()) == {0, 0.25, 0.5, 0.75, 1}
    assert (output[:, 1:].diff(dim=1) <= 0).all() and abs(
        (output[:, 0] >= 1).float().mean() - output[:, 1].mean()
    ) < 0.01


def test_a_step_back_along_the_bridge_has_the_published_mean_and_variance():
    bridge = bbdm.BBDMConfig(width=4, blocks=1).build(1)
    rain, image, state, now, earlier = 0.2, 0.9, 0.7, 0.6, 0.4
    then, before = (2 * bridge.config.variance * time * (1 - time) for time in (now, earlier))
    variance = (then - before * ((1 - now) / (1 - earlier)) ** 2) * before / then
    strayed = state - (1 - now) * rain - now * image
    mean = (1 - earlier) * rain + earlier * image + math.sqrt((before - variance) / then) * strayed
    ours = bridge.step_back(*map(torch.tensor, (rain, state, now, earlier, [0.0, 1.0])))
    assert ours.tolist() == pytest.approx([mean, mean + math.sqrt(variance)])


def test_the_bridge_learns_the_mean_of_rain_that_is_mostly_dry():
    class Constant(bbdm.BrownianBridge):
        def forward(self, state, time, images, terrain):
            return self.guess.expand_as(state)

    bridge = Constant(bbdm.BBDMConfig(width=4, blocks=1), 1)
    rain = torch.zeros(1, 1, 10, 10)
    rain[..., :2] = 5
    bridge.guess = scale_rain(rain).mean().requires_grad_()
    batch = Batch(
        torch.zeros(1, 1, 1, 10, 10), rain >= 0, rain, Conditions(torch.zeros(1, 2, 10, 10), None, None)
    )
    translation_objectives(bridge, 1)[0](batch)["bridge"].backward()
    assert abs(bridge.guess.grad) < 1e-6


@pytest.mark.parametrize(("recipe", "wet_sample"), [("stegogan-paired", 0), ("stegogan", 1), ("pix2pix", 0)])
def test_which_rain_the_critics_see_beside_an_image(recipe, wet_sample):
    frames, rain = torch.randn(2, 1, 1, 32, 32), torch.zeros(2, 1, 32, 32)
    rain[0] = 5
    generator, critics = translation_objectives(TwoStage(load_recipe(recipe).model).stage2, 1)
    generator(Batch(frames, rain >= 0, rain, Conditions(torch.zeros(2, 2, 32, 32), None, None)))
    real = critics.shown["pairs" if recipe == "pix2pix" else "rain"][0]
    assert real[:, -1].mean((1, 2)).argmax() == wet_sample
    if recipe == "pix2pix":
        assert torch.equal(real[:, :1], frames[:, 0])


@pytest.mark.slow
@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_dry_crop_gives_stegogan_a_gradient_of_the_usual_size(bfloat16):
    def gradient(rain):
        torch.manual_seed(0)
        generators, _ = translation_objectives(StegoConfig(width=8, blocks=3).build(1), 1)
        conditions = Conditions(torch.zeros(2, 2, 32, 32), torch.zeros(2), torch.zeros(2, 32))
        batch = Batch(torch.randn(2, 2, 1, 32, 32), torch.ones(rain.shape, dtype=bool), rain, conditions)
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            terms = generators(batch)
        sum(terms.values()).backward()
        return torch.nn.utils.clip_grad_norm_(generators.parameters(), 1)

    showers = torch.rand(2, 2, 32, 32, generator=torch.Generator().manual_seed(0))
    assert gradient(0 * showers) < 10 * gradient(showers)


def test_the_papers_stegogan_has_the_published_defaults_and_a_stored_one_keeps_its_own():
    config = load_recipe("paper").model.stage2
    assert (config.matched_weight, config.split, config.pool) == (3, 3, 50)
    network = replace(config, width=2).build(1)
    assert (len(network.encoder), len(network.decoder)) == (3 + 3, 6 + 3)  # blocks, and three other layers
    stored = {
        "format_version": 1,
        "calibration": [],
        "architecture": {"resolution": 0.02, "stage2": {"kind": "stegogan", "blocks": 9}},
    }
    assert migrated(stored)["architecture"]["stage2"] == {
        "kind": "stegogan",
        "blocks": 9,
        "split": 8,
        "pool": 0,
    }


def test_the_pool_shows_earlier_images_half_the_time_and_survives_a_checkpoint():
    torch.manual_seed(0)
    pool = ImagePool(50)
    shown = torch.cat([pool(torch.full((1, 1, 2, 2), float(number))) for number in range(1000)])[:, 0, 0, 0]
    fresh = shown == torch.arange(1000)
    assert (
        fresh[:50].all() and 0.45 < fresh[50:].float().mean() < 0.55 and (shown <= torch.arange(1000)).all()
    )
    restored = ImagePool(50)
    restored.load_state_dict(pool.state_dict())
    assert torch.equal(restored.images, pool.images) and len(restored.images) == 50

from dataclasses import replace

import pytest
import tiny
import torch
from torch.nn import functional as F

from npm.networks import layers
from npm.networks.channels import with_inputs
from npm.networks.conditions import Conditions, cyclic_encoding
from npm.networks.layers import depth_to_space, space_to_depth
from npm.networks.runtime import memory
from npm.networks.runtime.runner import OVERLAP, Runner, folded
from npm.networks.stage1.st_block import DilatedDepthwise, SpatialAttention, TemporalAttention
from npm.networks.system import Ensemble, TwoStage
from npm.training.losses import consistency, exceedance_loss, exceedance_shares, image_loss
from npm.training.recipe import load_recipe

RECIPES = [pytest.param(tiny.starter, id="starter"), pytest.param(tiny.paper, id="paper")]


def unsettled(architecture):
    """Random weights and norms, so that no branch is idle as it is at the start of training."""
    torch.manual_seed(0)
    model = TwoStage(architecture)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.08 * torch.randn_like(weight)
        model(*inputs(architecture, 16, 16))
    return model.eval()


def inputs(architecture, rows, columns):
    past = torch.randn(1, architecture.past, len(architecture.channels), rows, columns)
    return past, Conditions(
        torch.rand(1, 2, rows, columns), torch.tensor([200.0]), torch.full((1, columns), 15.0)
    )


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("shape", [(17, 23), (9, 30), (32, 16)])
@pytest.mark.parametrize("channels", [("wv073",), ("ir105", "wv063", "wv073")])
def test_any_grid_and_any_channels(recipe, shape, channels):
    architecture = replace(recipe().model, channels=channels)
    past, conditions = inputs(architecture, *shape)
    model = unsettled(architecture)
    frames, rain = model(past, conditions)
    assert frames.shape == past.shape
    assert rain.shape[-2:] == shape and rain.isfinite().all()
    assert model.to_cells(model.estimate(past, conditions.terrain), past).shape == rain.shape


def test_the_paper_recipe_builds_the_published_sizes():
    recipe = load_recipe("paper")
    with torch.device("meta"):
        network = TwoStage(recipe.model).stage1
    assert (1 + len(network.encoder), 1 + len(network.decoder), len(network.blocks)) == (4, 4, 3)
    assert (network.stem.conv.out_channels, network.blocks[0].enter.in_channels) == (64, 512)
    assert (recipe.sampling.crop, recipe.consistency_weight, recipe.schedule.learning_rate) == (
        768,
        0.1,
        1e-4,
    )


def test_the_fast_dilated_convolution_is_the_usual_one():
    layer, x = DilatedDepthwise(5, 7, 3), torch.randn(2, 5, 13, 20)
    usual = F.conv2d(x, layer.conv.weight, layer.conv.bias, padding=9, dilation=3, groups=5)
    torch.testing.assert_close(layer(x), usual)


def test_large_kernel_attention_sees_23_cells():
    x = torch.zeros(1, 2, 41, 41, requires_grad=True)
    SpatialAttention(2)(x)[0, 0, 20, 20].backward()
    assert x.grad[0, 0].count_nonzero() == 23 * 23


def test_temporal_attention_is_global_in_the_paper_and_local_in_the_starter():
    torch.manual_seed(0)
    x = torch.randn(1, 16, 20, 20)
    changed = x.clone()
    changed[..., -3:, -3:] += 9
    for window, same in ((None, False), (5, True)):
        gate = TemporalAttention(16, window)
        assert torch.equal(gate(x)[..., 0, 0], gate(changed)[..., 0, 0]) == same


def test_space_to_depth_is_undone():
    x = torch.randn(2, 3, 6, 10)
    assert torch.equal(depth_to_space(space_to_depth(x, 2), 2), x)


def test_midnight_and_new_year_have_no_seam():
    before, after = cyclic_encoding(torch.tensor([23.999, 0.0]), 24, 2)
    torch.testing.assert_close(before, after, atol=1e-3, rtol=0)


@pytest.mark.parametrize("recipe", RECIPES)
def test_day_and_hour_each_change_the_images(recipe):
    model = unsettled(recipe().model)
    past, conditions = inputs(model.architecture, 16, 16)
    plain = model(past, conditions)[0]
    for other in (
        conditions._replace(day=torch.tensor([15.0])),
        conditions._replace(hour=conditions.hour - 9),
    ):
        assert (model(past, other)[0] - plain).abs().max() > 1e-4


@pytest.mark.parametrize("recipe", RECIPES)
def test_folded_norms_single_frames_and_bands_change_nothing(recipe, monkeypatch):
    model = unsettled(recipe().model)
    past, conditions = inputs(model.architecture, 141, 26)
    expected = model(past, conditions)
    monkeypatch.setattr(layers, "FRAME_BY_FRAME_VALUES", 0)
    monkeypatch.setattr(memory, "BAND_VALUES", 0)
    fast = folded(model)
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in fast.modules())
    with torch.no_grad():
        torch.testing.assert_close(fast(past, conditions), expected, atol=2e-3, rtol=1e-3)


def test_tiles_of_a_local_network_give_the_whole_image():
    model = unsettled(tiny.starter().model)
    past, conditions = inputs(model.architecture, 30, 900)
    gale = torch.tensor([8.0, 0.5])[None, :, None, None].expand(1, 2, 30, 900)
    whole = Runner(model, "cpu").by_patch(past, conditions, gale)
    tiled = Runner(model, "cpu", tile=700).by_patch(past, conditions, gale)
    torch.testing.assert_close(tiled, whole, atol=1e-3, rtol=1e-3)


def test_tiles_of_the_paper_network_show_no_seam():
    model = unsettled(tiny.paper().model)
    past, conditions = inputs(model.architecture, 16, 1600)
    # A smooth ramp, so that the tiles' norms differ and any step is a seam.
    past[:] = torch.linspace(-2, 2, 1600)
    conditions.terrain.zero_()
    whole = Runner(model, "cpu").images(past, conditions)

    def worst_step(overlap):
        error = Runner(model, "cpu", overlap=overlap).images(past, conditions) - whole
        return error.mean((0, 1, 2, 3)).view(-1, 4).mean(1)[25:-25].diff().abs().max()

    assert worst_step(OVERLAP) < worst_step(4) / 3


def test_each_member_of_an_ensemble_takes_one_mirror():
    architecture = replace(tiny.starter().model, members=2, mirrors=2)
    first, second = unsettled(architecture), TwoStage(architecture).eval()
    past, conditions = inputs(architecture, 16, 32)
    turned = second(past.flip(-2, -1), conditions.flip((-2, -1)))[1].flip(-2, -1)
    mean = Runner(Ensemble(architecture, [first, second]), "cpu").forecast(past, conditions)[1]
    torch.testing.assert_close(mean, (first(past, conditions)[1] + turned) / 2, atol=1e-3, rtol=1e-3)


def test_mirrors_make_a_forecast_that_mirrors_with_its_input():
    model = unsettled(replace(tiny.starter().model, mirrors=4))
    past, conditions = inputs(model.architecture, 16, 32)
    runner = Runner(model, "cpu")
    mirrored = runner.forecast(past.flip(-1), conditions.flip((-1,)))[1].flip(-1)
    torch.testing.assert_close(mirrored, runner.forecast(past, conditions)[1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("recipe", RECIPES)
def test_added_channels_leave_the_forecast_as_it_was(recipe):
    narrow = unsettled(replace(recipe().model, channels=("ir105",)))
    wide = with_inputs(narrow, replace(narrow.architecture, channels=("ir105", "wv063", "wv073"))).eval()
    past, conditions = inputs(wide.architecture, 16, 20)
    (frames, rain), (old_frames, old_rain) = wide(past, conditions), narrow(past[:, :, :1], conditions)
    torch.testing.assert_close((frames[:, :, :1], rain), (old_frames, old_rain), atol=1e-3, rtol=1e-3)


def test_consistency_ignores_a_constant_and_is_the_divergence_of_changes():
    truth = torch.randn(2, 6, 1, 5, 7)
    assert consistency(truth + 3, truth).abs() < 1e-4
    # One step, two cells: p = softmax(1, 0) and q = (1/2, 1/2).
    forecast = torch.tensor([[[0.0, 0.0], [0.1, 0.0]]])
    assert consistency(forecast, torch.zeros(1, 2, 2)).item() == pytest.approx(0.11094, abs=1e-4)


def test_losses_leave_out_what_was_not_observed():
    forecast, truth = torch.randn(2, 1, 3, 1, 4, 6)
    seen = torch.ones(1, 3, 4, 6, dtype=torch.bool)
    seen[..., :2] = False
    other = torch.where(seen[:, :, None], truth, 99)
    assert image_loss(forecast, truth, seen, 0.1) == image_loss(forecast, other, seen, 0.1)

    logits = torch.zeros(1, 6, 2, 3, requires_grad=True)
    rain = torch.zeros(1, 4, 6)
    rain[..., :2], rain[..., 4:] = torch.nan, 5.0
    rates = (0.25, 1, 2, 4, 8, 16)
    exceedance_loss(logits, *exceedance_shares(rain, rates, 2), rates).backward()
    at_4_mm = logits.grad[0, 3, 0]
    assert at_4_mm[0] == 0 and at_4_mm[1] > 0 > at_4_mm[2]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize("recipe", RECIPES)
def test_cuda_agrees_with_the_cpu(recipe):
    model = unsettled(recipe().model)
    past, conditions = inputs(model.architecture, 45, 52)
    on_gpu, on_cpu = (Runner(model, device).forecast(past, conditions) for device in ("cuda", "cpu"))
    torch.testing.assert_close(on_gpu, on_cpu, atol=0.05, rtol=0.02)

"""Giving a trained system more inputs, for fine-tuning."""

import torch

from npm.networks.stage1.encoder_decoder import EncoderDecoderConfig
from npm.networks.stage2.exceedance import ExceedanceConfig
from npm.networks.stage2.stegogan import StegoConfig
from npm.networks.system import Architecture, TwoStage
from npm.support.errors import ModelError


def with_inputs(system: TwoStage, architecture: Architecture) -> TwoStage:
    """A copy with the further channels and extra fields of `architecture`.

    It ignores the new ones, and forecasts as before, until trained.
    """
    old, channels = system.architecture.inputs, architecture.inputs
    first, second = architecture.stage1, architecture.stage2
    if old != channels and not (
        isinstance(first, EncoderDecoderConfig) and isinstance(second, ExceedanceConfig | StegoConfig)
    ):
        raise ModelError(f"Inputs cannot be added to a model of {first.kind} and {second.kind}.")
    wider = TwoStage(architecture)
    places = torch.tensor([channels.index(name) for name in old])
    state = system.state_dict()
    for key, target in wider.state_dict().items():
        source = state.setdefault(key, target)  # a new blend of global rain starts as no change
        if source.shape == target.shape:
            continue
        # The axis that grew holds runs of channels and then other planes, such as the terrain.
        # Some layers repeat that whole pattern for each cell of a patch.
        axis = 0 if source.shape[0] != target.shape[0] else 1
        by_cell = system.probabilistic if key.startswith("stage2") else not system.stage1.follows_wind
        repeats = first.patch**2 if by_cell else 1
        before, after = source.shape[axis] // repeats, target.shape[axis] // repeats
        runs = (after - before) // (len(channels) - len(old))
        within = [places + run * len(channels) for run in range(runs)]
        within.append(torch.arange(runs * len(channels), after))
        index = (after * torch.arange(repeats)[:, None] + torch.cat(within)).flatten()
        state[key] = torch.zeros_like(target).index_copy(axis, index, source)
    wider.load_state_dict(state)
    return wider

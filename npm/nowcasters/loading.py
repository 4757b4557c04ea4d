"""From a model folder to the nowcaster that runs it."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from npm.networks.past_rain.correction import RainCorrection
from npm.networks.past_rain.prediff import PreDiff
from npm.networks.runtime.runner import Runner, choose_device
from npm.nowcasters.diffusion import PreDiffNowcaster
from npm.nowcasters.model_folder import CARD_FILE, read_model
from npm.nowcasters.neural import NeuralNowcaster
from npm.nowcasters.with_radar import RadarNowcaster

TrainedNowcaster = NeuralNowcaster | PreDiffNowcaster


def load_folder(folder: Path, name: str, device: str = "auto") -> TrainedNowcaster:
    card_file = folder / CARD_FILE
    modified = card_file.stat().st_mtime_ns if card_file.exists() else 0
    return replace(_loaded(folder.resolve(), device, modified), name=name)


@lru_cache(maxsize=4)
def _loaded(folder: Path, device: str, modified: int) -> TrainedNowcaster:
    """`modified` is only part of the cache key: a retrained folder is read again."""
    system, card = read_model(folder)
    network = system.eval().requires_grad_(False).past_rain
    if isinstance(network, PreDiff):
        chosen = choose_device(device)
        return PreDiffNowcaster("", card, network.to(chosen), chosen)
    if isinstance(network, RainCorrection):
        return RadarNowcaster("", card, Runner(system, device), correction=network)
    return NeuralNowcaster("", card, Runner(system, device))

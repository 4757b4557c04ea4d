"""Devices, precision and processes, through Lightning Fabric."""

import os

from lightning.fabric import Fabric

from npm.networks.runtime.runner import choose_device
from npm.support.errors import TrainingError


def launch(device: str, processes: int | None) -> Fabric:
    """Join the processes of torchrun or SLURM, or else start `processes` (by default one for each GPU)."""
    chosen = choose_device(device)
    environment = os.environ
    nodes = 1
    devices: int | str | list[int] = processes or "auto"
    if "LOCAL_WORLD_SIZE" in environment:
        devices = int(environment["LOCAL_WORLD_SIZE"])
        nodes = int(environment["WORLD_SIZE"]) // devices
    elif "SLURM_NTASKS" in environment:
        nodes = int(environment.get("SLURM_NNODES", 1))
        devices = processes or int(environment["SLURM_NTASKS"]) // nodes
    elif chosen.type == "cuda" and ":" in device:
        devices = [chosen.index]
    try:
        fabric = Fabric(accelerator=chosen.type, devices=devices, num_nodes=nodes)
    except (ValueError, TypeError, RuntimeError) as error:
        raise TrainingError(f"Cannot train on {devices} of {chosen.type}: {error}") from error
    fabric.launch()
    return fabric

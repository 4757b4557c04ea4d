"""Devices and processes, through Lightning Fabric."""

import logging
import os
from typing import NamedTuple

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments import LightningEnvironment, SLURMEnvironment

from npm.networks.runtime.runner import choose_device
from npm.support.errors import TrainingError


class Team(NamedTuple):
    """The processes of a run."""

    per_node: int
    nodes: int = 1
    started_by: str = ""  # torchrun or srun; empty if we start them ourselves


def _started_team() -> Team | None:
    """The processes that torchrun or srun has started, of which this is one."""
    environment = os.environ
    if "LOCAL_WORLD_SIZE" in environment:
        per_node = int(environment["LOCAL_WORLD_SIZE"])
        return Team(per_node, int(environment["WORLD_SIZE"]) // per_node, "torchrun")
    # SLURM_NTASKS are only granted. A batch script starts no step, and the shell of `salloc` is a step of one task.
    tasks = int(environment.get("SLURM_STEP_NUM_TASKS", 1))
    if tasks > 1 and SLURMEnvironment.detect():
        nodes = int(environment.get("SLURM_STEP_NUM_NODES") or environment.get("SLURM_NNODES", "1"))
        return Team(tasks // nodes, nodes, "srun")
    return None


def is_further_process() -> bool:
    """Whether `launch` started this process, by running the first one's program again."""
    return os.environ.get("LOCAL_RANK", "0") != "0" and _started_team() is None


def plan_team(device: str, processes: int | None, restartable: bool) -> Team:
    """How many processes train. More can be started only by running a `restartable` program again."""
    on_gpus = choose_device(device).type == "cuda"
    usable = torch.cuda.device_count() if on_gpus and ":" not in device else 1
    if team := _started_team():
        if processes not in (None, team.per_node):
            raise TrainingError(
                f"{team.started_by} started {team.per_node} processes on each node, not {processes}. "
                "Leave --processes out."
            )
        if on_gpus and team.per_node > usable:
            raise TrainingError(
                f"{team.started_by} started {team.per_node} processes on this node, which may use {usable} GPU(s). "
                "Each must see them all: name no GPU in --device, and ask SLURM for --gpus-per-node, "
                "not --gpus-per-task."
            )
        return team
    if processes is None:
        if usable > 1 and not restartable:
            logging.getLogger("npm").warning(
                "Training on one of %d GPUs. `nowcast train` uses them all.", usable
            )
        return Team(usable if restartable else 1)
    if processes < 1 or (on_gpus and processes > usable):
        allowed = f"from 1 to the {usable} GPU(s) that {device!r} names" if on_gpus else "at least 1"
        raise TrainingError(f"The number of processes must be {allowed}, not {processes}.")
    if processes > 1 and not restartable:
        raise TrainingError(
            "Each further process would run your whole program again. Use `nowcast train` or torchrun; or, in a "
            "script that is safe to run several times at once, pass restartable=True."
        )
    return Team(processes)


def launch(device: str, processes: int | None, restartable: bool = False) -> Fabric:
    """Join the processes of torchrun or srun, or else start our own."""
    chosen, team = choose_device(device), plan_team(device, processes, restartable)
    devices = [chosen.index] if chosen.type == "cuda" and ":" in device else team.per_node
    # Left to itself, Lightning would wait for SLURM to start the other processes.
    plugins = None if team.started_by else LightningEnvironment()
    try:
        fabric = Fabric(accelerator=chosen.type, devices=devices, num_nodes=team.nodes, plugins=plugins)
        fabric.launch()
    except (ValueError, TypeError, RuntimeError) as error:
        raise TrainingError(f"Cannot train on {devices} of {chosen.type}: {error}") from error
    return fabric

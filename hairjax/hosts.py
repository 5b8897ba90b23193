"""The processes that share one run, and the launchers that start them."""

import ipaddress
import os
import shutil
import socket
import subprocess
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

from hairjax.config import Run
from hairjax.errors import HairjaxError

_LONGEST_WAIT_MS = 7 * 24 * 3600 * 1000


class Launch(NamedTuple):
    """This process's place among all that a launcher started, and among those of its node."""

    rank: int
    size: int
    local_rank: int
    local_size: int


def join(run: Run) -> None:
    """Connect the processes that share a run. It must come before any other use of JAX."""
    if run.hosts == 1 or jax.distributed.is_initialized():
        return
    launch, index = _launch(), run.host_index
    if launch and index is None:
        if launch.size != run.hosts:
            raise HairjaxError(
                f"run.hosts is {run.hosts}, and {launch.size} were launched: make them agree"
            )
        index = launch.rank
    if index is not None and index >= run.hosts:
        raise HairjaxError(f"run.host_index is {index}: it must be from 0 to {run.hosts - 1}")
    if run.coordinator and not run.coordinator.rpartition(":")[2].isdecimal():
        raise HairjaxError(f"run.coordinator is {run.coordinator!r}: write it as ADDRESS:PORT")
    try:
        jax.distributed.initialize(
            run.coordinator,
            run.hosts,
            index,
            local_device_ids=_own_gpus(launch) if launch else None,
            coordinator_bind_address=_bind_address(run.coordinator),
        )
    except ValueError as error:
        raise HairjaxError(
            f"cannot join {run.hosts} hosts ({error}): set run.coordinator and run.host_index"
        ) from None
    counts = [len(jax.local_devices(host)) for host in range(run.hosts)]
    if len(set(counts)) > 1:
        raise HairjaxError(f"the hosts have {counts} devices: give each the same number")


def is_main() -> bool:
    """Whether this process is the one that writes the run's files."""
    return jax.process_index() == 0


def gather(values: np.ndarray) -> np.ndarray:
    """Every host's `values`, which have one shape, joined in order. It waits for them all."""
    if jax.process_count() == 1:
        return values
    return multihost_utils.process_allgather(values, tiled=True)


def largest(number: int) -> int:
    return int(gather(np.array([number], np.int32)).max())


def meet(place: str) -> None:
    """Wait for every host, for however long one is busy. JAX and orbax give up in minutes."""
    if jax.process_count() > 1:
        from orbax.checkpoint import multihost

        multihost.get_barrier_sync_fn()(key=f"hairjax {place}", timeout_ms=_LONGEST_WAIT_MS)


def visible_gpus() -> list[str]:
    """The NVIDIA cards that this process may use. Asking JAX would take memory on all of them."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name.strip() for name in listed.split(",") if name.strip()]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.split() if answer.returncode == 0 else []


def _launch() -> Launch | None:
    """Open MPI comes first, since `mpirun` may itself run in a step of Slurm's."""
    environment = os.environ
    if "OMPI_COMM_WORLD_SIZE" in environment:
        names = "RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"
        return Launch(*(int(environment[f"OMPI_COMM_WORLD_{name}"]) for name in names))
    if "SLURM_STEP_NODELIST" in environment:
        names = "PROCID", "NTASKS", "LOCALID", "STEP_NUM_NODES"
        rank, size, local_rank, nodes = (int(environment.get(f"SLURM_{n}", 1)) for n in names)
        return Launch(rank, size, local_rank, -(-size // nodes))
    return None


def _own_gpus(launch: Launch) -> list[int] | None:
    """An equal share of the node's GPUs. Left to itself under a launcher, JAX takes only one."""
    if "JAX_LOCAL_DEVICE_IDS" in os.environ:
        return None
    count = len(visible_gpus())
    if not count:  # They may be another maker's, and an empty list hides none.
        return [] if launch.local_size == 1 else None
    on_node = int(os.environ.get("SLURM_GPUS_ON_NODE", count))
    if "SLURM_GPUS_PER_TASK" in os.environ or count < max(on_node, launch.local_size):
        return list(range(count))  # The launcher has shared them out already.
    share = count // launch.local_size
    return list(range(launch.local_rank * share, (launch.local_rank + 1) * share))


def _bind_address(coordinator: str | None) -> str | None:
    """Where the first host listens; None is everywhere. It is as narrow as the others allow."""
    if coordinator is None or "JAX_COORDINATOR_BIND_ADDRESS" in os.environ:
        return None
    name = coordinator.rpartition(":")[0].strip("[]")
    try:
        addresses = {str(info[4][0]) for info in socket.getaddrinfo(name, None)}
    except OSError:
        raise HairjaxError(f"run.coordinator: {name!r} is no known host: check it") from None
    # Debian maps a machine's own name to 127.0.1.1, where no other machine can reach it.
    is_local = any(ipaddress.ip_address(address).is_loopback for address in addresses)
    return None if is_local and name not in {"localhost", *addresses} else coordinator

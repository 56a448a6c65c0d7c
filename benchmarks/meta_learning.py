"""Meta-learning against plain PyTorch and a lower bound: python benchmarks/meta_learning.py [ROW...]

All rows are 3-way 5-shot with 15 queries per class and five inner steps, in CPU time. Each implementation
runs in its own process, to measure its peak memory. The lower bound is the time of the plain implementation's
matrix products at this machine's peak rate. The `conv4` row needs `pip install higher`.
"""

import resource
import subprocess
import sys
import time
import timeit
from collections.abc import Callable

import numpy as np
import torch
from plain_maml import PlainGraphNet
from torch import nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

import radarshot as rs
from radarshot.methods import METHODS
from radarshot.methods.mfcnet.losses import compute_batch_loss
from radarshot.methods.mfcnet.network import Inputs, MFCNet

Work = Callable[[], object]


def measure_cpu_seconds(work: Work, repeats: int) -> float:
    """Return the median CPU time of `work`, after one warm-up call."""
    return float(np.median(timeit.repeat(work, timer=time.process_time, repeat=1 + repeats, number=1)[1:]))


def build_paper_model(method: str, cells: int) -> nn.Module:
    model_type = METHODS[method]
    return model_type.seeded(model_type.Settings(**model_type.presets["paper"] | {"cells": cells}))


def prepare_episode(implementation: str, cells: int) -> Work:
    model = build_paper_model("hrrpgraphnet++", cells)
    support, queries = torch.rand(3, 20, cells).split([5, 15], 1)
    if implementation == "plain":
        return lambda: PlainGraphNet(model).run_task(support, queries, training=False)
    x, y, query_values = support.flatten(0, 1).numpy(), np.arange(3).repeat(5), queries.flatten(0, 1).numpy()
    return lambda: rs.Recognizer(model).fit(x, y).predict(query_values)


def prepare_task(implementation: str, cells: int, device: str | None = None) -> Work:
    model = build_paper_model("hrrpgraphnet++", cells).to(device).train()
    support, queries = torch.rand(1, 3, 20, 1, cells, device=device).split([5, 15], 2)
    if implementation == "plain":
        return lambda: (
            PlainGraphNet(model).run_task(support[0, :, :, 0], queries[0, :, :, 0], training=True).backward()
        )
    return lambda: model.compute_meta_loss(support, queries, second_order=True).backward()


def prepare_conv4(implementation: str, cells: int) -> Work:
    """An update of four tasks."""
    support, queries = torch.rand(4, 3, 20, cells).split([5, 15], 2)
    if implementation == "radarshot":
        model = build_paper_model("maml", cells).train()
        groups = [part[..., None, :].split(model.count_parallel_tasks()) for part in (support, queries)]
        return lambda: [
            model.compute_meta_loss(*group, second_order=True).backward()
            for group in zip(*groups, strict=True)
        ]
    import higher

    blocks = [
        (
            nn.Conv1d(inputs, 64, 3, padding=1, bias=False),
            nn.BatchNorm1d(64, track_running_stats=False),
            nn.MaxPool1d(2),
            nn.ReLU(),
        )
        for inputs in (1, 64, 64, 64)
    ]
    network = nn.Sequential(*sum(blocks, ()), nn.Flatten(), nn.Linear(4 * cells, 3))
    inner = torch.optim.SGD(network.parameters(), 0.08)

    def compute_loss(network: nn.Module, x: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(
            network(x.flatten(0, 1)[:, None]), torch.arange(3).repeat_interleave(x.shape[1])
        )

    def update() -> None:
        for support_values, query_values in zip(support, queries, strict=True):
            with higher.innerloop_ctx(network, inner, copy_initial_weights=False) as (adapted, optimizer):
                for _ in range(5):
                    optimizer.step(compute_loss(adapted, support_values))
                compute_loss(adapted, query_values).backward()

    return update


def time_mfcnet_loss() -> None:
    network, targets = MFCNet(9), torch.arange(5).repeat_interleave(6)
    inputs = Inputs(torch.rand(30, 256, 256), *torch.rand(2, 30, 20))
    network_seconds = measure_cpu_seconds(
        lambda: compute_batch_loss("cross-entropy", network(inputs), targets).backward(), 1
    )
    outputs = network(inputs)
    detached = type(outputs)(*(part.detach().requires_grad_(part.is_floating_point()) for part in outputs))
    loss = measure_cpu_seconds(lambda: compute_batch_loss("cme", detached, targets).backward(), 5)
    print(f"{'mfcnet':14}network {network_seconds:.2f} s; the CME loss adds {loss / network_seconds:.1%}")


ROWS = {
    "episode-1000": (prepare_episode, 1000),
    "task-1000": (prepare_task, 1000),
    "task-128": (prepare_task, 128),
    "conv4": (prepare_conv4, 128),
}


def time_implementation(row: str, implementation: str) -> None:
    prepare, cells = ROWS[row]
    if implementation == "bound":
        with (
            torch.device("cpu" if prepare is prepare_conv4 else "meta"),
            FlopCounterMode(display=False) as counter,
        ):
            prepare("plain", cells)()
        a = torch.rand(2000, 2000)
        print(counter.get_total_flops() / 16e9 * measure_cpu_seconds(lambda: a @ a, 3), 0)
        return
    seconds = measure_cpu_seconds(
        prepare(implementation, cells), 9 if cells < 1000 else 3 if prepare is prepare_episode else 1
    )
    print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)


def compare(row: str) -> None:
    (plain, plain_memory), (seconds, memory), (bound, _) = (
        map(
            float,
            subprocess.check_output(
                [sys.executable, __file__, "--implementation", row, implementation]
            ).split(),
        )
        for implementation in ("plain", "radarshot", "bound")
    )
    print(
        f"{row:14}plain {plain:.2f} s, {plain_memory:.1f} GB; radarshot {seconds:.2f} s, {memory:.1f} GB: "
        f"{plain / seconds:.1f} times as fast; lower bound {bound:.2f} s",
        flush=True,
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--implementation"]:
        time_implementation(*sys.argv[2:])
    else:
        for name in sys.argv[1:] or [*ROWS, "mfcnet"]:
            time_mfcnet_loss() if name == "mfcnet" else compare(name)

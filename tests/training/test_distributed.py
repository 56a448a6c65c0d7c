import subprocess
import sys

import torch

import radarshot as rs


def test_two_ranks_match_single_process_training(base, tmp_path):
    rs.save(base, tmp_path / "base.h5")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    command = "-m radarshot train base.h5 --method maml++ --steps 3 -o model"
    command += " --cells 16 --set tasks=3 --set rate_scale=1"
    subprocess.run([*torchrun, *command.split()], cwd=tmp_path, check=True, timeout=200)
    start, single_process = (
        rs.train(base, "maml++", steps=steps, cells=16, tasks=3, rate_scale=1) for steps in (0, 3)
    )
    models = (start, single_process, rs.Model.load(tmp_path / "model"))
    start, single_process, split = (
        torch.nn.utils.parameters_to_vector(model.parameters()) for model in models
    )
    assert (split - single_process).abs().sum() < 0.01 * (single_process - start).abs().sum()

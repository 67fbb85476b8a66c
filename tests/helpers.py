"""The scripts by kind, and ways to run one."""

import csv
import importlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from script_table import ROOT, TABLE

SCRIPTS = [importlib.import_module(name) for name in TABLE]
OFF_POLICY = [script for script in SCRIPTS if TABLE[script.ALGORITHM].replay]
FLAT = [script for script in SCRIPTS if not TABLE[script.ALGORITHM].pixels]
POLICY_GRADIENT = [script for script in FLAT if script not in OFF_POLICY]
CONTINUOUS = [script for script in FLAT if TABLE[script.ALGORITHM].continuous]
GAUSSIAN = [script for script in POLICY_GRADIENT if script in CONTINUOUS]
VECTOR = [script for script in FLAT if TABLE[script.ALGORITHM].vector]
WORKERS = [script for script in SCRIPTS if TABLE[script.ALGORITHM].workers]
BOOTSTRAPPING = [script for script in FLAT if TABLE[script.ALGORITHM].bootstraps]
LAYER_NORM = [script for script in SCRIPTS if TABLE[script.ALGORITHM].layer_norm]
# The flags that make each script's updates small and repeatable.
SMALL = {
    "one_step_ac": {},
    "a2c_gae": dict(num_envs=2, num_steps=5),
    "a3c": dict(num_workers=1, num_steps=5),
    "ddpg": dict(warmup_steps=20, batch_size=8),
    "reinforce": dict(min_steps=1, num_steps=5),
    "ppo": dict(num_envs=2, num_steps=5),
    "td3": dict(warmup_steps=20, batch_size=8),
    "sac": dict(warmup_steps=20, batch_size=8),
    "impala": dict(num_actors=1, num_envs=2, num_steps=5),
    "acer": dict(num_envs=2, num_steps=5, replay_ratio=1),
    "ppo_atari": dict(
        env="tiny_envs:OneStatePixels-v0", num_envs=2, num_steps=5, frame_size=12, num_threads=1
    ),
}
EVALUATION = re.compile(r"evaluation: (\S+) \+/- \S+ over \d+ episodes \(greedy actions\)")

forked = pytest.mark.skipif(sys.platform != "linux", reason="only a fork sees the patch")
posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def each(scripts, usual=None):
    """The quick subset leaves out the variants and A3C. Those not `usual` wait for -m thorough."""

    def case(script):
        entry, rare = TABLE[script.ALGORITHM], usual is not None and script not in usual
        marks = [pytest.mark.slow] * (entry.workers or entry.file.startswith("variants"))
        return pytest.param(
            script, id=script.ALGORITHM, marks=marks + [pytest.mark.thorough] * rare
        )

    return pytest.mark.parametrize("script", list(map(case, scripts)))


def thorough(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


def tiny(script, name):
    """The id of a tiny environment, with the kind of actions and states that the script takes."""
    kind = "Box" if script in OFF_POLICY else "" if script in FLAT else "Pixels"
    return f"tiny_envs:{name}{kind}-v0"


def command_line(**flags):
    """Keywords as flags. A script refuses any that it lacks."""
    words = []
    for name, value in flags.items():
        words += [f"--{name.replace('_', '-')}"] + ([] if value is True else [str(value)])
    return words


def brief(script, **flags):
    """Flags for a run of a few updates."""
    return command_line(
        **dict(total_timesteps=60, eval_episodes=1) | SMALL[script.ALGORITHM] | flags
    )


def random_agent(script, args):
    """An agent with no weight at zero, so that every term of a gradient shows."""
    with script.make_env(args, 0) as env:
        agent = script.Agent(env, args)
    for weight in agent.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    return agent


def score(output):
    return float(EVALUATION.fullmatch(output.splitlines()[-1])[1])


def table(path):
    with open(path) as file:
        return list(csv.DictReader(file))


def saved(folder):
    return torch.load(Path(folder) / "model.pt", weights_only=True)


def restore_ctrl_c():
    """A shell script's background jobs ignore SIGINT, and their children would inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def launch(*words, **environment):
    """Start Python in a process group of its own, with the tiny environments importable."""
    return subprocess.Popen(
        [sys.executable, *map(str, words)],
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=restore_ctrl_c if os.name == "posix" else None,
    )


def finish(process, status=0):
    """Wait for a process and for all that share its output, check its status, return its text."""
    try:
        output, errors = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == status, errors
    return output, errors


def assert_all_end(processes):
    psutil = pytest.importorskip("psutil")

    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(200):
        time.sleep(0.05 * any(map(alive, processes)))
    assert not any(map(alive, processes))


def wait_for_rows(process, path, count=1):
    while not (Path(path).exists() and len(table(path)) >= count):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)


def assert_stops_cleanly(process, family, victim, complaint):
    """Kill a worker or the parent, or interrupt the group. A lost worker draws the complaint."""
    if victim == "worker":
        max(family, key=lambda child: child.pid).kill()
        assert complaint in finish(process, 1)[1]
    elif victim == "parent":
        process.kill()
        finish(process, -9)
    else:
        assert victim == "group"
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in finish(process, 130)[1]
    assert_all_end(family)

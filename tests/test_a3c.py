"""What A3C shares between processes, and how those processes start and end."""

import json
import multiprocessing
import os
import random
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import a3c
import tiny_envs
from helpers import (
    ROOT,
    assert_stops_cleanly,
    brief,
    finish,
    forked,
    launch,
    posix_only,
    saved,
    score,
    table,
    thorough,
    wait_for_rows,
)

START_METHODS = multiprocessing.get_all_start_methods()
QUICKEST = "fork" if "fork" in START_METHODS else "spawn"


def start(method, **flags):
    Path("start.py").write_text(
        "import multiprocessing, a3c\n"
        "if __name__ == '__main__':\n"
        f"    multiprocessing.set_start_method({method!r})\n"
        "    a3c.main()\n"
    )
    flags = dict(env="tiny_envs:OneState-v0", num_workers=2, run_dir="run") | flags
    paths = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    return launch("start.py", *brief(a3c, **flags), PYTHONPATH=paths)


def test_workers_share_one_optimiser_and_the_parent_sees_it(monkeypatch):
    optimizers, run_workers = [], a3c.run_workers

    def take_turns(agent, optimizer, counts, *rest):
        optimizers.append(optimizer)
        for _ in range(2):
            run_workers(agent, optimizer, counts.zero_(), *rest)

    monkeypatch.setattr(a3c, "run_workers", take_turns)
    agent = a3c.main(brief(a3c, env="tiny_envs:Drift-v0", total_timesteps=3, num_steps=1))
    assert {state["step"].item() for state in optimizers[0].state.values()} == {6}
    assert optimizers[0].state[agent.actor_head.bias]["square_avg"].any()
    assert agent.normalizer.count_mean_std[0, 0] == 8  # two resets and six steps
    assert agent.actor_head.bias.any()


@forked
def test_workers_and_seeds_differ_in_all_their_generators(monkeypatch):
    def note(rank, shared, optimizer, counts, env, args, report):
        counts[rank] = args.total_timesteps
        draws = env.np_random.random(), torch.rand(()).item(), np.random.rand(), random.random()
        Path(f"{os.getpid()}.json").write_text(json.dumps([torch.get_num_threads(), *draws]))

    monkeypatch.setattr(a3c, "work", note)
    for seed in (0, 1):
        a3c.main(brief(a3c, num_workers=2, seed=seed))
    threads, *draws = zip(*(json.loads(p.read_text()) for p in Path().glob("*.json")), strict=True)
    assert threads == (1,) * 4 and [len(set(column)) for column in draws] == [4] * 4


def test_the_default_is_the_usable_cores_up_to_four(monkeypatch):
    for cores, workers in ((1, 1), (3, 3), (64, 4)):
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, n=cores: range(n), raising=False)
        assert a3c.parse_args([]).num_workers == workers


@pytest.mark.parametrize(
    ("fault", "cause"), [("Raise", "simulator broke"), ("Exit", "worker died")]
)
def test_a_worker_that_fails_or_quits_fails_the_run(fault, cause):
    flags = brief(a3c, env=f"tiny_envs:{fault}-v0", num_workers=2, total_timesteps=1000)
    with pytest.raises((SystemExit, a3c.mp.ProcessRaisedException), match=cause):
        a3c.main(flags)
    assert multiprocessing.active_children() == []


@pytest.mark.slow
def test_a_workers_error_keeps_its_traceback():
    _, errors = finish(start(QUICKEST, env="tiny_envs:Raise-v0", total_timesteps=1000), 1)
    assert "Traceback" in errors and "the simulator broke" in errors


@pytest.mark.slow
@pytest.mark.parametrize("method", [START_METHODS[0], *map(thorough, START_METHODS[1:])])
def test_trains_under_every_start_method(method):
    output, _ = finish(
        start(method, env="tiny_envs:Opposite-v0", total_timesteps=400, eval_episodes=20)
    )
    assert score(output) == 1
    assert 400 <= len(table("run/episodes.csv")) <= 402
    assert saved("run")["normalizer.count_mean_std"][0, 0] > 300


@pytest.mark.slow
def test_where_torch_sees_a_gpu_workers_are_spawned_and_get_what_was_registered_here():
    methods, start_processes = [], a3c.mp.start_processes

    def note(*arguments, **options):
        methods.append(options["start_method"])
        monkeypatch.undo()  # the rest of torch must not look for the GPU
        return start_processes(*arguments, **options)

    class Local(tiny_envs.Opposite):
        pass

    gym.register("Local-v0", Local, kwargs=gym.spec("Opposite-v0").kwargs)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(a3c.mp, "start_processes", note)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        agent = a3c.main(brief(a3c, env="Local-v0", total_timesteps=400))
    assert methods == ["spawn"]
    assert [agent.act(np.array([state])) for state in (999, 1001)] == [0, 1]


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("method", [m if m == QUICKEST else thorough(m) for m in START_METHODS])
@pytest.mark.parametrize("victim", ["worker", "parent", "group"])
def test_nothing_outlives_a_stopped_run(method, victim):
    psutil = pytest.importorskip("psutil")
    process = start(method, total_timesteps=1e9, log_every=500)
    wait_for_rows(process, "run/progress.csv")
    family = psutil.Process(process.pid).children(recursive=True)
    assert_stops_cleanly(process, family, victim, "terminated with signal SIGKILL")

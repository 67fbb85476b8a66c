"""What IMPALA's processes send each other, and how they start and end, alone or under torchrun."""

import json
import multiprocessing
import os
import random
import signal
import socket
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import impala
from helpers import (
    ROOT,
    assert_all_end,
    assert_stops_cleanly,
    brief,
    finish,
    forked,
    launch,
    posix_only,
    score,
    table,
    thorough,
    wait_for_rows,
)

ENDLESS = dict(env="tiny_envs:OneState-v0", num_actors=2, total_timesteps=1e9, log_every=500)


def test_arrays_of_every_dtype_cross_the_wire_whole_in_one_tensor(monkeypatch):
    args = impala.parse_args(brief(impala, env="Pendulum-v1"))
    agent, wire = impala.Agent(impala.make_env(args, 0), args), []
    sent = vars(
        next(impala.rollouts(agent, impala.make_envs(impala.make_env(args, 0), args), args))
    )
    got = vars(impala.empty_rollout(agent, args))
    impala.transfer(lambda tensor, _: wire.append(tensor), sent.values(), 0)
    monkeypatch.setattr(impala.dist, "recv", lambda tensor, _: tensor.copy_(wire.pop()))
    impala.transfer(impala.dist.recv, got.values(), 1)
    np.testing.assert_equal(got, sent)
    assert not wire and sent["observations"].all() and sent["actions"].all()


@forked
def test_a_slow_learner_holds_one_rollout_of_each_actor_and_logs_their_lag(monkeypatch):
    rollouts, log, made, lags = impala.rollouts, impala.Run.log, Path("made"), []

    def counted(*arguments):
        for rollout in rollouts(*arguments):
            with open(made, "a") as file:
                file.write("x")
            yield rollout

    def slowly(run, step, **quantities):
        if quantities:
            time.sleep(0.03)
            lags.append(quantities["lag"])
            assert made.stat().st_size <= len(lags) + 3
        log(run, step, **quantities)

    monkeypatch.setattr(impala, "rollouts", counted)
    monkeypatch.setattr(impala.Run, "log", slowly)
    impala.main(brief(impala, env="tiny_envs:OneState-v0", num_actors=3, total_timesteps=120))
    assert lags[0] == 0 and np.median(lags[3:]) == 3


@forked
def test_an_actor_that_stalls_holds_up_no_other_and_its_silence_ends_the_run(monkeypatch):
    rollouts = impala.rollouts

    def stalling(*arguments):
        time.sleep(60 * (impala.dist.get_rank() == 1))
        yield from rollouts(*arguments)

    monkeypatch.setattr(impala, "rollouts", stalling)
    with pytest.raises(SystemExit, match="has died, or is silent"):
        impala.main(brief(impala, **ENDLESS, timeout=1, run_dir="run"))
    assert len(table("run/episodes.csv")) > 10 and multiprocessing.active_children() == []


@forked
def test_actors_and_seeds_differ_in_all_their_generators(monkeypatch):
    rollouts = impala.rollouts

    def note(agent, envs, args):
        draws = [torch.rand(()).item(), np.random.rand(), random.random()]
        draws += [env.np_random.random() for env in envs.unwrapped.envs]
        Path(f"{os.getpid()}.json").write_text(json.dumps(draws))
        return rollouts(agent, envs, args)

    monkeypatch.setattr(impala, "rollouts", note)
    for seed in (0, 1):
        impala.main(brief(impala, env="tiny_envs:OneState-v0", num_actors=2, seed=seed))
    assert len({x for path in Path().glob("*.json") for x in json.loads(path.read_text())}) == 20


@pytest.mark.parametrize(("fault", "cause"), [("Raise", "simulator broke"), ("Exit", "has died")])
def test_an_actor_that_fails_or_quits_fails_the_run(fault, cause):
    with pytest.raises((SystemExit, impala.mp.ProcessRaisedException), match=cause) as stop:
        impala.main(brief(impala, **ENDLESS | dict(env=f"tiny_envs:{fault}-v0", timeout=20)))
    assert "Timed out" not in str(stop.value)
    assert multiprocessing.active_children() == [] and not impala.dist.is_initialized()


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("victim", ["worker", thorough("parent"), thorough("group")])
def test_a_run_listens_on_loopback_meets_no_other_and_leaves_no_process(victim, capsys):
    psutil = pytest.importorskip("psutil")
    process = launch(impala.__file__, *brief(impala, **ENDLESS, run_dir="run"))
    try:
        wait_for_rows(process, "run/progress.csv")
        family = (learner := psutil.Process(process.pid)).children(recursive=True)
        sockets = [s for member in (learner, *family) for s in member.net_connections()]
        assert sockets and {s.laddr.ip for s in sockets} <= {"127.0.0.1", "::1"}
        impala.main(brief(impala, env="tiny_envs:OneState-v0"))
        assert score(capsys.readouterr().out) == 5
    except BaseException:
        process.kill()
        raise
    assert_stops_cleanly(process, family, victim, "error: actor 2 has died")
    assert Path("run/model.pt").exists()


def two_nodes(first, second):
    """The learner's node, and one with an actor. Each is given a run folder of its own."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = f"-m torch.distributed.run --nnodes 2 --master-addr 127.0.0.1 --master-port {port}"
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    script = ROOT / "variants" / "impala.py"
    return [
        launch(*torchrun.split(), "--node-rank", i, script, *brief(impala, **flags), **loopback)
        for i, flags in enumerate([first | {"run_dir": "run"}, second | {"run_dir": "other"}])
    ]


@pytest.mark.slow
@posix_only
def test_two_torchrun_nodes_learn_and_only_the_learner_writes():
    flags = dict(env="tiny_envs:Opposite-v0", total_timesteps=400, eval_episodes=20)
    learner, actor = two_nodes(flags, flags)
    assert score(finish(learner)[0]) == 1 and finish(actor)[0] == ""
    assert os.listdir() == ["run"] and 400 <= len(table("run/episodes.csv")) <= 410


@pytest.mark.slow
@pytest.mark.thorough
@posix_only
def test_nodes_with_other_flags_are_refused():
    learner, actor = two_nodes({}, dict(num_steps=4))
    assert "actor 1 has another" in finish(learner, 1)[1]
    assert "the learner has died" in finish(actor, 1)[1]


@pytest.mark.slow
@pytest.mark.thorough
@posix_only
@pytest.mark.parametrize(("victim", "name"), [(0, "SIGKILL"), (1, "SIGKILL"), (0, "SIGINT")])
def test_when_one_node_ends_the_other_does_and_says_why(victim, name):
    psutil = pytest.importorskip("psutil")
    nodes = two_nodes(ENDLESS, ENDLESS)
    wait_for_rows(nodes[0], "run/progress.csv")
    workers = [psutil.Process(node.pid).children()[0] for node in nodes]
    workers[victim].send_signal(getattr(signal, name))
    assert f"{['the learner', 'actor 1'][victim]} has died" in finish(nodes[1 - victim], 1)[1]
    finish(nodes[victim], 1)
    assert_all_end(workers)

"""The benchmarks' arithmetic, and a smoke test of each kind of run."""

import ast
import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from pytest import approx

import a2c_gae
import atari
import experiments
import gradient_noise
import report
import runner
import scores
import speed
from helpers import thorough
from runner import Row

SCRIPT = '''"""A script."""
import argparse
ALGORITHM = "a2c_gae"
def parse_args(argv):
    """Its flags."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--rate", type=float, default=0.5)  # a comment
    return parser.parse_args(argv)
def train(x, width=3, *, name=None):
    return f"{x!r:>{width}} δ {'a' + name}" "b", {**x, 1: x[1:]}, [y for y, _ in x], lambda: ...
'''


def run_all(*rows, flags=(), draw=False):
    pytest.importorskip("tqdm")
    args = runner.parse_args("", ["--results", "r.jsonl", "--work-dir", "w", "--jobs", "1", *flags])
    return runner.run_all([[row] for row in rows], args, draw)


def forget():
    runner.code.cache_clear()
    runner.resolve.cache_clear()


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Puts a small a2c_gae.py in the real one's place, and returns a function that edits it."""

    def edit(old="", new=""):
        assert old in SCRIPT
        Path("a2c_gae.py").write_text(SCRIPT.replace(old, new), encoding="utf-8")
        forget()

    monkeypatch.setattr(runner, "ROOT", tmp_path)
    edit()
    yield edit
    forget()


@pytest.fixture
def measure():
    def measure(command, folder):
        measure.calls.append(command)
        return {"call": len(measure.calls)}

    measure.calls = []
    return measure


@pytest.mark.parametrize(
    "old, new, same",
    [
        ("# a comment", "# another\n\n", True),
        ("A script.", "Other words.", True),
        ('"""Its flags."""', "", True),
        ("default=0.5", "default = (0.50)", True),
        ("default=0.5", "default=0.6", False),
        ("x[1:]", "x[:1]", False),
        ("**x, 1: x[1:]", "1: x, **x[1:]", False),
        ("δ", "λ", False),
        ("!r", "", False),
    ],
)
def test_a_key_follows_the_code_and_not_its_comments(edit, old, new, same):
    row = Row(scores.score, "a2c_gae.py")
    before = row.key(1)
    edit(old, new)
    assert (row.key(1) == before) == same


def test_a_key_ignores_types_and_the_words_of_an_error_message():
    assert (
        len({runner.outline(ast.parse(f"def f(x{t}): y{t or ': B'} = 1")) for t in ("", ": A")})
        == 1
    )
    first, second, other = (
        runner.outline(ast.parse(line)) for line in ("sys.exit('a')", "sys.exit(f'{b}')", "f('a')")
    )
    assert first == second != other


def test_a_key_is_the_same_on_every_python(edit):
    assert Row(scores.score, "a2c_gae.py").key(1) == "447b7cb13280da41"


def test_a_key_follows_the_flags_the_seed_and_the_wrapper(edit):
    Path("wrap.py").write_text("x = 1")
    commands = ["a2c_gae.py", "a2c_gae.py --rate 1", "wrap.py a a2c_gae.py", "wrap.py b a2c_gae.py"]
    rows = [Row(scores.score, command) for command in commands]
    keys = {row.key(seed) for row in rows for seed in (1, 2)}
    assert len(keys) == 8
    Path("wrap.py").write_text("x = 2")
    forget()
    assert [row.key(1) in keys for row in rows] == [True, True, False, False]


def test_commands_that_mean_the_same_share_their_runs(edit, measure):
    rows = [Row(measure, f"a2c_gae.py{flag}", 2) for flag in ("", " --rate 0.5", " --rate 5e-1")]
    run_all(*rows[:2])
    results = run_all(*rows)
    assert measure.calls == ["a2c_gae.py --seed 201", "a2c_gae.py --seed 202"]
    assert [[run["call"] for run in row.runs(results)] for row in rows] == [[1, 2]] * 3


def test_stale_runs_are_marked_then_replaced(edit, measure):
    rows = rerun, left = Row(measure, "a2c_gae.py", 3), Row(measure, "a2c_gae.py --rate 1", 3)
    results = run_all(*rows)
    assert report.marked(results, rows) == results
    edit("width=3", "width=4")
    runner.write_results(Path("r.jsonl"), report.marked(results, rows))
    results = run_all(rerun, flags=["--seeds", "2"])
    assert [run["call"] for run in results] == [4, 5, 6, 7, 8]
    assert runner.seeds_of(rerun.runs(results)) == "201 to 202"
    assert runner.seeds_of(left.runs(results)) == "201 to 203, *earlier code*"
    assert report.marked(results, [rerun]) == rerun.runs(results)


def test_an_edit_changes_no_page_until_the_report_is_run(request):
    before = report.pages()
    request.getfixturevalue("edit")("width=3", "width=4")
    assert report.pages() == before


def test_a_run_is_redone_if_its_curve_is_wanted_and_gone(edit, measure):
    row = Row(measure, "a2c_gae.py", 2)
    run_all(row)
    (folder := Path("w", row.key(201))).mkdir(parents=True)
    (folder / runner.LAST_FILE).touch()
    assert [run["call"] for run in run_all(row, draw=True)] == [1, 3]


def test_finished_runs_are_kept_through_an_interruption(edit):
    calls = []

    def measure(command, folder):
        calls.append(command.split()[2])
        if calls == ["1", "2"]:
            raise KeyboardInterrupt
        return {"value": calls[-1]}

    rows = Row(measure, "a2c_gae.py --rate 1", 1), Row(measure, "a2c_gae.py --rate 2", 1, True)
    with pytest.raises(SystemExit, match="130"):
        run_all(*rows)
    assert [result["value"] for result in run_all(*rows)] == ["1", "2"]
    assert calls == ["1", "2", "2"]


def stored(row, figures):
    label = {"run": str(row), "stale": False}
    return [label | {"seed": seed} | each for seed, each in enumerate(figures, 201)]


def test_solved_needs_a_whole_window():
    Path("episodes.csv").write_text("step,seconds,return\n5,0.5,9\n8,0.8,0\n9,0.9,6\n12,1.2,4\n")
    assert speed.solved_at(Path(), 2, 5) == {"episode": 4, "step": 12, "seconds": 1.2}
    assert speed.solved_at(Path(), 2, 6) is None


def test_an_unsolved_seed_is_infinitely_slow_and_an_unpaired_one_is_left_out():
    race, results = speed.to_solved("a2c_gae.py", ["zoo"]), []
    for row, times in zip(race.rows(), [(1, None, 2, 9), (18, 10, 30)], strict=True):
        results += stored(row, [{"startup": 2, "solved": t and {"seconds": t}} for t in times])
    row = "| 4.0 (3.0 to never) | 20.0 (12.0 to 32.0) | **5.00** | 9.00 | 201 to 203 |"
    assert speed.tables([race], results)["solve"].endswith(row)


def test_a_slow_peer_runs_on_one_seed_beside_all_of_ours(edit, measure):
    ours, peer = Row(measure, "a2c_gae.py", 3), Row(measure, "a2c_gae.py --rate 1", 1)
    race = speed.Race("race", ours, {"peer": peer})
    pytest.importorskip("tqdm")
    runner.run_all([race.rows()], runner.parse_args("", ["--results", "r.jsonl"]))
    assert [call.split()[-1] for call in measure.calls] == ["201", "201", "202", "203"]
    results = stored(ours, [{"rate": rate} for rate in (10, 40, 60)]) + stored(peer, [{"rate": 8}])
    assert "| 40 (10 to 60) | 8 | **5.00** |" in speed.tables([race], results)["rate"]


@pytest.mark.parametrize(
    "script, last, cells",
    [
        ("a2c_gae", 480, "**490** (480 to 500) | 500 (Zoo, 500k steps) | 1 of 2"),
        ("a3c", 480, "**490** (480 to 500) | 475 (threshold) | 2 of 2"),
        ("a3c", None, "**diverged** (diverged to 500) | 475 (threshold) | 1 of 2"),
    ],
)
def test_a_score_stands_beside_the_published_one(script, last, cells):
    task = scores.Task(script, "CartPole-v1")
    results = stored(task.row, [{"score": score, "seconds": 3} for score in (500, last)])
    assert scores.table([task], results).endswith(f"| {cells} | 3 | 201 to 202 |")


def test_one_word_selects_each_scripts_default_task():
    tasks = runner.select(scores.TASKS, ["default"])
    assert [task.script for task in tasks] == [
        name for name, entry in runner.TABLE.items() if not entry.pixels
    ]
    for task in tasks:
        assert task.env == runner.resolve(runner.TABLE[task.script].file)["env"]


def test_the_atari_tables_show_each_run_as_it_is():
    run = {"score": 18.25, "rate": 1000, "megabytes": 900, "curve": [[1, 2, -20], [5000, 9, 16.5]]}
    results = stored(atari.PONG, [run | {"solved": [4000, 90]}, run | {"solved": None}])
    first, second = atari.tables(results)["pong"].splitlines()[2:]
    assert first.endswith("| 4,000 steps, 1.5 minutes | 5,000 | 16.5 | 18.2 | 900 | 201 |")
    assert "| never |" in second


def test_the_plain_return_has_no_baseline():
    args = a2c_gae.parse_args(["--num-envs", "16", "--gamma", "0.9"])
    agent = a2c_gae.Agent(env := gym.make("CartPole-v1"), args)

    def gradients():
        envs = a2c_gae.make_envs(env, args)
        torch.manual_seed(0)
        return gradient_noise.gradients(agent, envs, args.gamma)

    before = gradients()
    agent.reward_scale.observe(np.ones(10), np.arange(10) == 9)
    torch.nn.init.ones_(agent.critic_head.bias)
    after = gradients()
    spread = agent.reward_scale.level_and_spread[1].item()
    torch.testing.assert_close(after["return"] * spread, before["return"], atol=1e-3, rtol=1e-3)
    assert not torch.allclose(after["λ = 1"] * spread, before["λ = 1"], atol=0.1)


def test_noise_and_bias_are_relative_to_the_true_gradient():
    samples, truth = torch.tensor([[2.0, 1.0], [2.0, 3.0]]), torch.tensor([2.0, 0.0])
    expected = {"noise": math.sqrt(2) / 2, "bias": 1, "cosine": math.sqrt(0.5)}
    assert gradient_noise.noise_and_bias(samples, truth) == approx(expected, abs=1e-3)


def test_every_listed_command_has_valid_flags():
    figures = [row for each in experiments.CURVES for row in each.rows().values()]
    for row in report.ROWS + figures:
        assert row.key(runner.FIRST_SEED)


@pytest.mark.slow
def test_a_score_comes_from_the_real_script():
    task = scores.Task("a2c_gae", "CartPole-v1", "--total-timesteps 3000", 1)
    (result,) = results = run_all(task.row)
    (log,) = Path("w").glob("*.log")
    assert f"evaluation: {result['score']:.2f}" in log.read_text()
    assert "| 0 of 1 |" in scores.table([task], results)


@pytest.mark.slow
def test_no_legend_covers_a_curve(monkeypatch):
    pyplot, figures = pytest.importorskip("matplotlib.pyplot"), []
    monkeypatch.setattr(pyplot, "close", figures.append)
    settings = {"short": "a2c_gae.py --total-timesteps 3000"}
    panels = [experiments.Panel("", settings, "seconds", log=log) for log in (True, False)]
    experiment = experiments.Experiment("test", panels)
    results = run_all(*experiment.rows().values(), flags=["--seeds", "1"], draw=True)
    assert experiments.draw(experiment, results, Path("w")).exists()
    assert not figures[-1].legends
    for axes in figures[-1].axes:
        assert axes.lines and axes.get_legend().get_window_extent().y1 < axes.bbox.y0


@pytest.mark.slow
def test_a_failed_run_stops_the_benchmark_and_is_not_recorded():
    with pytest.raises(SystemExit, match="doesn't exist"):
        run_all(scores.Task("a2c_gae", "Missing-v0", seeds=1).row)
    assert runner.read_results(Path("r.jsonl")) == []


@pytest.mark.slow
def test_a_ceiling_is_a_rate():
    command = "benchmarks/ceiling.py products ddpg.py --warmup-steps 0 --total-timesteps 10"
    assert speed.ceiling(command, Path("run"))["rate"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "benchmarks/sb3_peer.py ours variants/ppo.py --num-envs 2",
        thorough("benchmarks/sb3_peer.py work variants/td3.py --warmup-steps 100"),
        thorough("benchmarks/sb3_peer.py work variants/sac.py --warmup-steps 100 --actor-every 1"),
        "benchmarks/tutorial_loop.py",
    ],
)
def test_a_peer_is_measured_as_a_script_is(command):
    pytest.importorskip("stable_baselines3")
    (result,) = run_all(Row(speed.rate, f"{command} --total-timesteps 200 --log-every 100", 1))
    assert result["rate"] > 0
    assert runner.read_table(Path("w", result["key"], "progress.csv"))["step"] == [100, 200]


@pytest.mark.slow
def test_a_run_that_ends_unsolved_says_so():
    assert (
        speed.solve("a2c_gae.py --env CartPole-v1 --total-timesteps 600", Path("run"))["solved"]
        is None
    )

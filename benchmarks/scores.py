"""Train every script on fresh seeds, and show its final evaluation beside a published score.

python benchmarks/scores.py                # everything
python benchmarks/scores.py default        # each script on its default task
python benchmarks/scores.py FrozenLake     # only the commands that contain this word
"""

import json
import math
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np

import runner
from runner import TABLE, Result, Row


def score(command: str, folder: Path) -> Result:
    started = time.perf_counter()
    runner.output_of(command, folder)
    result: Result = {"score": None, "seconds": round(time.perf_counter() - started, 1)}
    if (evaluation := folder / runner.LAST_FILE).exists():  # otherwise the run diverged
        result["score"] = round(json.loads(evaluation.read_text())["mean"], 2)
    episodes = runner.read_table(folder / "episodes.csv")
    if episodes["return"]:  # weighted by length, this is the mean height of the learning curve
        height = np.average(episodes["return"], weights=episodes["length"])
        result["training"] = round(float(height), 1)
    return result


def column(runs: list[Result], name: str) -> list[float]:
    """A run that diverged counts as the worst of all."""
    return [-math.inf if run.get(name) is None else run[name] for run in runs]


class Task(NamedTuple):
    script: str
    env: str
    flags: str = ""
    seeds: int = 3

    def __str__(self) -> str:
        return self.row.command + " default" * (self in DEFAULTS)

    @property
    def row(self) -> Row:
        command = f"{TABLE[self.script].file} --env {self.env} {self.flags}"
        return Row(score, command.strip(), self.seeds)

    def published(self) -> tuple[float, str]:
        if zoo := ZOO.get(self.env, {}).get(self.script):
            return zoo[0], f"Zoo, {zoo[1]} steps"
        return gym.spec(self.env).reward_threshold or math.nan, "threshold"


# The score and the steps in RL Baselines3 Zoo's benchmark.md.
ZOO: dict[str, dict[str, tuple[float, str]]] = {
    "CartPole-v1": {"a2c_gae": (500, "500k"), "ppo": (500, "100k")},
    "Acrobot-v1": {"a2c_gae": (-83, "500k")},
    "Pendulum-v1": dict(
        a2c_gae=(-163, "1M"), ddpg=(-152, "20k"), td3=(-152, "20k"), sac=(-157, "20k")
    ),
    "MountainCarContinuous-v0": {"ddpg": (93.5, "300k")},
    "LunarLander-v3": {"a2c_gae": (156, "200k"), "ppo": (242, "1M")},
    "LunarLanderContinuous-v3": {"ddpg": (230, "300k"), "td3": (207, "300k"), "sac": (260, "500k")},
    "HalfCheetah-v5": dict(
        a2c_gae=(3041, "1M"), ppo=(5819, "1M"), td3=(9656, "1M"), sac=(9535, "1M")
    ),
    "Hopper-v5": dict(a2c_gae=(733, "1M"), ppo=(2410, "1M"), td3=(3606, "1M"), sac=(2326, "1M")),
}
MANY = "--eval-episodes 100"
MUJOCO, TWINS = ["HalfCheetah-v5", "Hopper-v5"], ["td3", "sac"]
LINGERING = "--noise-theta 0.15 --noise-std 0.5"
LONGER = """--env-kwargs '{"max_episode_steps": 10000}'"""
LAKE, THREE = "--total-timesteps 5e5 --eval-episodes 1000", "--total-timesteps 1e5 --num-steps 3"
DEFAULTS = [
    Task("one_step_ac", "CartPole-v1", seeds=10),
    Task("a2c_gae", "CartPole-v1", seeds=20),
    Task("a3c", "CartPole-v1", "--num-workers 2", 10),
    Task("ddpg", "Pendulum-v1", MANY, 10),
    *(Task(script, "CartPole-v1", seeds=10) for script in ("reinforce", "ppo")),
    *(Task(script, "Pendulum-v1", MANY, 10) for script in TWINS),
    *(Task(script, "CartPole-v1", seeds=10) for script in ("impala", "acer")),
]
OTHERS = [
    Task("one_step_ac", "Acrobot-v1", "--total-timesteps 6e4"),
    Task("one_step_ac", "Acrobot-v1", f"{LONGER} --entropy-coef 0.005"),
    Task("one_step_ac", "InvertedPendulum-v5"),
    Task("a2c_gae", "CartPole-v1", "--total-timesteps 6e4", 10),
    Task("a2c_gae", "Acrobot-v1", f"--total-timesteps 5e5 {MANY}"),
    Task("a2c_gae", "Acrobot-v1", f"--total-timesteps 5e5 {LONGER} --entropy-coef 0.02"),
    Task("a2c_gae", "Pendulum-v1", MANY),
    Task("a2c_gae", "FrozenLake-v1", LAKE),
    Task("a2c_gae", "FrozenLake-v1", f"{LAKE} --entropy-coef 0.01"),
    *(Task("a2c_gae", env, "--total-timesteps 1e6") for env in ["LunarLander-v3", *MUJOCO]),
    Task("a3c", "Acrobot-v1", "--total-timesteps 3e5 --num-workers 2"),
    Task("a3c", "InvertedPendulum-v5", "--num-workers 2"),
    Task("ddpg", "MountainCarContinuous-v0"),
    Task("ddpg", "MountainCarContinuous-v0", f"--total-timesteps 3e4 {LINGERING}", 5),
    Task("ddpg", "LunarLanderContinuous-v3", THREE),
    Task("ddpg", "LunarLanderContinuous-v3", f"{THREE} --tau 0.02 --noise-std 0.2"),
    Task("ddpg", "HalfCheetah-v5", "--total-timesteps 3e5 --num-steps 3"),
    *(Task("ppo", env, "--total-timesteps 1e6") for env in ["LunarLander-v3", *MUJOCO]),
    *(Task(script, "LunarLanderContinuous-v3", "--total-timesteps 1e5") for script in TWINS),
    *(Task(script, env, "--total-timesteps 3e5") for script in TWINS for env in MUJOCO),
    Task("impala", "Acrobot-v1"),
    Task("impala", "Pendulum-v1", MANY),
    Task("acer", "Acrobot-v1", "--total-timesteps 1e5", 5),
]
TASKS = DEFAULTS + OTHERS


def table(tasks: list[Task], results: list[Result]) -> str:
    lines = []
    for task in tasks:
        if runs := task.row.runs(results):
            scores, (published, source) = column(runs, "score"), task.published()
            digits = 2 if abs(published) < 10 else 1 if abs(published) < 200 else 0
            mean, low, high = (
                f"{f(scores):.{digits}f}".replace("-inf", "diverged")
                for f in (statistics.fmean, min, max)
            )
            reached = f"{sum(score >= published for score in scores)} of {len(runs)}"
            seconds = round(statistics.median(run["seconds"] for run in runs))
            beside = (
                ["none", ""] if math.isnan(published) else [f"{published:g} ({source})", reached]
            )
            cells = [f"**{mean}** ({low} to {high})", *beside, seconds]
            lines.append([f"`{task.row.command}`", *cells, runner.seeds_of(runs)])
    header = ["Command", "Mean (range)", "Published", "Seeds that reach it", "Seconds", "Seeds"]
    return runner.markdown(header, lines)


def main(argv: list[str] | None = None) -> None:
    args = runner.parse_args(__doc__, argv)
    tasks = runner.select(TASKS, args.only)
    print(table(tasks, runner.run_all([[task.row] for task in tasks], args)))


if __name__ == "__main__":
    main()

"""Train every script on fresh seeds, and compare its final evaluation with a target.

python benchmarks/scores.py                # everything
python benchmarks/scores.py FrozenLake     # only the commands that contain this word
"""

import math
import re
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from runner import (
    Job,
    Result,
    finished,
    markdown,
    parse_args,
    read_table,
    run_all,
    running,
    seeded,
    select,
    solved_at,
)


class Task(NamedTuple):
    command: str
    target: float
    seeds: int = 3

    def jobs(self) -> list[Job]:
        alone = "a3c" in self.command and "--num-workers 1" not in self.command
        return [Job(score, command, alone) for command in seeded(self.command, self.seeds)]


MANY = "--eval-episodes 100"
A2C, DDPG, PPO = "a2c_gae.py --env", "ddpg.py --env", "variants/ppo.py --env"
TD3, SAC = "variants/td3.py --env", "variants/sac.py --env"
A2C_LANDER = "--num-envs 16 --gamma 0.999 --gae-lambda 0.9 --entropy-coef 0.003"
A2C_CHEETAH = (
    "--num-envs 16 --num-steps 8 --gamma 0.98 --entropy-coef 0.002 --actor-lr 3e-3 --critic-lr 3e-3"
)
LINGERING = "--noise-theta 0.15 --noise-std 0.5"
DDPG_CAR = f"{LINGERING} --gamma 0.99 --actor-lr 5e-4"
LANDER = (
    "--warmup-steps 10000 --batch-size 512 --update-every 3 --noise-theta 0.1 --noise-std 0.15"
    " --actor-lr 1e-3"
)
DDPG_LANDER = f"{LANDER} --gamma 0.99 --tau 0.003"
DDPG_CHEETAH = (
    "--hidden-size 128 --batch-size 256 --warmup-steps 5000 --tau 0.02 --noise-std 0.2"
    " --actor-lr 1e-3 --critic-lr 2e-3"
)
TD3_LANDER = f"{LANDER} --gamma 0.995 --tau 0.015 --smoothing-std 0.1"
SAC_LANDER = (
    "--warmup-steps 2000 --batch-size 256 --gamma 0.995 --tau 0.008 --alpha 1"
    " --target-entropy -0.5 --actor-lr 5e-4"
)
PPO_LANDER = "--num-envs 16 --num-steps 64 --gamma 0.999"
PPO_HOPPER = (
    "--num-envs 16 --num-steps 256 --epochs 10 --minibatches 4 --gamma 0.995"
    " --entropy-coef 0.003 --actor-lr 4e-4 --critic-lr 2e-3"
)
TASKS = [
    Task("one_step_ac.py --env CartPole-v1", 475, 10),
    Task("one_step_ac.py --env Acrobot-v1 --total-timesteps 1.5e5", -100),
    Task("one_step_ac.py --env Acrobot-v1 --total-timesteps 3e5", -100),
    Task("one_step_ac.py --env Acrobot-v1 --total-timesteps 1.5e5 --entropy-coef 0", -100),
    Task("one_step_ac.py --env InvertedPendulum-v5", 950),
    Task(f"{A2C} CartPole-v1", 475, 20),
    Task(f"{A2C} Acrobot-v1 --total-timesteps 5e5 {MANY}", -100, 5),
    Task(f"{A2C} InvertedPendulum-v5", 950, 5),
    Task(f"{A2C} Pendulum-v1 --eval-episodes 1000", -163),
    Task(f"{A2C} FrozenLake-v1 --total-timesteps 2e5 {MANY}", 0.7),
    Task(f"{A2C} Hopper-v5", 733),
    Task(f"{A2C} LunarLander-v3 --total-timesteps 2e5", 156),
    Task(f"{A2C} LunarLander-v3 --total-timesteps 2e5 {A2C_LANDER}", 156),
    Task(f"{A2C} LunarLander-v3 --total-timesteps 6e5 {A2C_LANDER}", 200),
    Task(f"{A2C} HalfCheetah-v5 --total-timesteps 1e6 {A2C_CHEETAH}", 3041),
    Task("a3c.py --env CartPole-v1 --num-workers 2", 475, 10),
    Task("a3c.py --env Acrobot-v1 --total-timesteps 3e5 --num-workers 2", -100),
    Task("a3c.py --env InvertedPendulum-v5 --num-workers 2", 950),
    Task(f"{DDPG} Pendulum-v1 {MANY}", -200, 10),
    Task(f"{DDPG} Pendulum-v1 --eval-episodes 1000", -152),
    Task(f"{DDPG} MountainCarContinuous-v0", 93),
    Task(f"{DDPG} MountainCarContinuous-v0 {LINGERING}", 90, 5),
    Task(f"{DDPG} MountainCarContinuous-v0 --total-timesteps 3e4 {DDPG_CAR}", 93),
    Task(f"{DDPG} LunarLanderContinuous-v3 --total-timesteps 3e5 {DDPG_LANDER}", 230),
    Task(f"{DDPG} HalfCheetah-v5 --total-timesteps 1.3e5 {DDPG_CHEETAH}", 4800),
    Task(f"{PPO} CartPole-v1", 475, 10),
    Task(f"{PPO} LunarLander-v3 --total-timesteps 6e5 {PPO_LANDER}", 242),
    Task(f"{PPO} Hopper-v5 --total-timesteps 1e6 {PPO_HOPPER}", 2410),
    Task(f"{TD3} Pendulum-v1 {MANY}", -200, 10),
    Task(f"{TD3} LunarLanderContinuous-v3 --total-timesteps 3e5 {TD3_LANDER}", 207),
    Task(f"{SAC} Pendulum-v1 {MANY}", -200, 10),
    Task(f"{SAC} LunarLanderContinuous-v3 --total-timesteps 3e5 {SAC_LANDER}", 260),
]


def score(command: str, folder: Path) -> Result:
    started = time.perf_counter()
    with running(command, folder) as process:
        evaluation = re.search(r"^evaluation: (\S+)", finished(process, folder), re.MULTILINE)
    result: Result = {"score": float(evaluation[1]) if evaluation else None}
    result["seconds"] = round(time.perf_counter() - started, 1)
    episodes = read_table(folder / "episodes.csv")
    if episodes["return"]:  # weighted by length, this is the mean height of the learning curve
        result["training"] = round(
            float(np.average(episodes["return"], weights=episodes["length"])), 1
        )
    if "CartPole" in command:
        result["episodes_to_475"] = (solved_at(folder, 20, 475) or {}).get("episode")
    return result


def table(tasks: list[Task], results: dict[str, Result]) -> str:
    rows = []
    for task in tasks:
        if not all(job.key in results for job in task.jobs()):
            continue
        runs = [results[job.key] for job in task.jobs()]
        scores = [-math.inf if run["score"] is None else run["score"] for run in runs]
        digits = 2 if abs(task.target) < 10 else 1 if abs(task.target) < 200 else 0
        mean, low, high = (f"{f(scores):.{digits}f}" for f in (statistics.fmean, min, max))
        verdict = "" if statistics.fmean(scores) >= task.target else " (missed)"
        reached = f"{sum(score >= task.target for score in scores)} of {task.seeds}"
        seconds = round(statistics.median(run["seconds"] for run in runs))
        cells = [task.target, f"**{mean}**{verdict}", f"{low} to {high}", reached, seconds]
        rows.append([f"`{task.command}`", *cells])
    return markdown(["Command", "Target", "Mean", "Range", "Seeds at target", "Seconds"], rows)


def main(argv: list[str] | None = None) -> None:
    args = parse_args(__doc__, argv)
    tasks = select(TASKS, args.only)
    print(table(tasks, run_all([job for task in tasks for job in task.jobs()], args)))


if __name__ == "__main__":
    main()

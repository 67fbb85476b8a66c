"""Time the scripts beside their peers, one run at a time, taking turns seed by seed.

python benchmarks/speed.py              # everything
python benchmarks/speed.py solve        # seconds to solved; `rate` gives steps per second
python benchmarks/speed.py ppo          # only the comparisons that contain this word
"""

import math
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import runner
from runner import Result, Row, finished, output_of, read_table, running, spread

# What counts as solved: so many training episodes in a row, with at least this mean return.
SOLVED = {"CartPole-v1": (100, 475), "Pendulum-v1": (10, -200)}
SOLVED["LunarLanderContinuous-v3"] = (20, 200)


def solved_at(folder: Path, window: int, goal: float) -> Result | None:
    """The episode, step and second at which the mean of `window` returns first met the goal."""
    table = read_table(folder / "episodes.csv")
    for end in range(window, len(table["return"]) + 1):
        if sum(table["return"][end - window : end]) >= window * goal:
            return {"episode": end} | {name: table[name][end - 1] for name in ("step", "seconds")}
    return None


def solve(command: str, folder: Path) -> Result:
    """Seconds from launch until training starts, and from then until the task is solved."""
    window, goal = SOLVED[runner.resolve(command)["env"]]
    launched, log = time.perf_counter(), folder / "episodes.csv"
    with running(command, folder) as process:
        while process.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(0.005)
        startup = time.perf_counter() - launched
        while process.poll() is None and not solved_at(folder, window, goal):
            time.sleep(0.5)
        if process.poll() is not None:
            finished(process, folder)
    return {"startup": round(startup, 3), "solved": solved_at(folder, window, goal)}


def steps_per_second(folder: Path) -> float:
    """From the first progress row to the last, which leaves out start-up and warm-up."""
    rows = read_table(folder / "progress.csv")
    return (rows["step"][-1] - rows["step"][0]) / (rows["seconds"][-1] - rows["seconds"][0])


def rate(command: str, folder: Path) -> Result:
    output_of(command, folder)
    return {"rate": round(steps_per_second(folder))}


def rate_of_two(command: str, folder: Path) -> Result:
    """The combined rate of two unconnected runs at once."""
    other = Path(f"{folder}-other")
    with running(command, other) as process:
        first = rate(command, folder)["rate"]
        finished(process, other)
    return {"rate": round(first + steps_per_second(other))}


def ceiling(command: str, folder: Path) -> Result:
    return {"rate": int(output_of(command, folder).splitlines()[-1])}


class Race(NamedTuple):
    name: str
    ours: Row
    peers: dict[str, Row]

    def __str__(self) -> str:
        return str(self.ours)

    def rows(self) -> list[Row]:
        rows = [self.ours, *self.peers.values()]
        return [row._replace(seeds=min(row.seeds, self.ours.seeds), timed=True) for row in rows]


def to_solved(command: str, modes: list[str], seeds: int = 5) -> Race:
    peers = {MODES[mode]: Row(solve, f"{SB3} {mode} {command}") for mode in modes}
    return Race(command, Row(solve, command, seeds), peers)


def same_work(command: str, steps: int, seeds: int = 5, limit: str = "", flags: str = "") -> Race:
    command += " --no-layer-norm"  # the peer has none
    ours = f"{command} --total-timesteps {steps} --log-every {steps // 4} --eval-episodes 1"
    peers = {"SB3": Row(rate, f"{SB3} work {ours}")}
    if limit:
        profile = f"benchmarks/ceiling.py {limit} {ours} {flags}"
        peers[f"its {limit} alone"] = Row(ceiling, profile.strip())
    return Race(command, Row(rate, ours, seeds), peers)


SB3 = "benchmarks/sb3_peer.py"
MODES = {"zoo": "SB3 at the Zoo's settings", "ours": "SB3 at the script's settings"}
LANDER = "variants/td3.py --env LunarLanderContinuous-v3 --total-timesteps"
SHORT = "--total-timesteps 6000 --log-every 500"
A3C = "a3c.py --eval-episodes 1 --num-workers"
TWO_WORKERS = f"{A3C} 2 --total-timesteps 60000 --log-every 4000"
ONE_WORKER = Row(rate_of_two, f"{A3C} 1 --total-timesteps 30000 --log-every 2000")
IMPALA = "variants/impala.py --eval-episodes 1"
SLEEPY = f"{IMPALA} --env benchmarks.sleepy_env:Sleepy-v0 --log-every 1000 --num-actors"
RACES = [
    to_solved("a2c_gae.py --env CartPole-v1", ["zoo", "ours"]),
    to_solved("ddpg.py --env Pendulum-v1", ["zoo", "ours"]),
    to_solved("variants/ppo.py --env CartPole-v1", ["zoo"], 3),
    to_solved("variants/td3.py --env Pendulum-v1", ["zoo"], 3),
    to_solved("variants/sac.py --env Pendulum-v1", ["zoo"], 3),
    Race(
        f"{LANDER} 1e5",
        Row(solve, f"{LANDER} 1e5", 3),
        {f"{MODES['zoo']}, on one seed": Row(solve, f"{SB3} zoo {LANDER} 3e5", 1)},
    ),
    same_work("a2c_gae.py --env CartPole-v1", 80_000),
    same_work("a2c_gae.py --env HalfCheetah-v5", 20_480, 5, "physics"),
    same_work("ddpg.py --hidden-size 64", 2000),
    same_work(
        "ddpg.py --hidden-size 256", 2000, 5, "products", "--warmup-steps 0 --total-timesteps 200"
    ),
    same_work("variants/ppo.py --env CartPole-v1", 40_960, 3),
    same_work("variants/td3.py --env Pendulum-v1", 2000, 3),
    same_work("variants/sac.py --env Pendulum-v1 --actor-every 1", 2000, 3),
    Race(
        "one_step_ac.py",
        Row(rate, f"one_step_ac.py {SHORT} --eval-episodes 1"),
        {"a tutorial's loop": Row(rate, f"benchmarks/tutorial_loop.py {SHORT}")},
    ),
    Race(
        "a3c.py --num-workers 2",
        Row(rate, TWO_WORKERS),
        {"two one-worker runs at once": ONE_WORKER},
    ),
    Race(
        "variants/impala.py",
        Row(rate, IMPALA, 3),
        {
            "`a3c.py --num-workers 2`": Row(rate, TWO_WORKERS),
            "its learner alone": Row(ceiling, f"benchmarks/learner_cost.py {IMPALA}"),
        },
    ),
    Race(
        "variants/impala.py --num-actors 8",
        Row(rate, f"{SLEEPY} 8 --total-timesteps 24000", 3),
        {"one actor, where a step takes 2 ms": Row(rate, f"{SLEEPY} 1 --total-timesteps 4000")},
    ),
]


def times(runs: list[Result], with_startup: bool) -> list[float]:
    """An unsolved seed counts as infinitely slow."""
    return [
        run["solved"]["seconds"] + with_startup * run["startup"] if run["solved"] else math.inf
        for run in runs
    ]


def ratio(top: list[float], bottom: list[float]) -> str:
    return f"{statistics.median(top) / statistics.median(bottom):.2f}"


def tables(races: list[Race], results: list[Result]) -> dict[str, str]:
    solves, rates = [], []
    for race in races:
        first, *others = (row.runs(results) for row in race.rows())
        for (label, row), second in zip(race.peers.items(), others, strict=True):
            shared = {run["seed"] for run in first} & {run["seed"] for run in second}
            ours, peer = ([r for r in side if r["seed"] in shared] for side in (first, second))
            if not shared:
                continue
            if row.seeds < race.ours.seeds:  # a peer too slow to run on every seed
                ours = first
            names, seeds = [f"`{race.name}`", label], runner.seeds_of(ours + peer)
            if race.ours.measure is solve:
                a, b = times(ours, True), times(peer, True)
                ratios = f"**{ratio(b, a)}**", ratio(times(peer, False), times(ours, False))
                solves.append([*names, spread(a, 1), spread(b, 1), *ratios, seeds])
            else:
                a, b = ([run["rate"] for run in side] for side in (ours, peer))
                rates.append([*names, spread(a, 0), spread(b, 0), f"**{ratio(a, b)}**", seeds])
    header = ["Command", "Compared with", "The script", "The other"]
    return {
        "solve": runner.markdown([*header, "Times sooner", "Without start-up", "Seeds"], solves),
        "rate": runner.markdown([*header, "Ratio", "Seeds"], rates),
    }


def main(argv: list[str] | None = None) -> None:
    args = runner.parse_args(__doc__, argv)
    races = runner.select(RACES, args.only)
    both = tables(races, runner.run_all([race.rows() for race in races], args))
    print("Seconds to solved:\n{solve}\n\nSteps per second:\n{rate}".format(**both))


if __name__ == "__main__":
    main()

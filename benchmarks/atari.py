"""Measure ppo_atari.py: Pong against the clock, its peer, other games, and three comparisons.

python benchmarks/atari.py              # everything; several hours
python benchmarks/atari.py Breakout     # only the commands that contain this word

Each run's curve is stored with its result. The figures go to figures/ in --work-dir.
"""

import json
import math
import time
from pathlib import Path
from typing import Any

import numpy as np

import runner
from runner import Result, Row, markdown, require, seeds_of
from speed import solved_at, steps_per_second

WINDOW, GOAL = 20, 15


def game(command: str, folder: Path) -> Result:
    """A whole run: its scores, its curve, its memory, and when its last games first averaged 15."""
    psutil, launched, memory = require("psutil", "psutil"), time.perf_counter(), 0
    with runner.running(command, folder) as process:
        while process.poll() is None and not (folder / "episodes.csv").exists():
            time.sleep(0.01)
        startup = round(time.perf_counter() - launched, 1)
        while process.poll() is None:  # until it is polled, even an ended process can be read
            memory = max(memory, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.5)
        runner.finished(process, folder)
    games, evaluation = runner.read_table(folder / "episodes.csv"), folder / runner.LAST_FILE
    curve = [
        [round(games["step"][end - 1]), round(startup + games["seconds"][end - 1]), mean]
        for end in np.unique(np.linspace(0, len(games["step"]), 60).astype(int))[1:]
        for mean in [round(float(np.mean(games["return"][:end][-WINDOW:])), 1)]
    ]
    solved = solved_at(folder, WINDOW, GOAL)
    return {
        "score": json.loads(evaluation.read_text())["mean"] if evaluation.exists() else None,
        "solved": solved and [round(solved["step"]), round(startup + solved["seconds"])],
        "rate": round(steps_per_second(folder)),
        "megabytes": round(memory / 1e6),
        "curve": curve,
    }


def random_play(command: str, folder: Path) -> Result:
    return json.loads(runner.output_of(command, folder).splitlines()[-1])


BOTH, ONE = (f"variants/ppo_atari.py --num-threads {count}" for count in (2, 1))
FIRM = """'{"repeat_action_probability": 0}'"""
PONG = Row(game, BOTH, 3, timed=True)
PEER = Row(game, "benchmarks/sb3_atari.py zoo 9400", 1, timed=True)
SAME_WORK = Row(game, "benchmarks/sb3_atari.py work 40", 1, timed=True)
EMULATOR = Row(random_play, f"benchmarks/random_play.py {BOTH}", 1, timed=True)
COMPARED = {
    "PPO, shared backbone": PONG,
    "PPO, separate backbones": Row(game, f"{ONE} --separate-backbones", 1),
    "A2C": Row(game, f"{ONE} --epochs 1 --minibatches 1", 1),
    "PPO, no sticky actions": Row(game, f"{ONE} --total-timesteps 1e6 --env-kwargs {FIRM}", 1),
}
GAMES = {
    name: (Row(game, command, 1), Row(random_play, f"benchmarks/random_play.py {command}", 1))
    for name in ("Breakout", "Qbert", "SpaceInvaders")
    for command in [f"{ONE} --env ALE/{name}-v5 --total-timesteps 2e6"]
}
ROWS = [*COMPARED.values(), PEER, SAME_WORK, EMULATOR, *sum(GAMES.values(), ())]


def scores(run: Result) -> list[str]:
    """The mean of the last training games, and the evaluation if the run had one."""
    return [f"{run['curve'][-1][2]:,}", "" if run["score"] is None else f"{run['score']:,.1f}"]


def tables(results: list[Result]) -> dict[str, str]:
    pong = []
    for label, row in (COMPARED | {"SB3 at the Zoo's settings": PEER}).items():
        for run in row.runs(results):
            steps, seconds = run["solved"] or (0, math.nan)
            when = f"{steps:,} steps" + f", {seconds / 60:.1f} minutes" * row.timed
            cells = [when if steps else "never", f"{run['curve'][-1][0]:,}", *scores(run)]
            pong.append([label, *cells, run["megabytes"] or "", seeds_of([run])])
    speeds = {"`ppo_atari.py`": PONG, "SB3 on identical work": SAME_WORK}
    speeds |= {"SB3 at the Zoo's settings": PEER, "The emulator alone": EMULATOR}
    rates = [
        [label, runner.spread([run["rate"] for run in runs], 0), seeds_of(runs)]
        for label, row in speeds.items()
        if (runs := row.runs(results))
    ]
    others = [
        [name, f"{chance['score']:,}", *scores(run), seeds_of([run])]
        for name, (row, baseline) in GAMES.items()
        for run, chance in zip(row.runs(results), baseline.runs(results), strict=False)
    ]
    last = ["Last 20 games", "Evaluation"]
    return {
        "pong": markdown(["Method", "Reaches +15", "Steps run", *last, "MB", "Seed"], pong),
        "atari-rate": markdown(["On two cores", "Steps per second", "Seeds"], rates),
        "games": markdown(["Game", "Random play", *last, "Seed"], others),
    }


def draw(path: Path, rows: dict[str, Row], results: list[Result], by_clock: bool) -> None:
    pyplot = require("matplotlib.pyplot", "matplotlib")
    figure, axes = pyplot.subplots(figsize=(7, 3.6), layout="constrained")
    for colour, (label, row) in enumerate(rows.items()):
        for i, run in enumerate(row.runs(results)):
            steps, seconds, means = np.transpose(run["curve"])
            style: dict[str, Any] = {"color": f"C{colour}", "label": None if i else label}
            axes.plot(seconds / 60 if by_clock else steps / 1e6, means, **style)
    axes.set(xlabel="minutes from launch" if by_clock else "millions of steps", ylim=(-22, 22))
    axes.set(ylabel="mean of the last 20 games", title="Pong", xlim=(0, None))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, fontsize="small")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    pyplot.close(figure)


def main(argv: list[str] | None = None) -> None:
    args = runner.parse_args(__doc__, argv)
    results = runner.run_all([[row] for row in runner.select(ROWS, args.only)], args)
    print(*tables(results).values(), sep="\n\n")
    race = {"ppo_atari.py": PONG, "SB3 at the Zoo's settings": PEER}
    draw(args.work_dir / "figures" / "pong.png", race, results, by_clock=True)
    draw(args.work_dir / "figures" / "pong-methods.png", COMPARED, results, by_clock=False)


if __name__ == "__main__":
    main()

"""Run the experiments behind the figures in docs/, print their tables and draw them.

python benchmarks/experiments.py            # all of them
python benchmarks/experiments.py entropy    # one, by its name

Figures go to figures/ in --work-dir.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import runner
from runner import Result, Row, markdown, require, seeds_of, spread
from scores import DEFAULTS, column, score


def noise(command: str, folder: Path) -> Result:
    return {"estimators": json.loads(runner.output_of(command, folder).splitlines()[-1])}


class Panel(NamedTuple):
    title: str
    settings: dict[str, str]  # label: command
    x: str = "steps"
    window: int = 20
    limit: float | None = None  # of the x axis
    log: bool = False  # the x axis is logarithmic


class Experiment(NamedTuple):
    name: str
    panels: list[Panel]
    measure: Callable[[str, Path], Result] = score

    def __str__(self) -> str:
        return self.name

    def rows(self) -> dict[tuple[str, str], Row]:
        """By title and label, once even if two panels draw them."""
        return {
            (panel.title, label): Row(self.measure, command)
            for panel in self.panels
            for label, command in panel.settings.items()
        }


def sweep(command: str, flag: str, values: list[Any]) -> dict[str, str]:
    return {f"{flag} {value}": f"{command} {flag} {value}" for value in values}


def on_two_tasks(settings: Callable[[str], dict[str, str]]) -> list[Panel]:
    pendulum = Panel("Pendulum-v1", settings(PENDULUM), window=32)
    return [Panel("CartPole-v1", settings(SHORT_A2C)), pendulum]


def backbones(command: str) -> dict[str, str]:
    return {
        "separate": command,
        "shared": f"{command} --shared-backbone",
        "shared, --critic-coef 0.1": f"{command} --shared-backbone --critic-coef 0.1",
    }


def defaults(*scripts: str) -> dict[str, str]:
    """The commands of scores.py, whose runs these share."""
    return {f"{task.script}.py": task.row.command for task in DEFAULTS if task.script in scripts}


def without_tricks(command: str) -> dict[str, str]:
    flags = ["--reward-window 0", "--no-layer-norm"]
    return {"the defaults": command} | {flag: f"{command} {flag}" for flag in flags}


SHORT_A2C = "a2c_gae.py --total-timesteps 1e5"
SHORT_ONE_STEP = "one_step_ac.py --total-timesteps 1e4 --actor-lr 3e-4"
SHORT_DDPG = "ddpg.py --total-timesteps 6000"
REINFORCE = "variants/reinforce.py --total-timesteps 4e4"
PENDULUM = "a2c_gae.py --env Pendulum-v1 --total-timesteps 2e5"
PLANT = "dev/planted_bugs.py run"
WORKERS = sweep("a3c.py --total-timesteps 4e4", "--num-workers", [1, 2, 4, 8])
TARGETS = {
    "soft": SHORT_DDPG,
    "hard": f"{SHORT_DDPG} --tau 1 --target-every 20",
    "none": f"{SHORT_DDPG} --tau 1",
}
LOOKAHEADS = sweep(SHORT_DDPG, "--num-steps", [1, 3, 10])
GRADIENTS = Row(noise, "benchmarks/gradient_noise.py a2c_gae.py --total-timesteps 1e4")
BY_EPISODES = {
    "REINFORCE, no baseline": f"{REINFORCE} --no-baseline",
    "REINFORCE, no baseline, --actor-lr 1e-3": f"{REINFORCE} --no-baseline --actor-lr 1e-3",
    "REINFORCE with a baseline": REINFORCE,
    "one-step actor-critic": defaults("one_step_ac")["one_step_ac.py"],
}
TUTORIAL = f"{SHORT_ONE_STEP} --critic-lr 3e-4 --shared-backbone"
FAST_CRITIC = f"{SHORT_ONE_STEP} --critic-lr 3e-3"
CRITIC_RATES = {
    "shared, both 3e-4, unscaled": f"{TUTORIAL} --reward-window 0",
    "shared, both 3e-4": TUTORIAL,
    "separate, both 3e-4": f"{SHORT_ONE_STEP} --critic-lr 3e-4",
    "separate, critic 3e-3, unscaled": f"{FAST_CRITIC} --reward-window 0",
    "separate, critic 3e-3": FAST_CRITIC,
}
BUGS = {
    "no bug": PENDULUM,
    "advantage not detached": f"{PLANT} attached-advantage {PENDULUM}",
    "time limit taken for the end": f"{PLANT} limit-as-end {PENDULUM}",
}
TRICKS = [
    Panel("A2C on Pendulum-v1", without_tricks(PENDULUM), window=32),
    Panel("DDPG on Pendulum-v1", without_tricks(SHORT_DDPG), window=3),
]
LAGGING = "variants/impala.py --num-envs 4 --total-timesteps 3e4 --eval-episodes 5"
LAGS = [
    Panel(title, sweep(command, "--num-actors", [1, 16, 32]))
    for title, command in (("With V-trace", LAGGING), ("Without", f"{LAGGING} --no-v-trace"))
]
HIDDEN = "variants/acer.py --env Acrobot-v1 --total-timesteps 1e5"
REPLAYS = sweep("variants/acer.py", "--replay-ratio", [0, 1, 4])
FAMILY = ("one_step_ac", "a2c_gae", "a3c")
BY_SECONDS = [
    Panel("CartPole-v1", defaults(*FAMILY), x="seconds", log=True),
    Panel("Pendulum-v1", defaults("ddpg"), x="seconds", window=5),
]
VARIANTS = [
    Panel("CartPole-v1", defaults("a2c_gae", "ppo"), limit=2e5),
    Panel("Pendulum-v1", defaults("ddpg", "td3"), window=5, limit=8000),
    Panel("Pendulum-v1", defaults("td3", "sac"), window=5, limit=8000),
]
EXPERIMENTS = [
    Experiment("noise", [Panel("CartPole-v1, one fixed policy", {"": GRADIENTS.command})], noise),
    Experiment("reinforce", [Panel("CartPole-v1", BY_EPISODES, x="episodes", limit=500)]),
    Experiment("lambda", on_two_tasks(lambda c: sweep(c, "--gae-lambda", [0, 0.5, 0.8, 0.95, 1]))),
    Experiment("backbone", on_two_tasks(backbones)),
    Experiment("entropy", on_two_tasks(lambda c: sweep(c, "--entropy-coef", [0, 0.002, 0.2]))),
    Experiment("rates", [Panel("CartPole-v1", CRITIC_RATES)]),
    Experiment("workers", [Panel("CartPole-v1", WORKERS, x) for x in ("steps", "seconds")]),
    Experiment("targets", [Panel("Pendulum-v1", TARGETS, window=3)]),
    Experiment("nstep", [Panel("Pendulum-v1", LOOKAHEADS, window=3)]),
    Experiment("tricks", TRICKS),
    Experiment("bugs", [Panel("Pendulum-v1", BUGS, window=32)]),
    Experiment("lag", LAGS),
    Experiment("optimism", [Panel("ACER on Acrobot-v1", sweep(HIDDEN, "--optimism", [0, 4]))]),
    Experiment("replay", [Panel("CartPole-v1", REPLAYS, x) for x in ("steps", "seconds")]),
]
# Learning curves at the defaults, for the README and the algorithms' pages.
CURVES = [
    Experiment("curves", BY_SECONDS),
    *(Experiment(f"curve-{name}", [Panel("CartPole-v1", defaults(name))]) for name in FAMILY),
    Experiment("curve-ddpg", [Panel("Pendulum-v1", defaults("ddpg"), window=5)]),
    Experiment("variants", VARIANTS),
]


def noise_figures(results: list[Result]) -> dict[str, dict[str, list[float]]]:
    """By estimator and figure, the value on each seed."""
    runs = [run["estimators"] for run in GRADIENTS.runs(results)]
    return {
        name: {figure: [run[name][figure] for run in runs] for figure in figures}
        for name, figures in (runs[0] if runs else {}).items()
    }


def table(experiment: Experiment, results: list[Result]) -> str:
    if experiment.measure is noise:
        seeds = seeds_of(GRADIENTS.runs(results))
        lines = [
            [name, *(spread(values, 2) for values in figures.values()), seeds]
            for name, figures in noise_figures(results).items()
        ]
        return markdown(["Weight", "Noise", "Bias", "Cosine", "Seeds"], lines)
    lines = [
        [*names, *(spread(column(runs, key), 0) for key in ("training", "score")), seeds_of(runs)]
        for names, row in experiment.rows().items()
        if (runs := row.runs(results))
    ]
    header = ["Task", "Setting", "Return during training", "Final evaluation", "Seeds"]
    return markdown(header, lines)


def draw(experiment: Experiment, results: list[Result], work_dir: Path) -> Path:
    pyplot, plot = require("matplotlib.pyplot", "matplotlib"), require("plot", "matplotlib")
    count = len(experiment.panels)
    size = (7 if count == 1 else 10, 4.4)
    figure, (cells,) = pyplot.subplots(1, count, figsize=size, layout="constrained", squeeze=False)
    for axes, panel in zip(cells, experiment.panels, strict=True):
        if experiment.measure is noise:
            draw_noise(axes, noise_figures(results))
        else:
            folders = {
                label: [work_dir / run["key"] for run in Row(score, command).runs(results)]
                for label, command in panel.settings.items()
            }
            plot.draw(axes, folders, panel.x, "return", panel.window)
            if panel.log:
                axes.set_xscale("log", subs=[])
                axes.xaxis.set_major_formatter("{x:g}")
            axes.set_xlim(0.01 if panel.log else 0, panel.limit)
        axes.set_title(panel.title)
        axes.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.18))  # below
    path = work_dir / "figures" / f"{experiment.name}.png"
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=100)
    pyplot.close(figure)
    return path


def draw_noise(axes: Any, estimators: dict[str, dict[str, list[float]]]) -> None:
    for figure in ("noise", "bias"):
        columns = [figures[figure] for figures in estimators.values()]
        (line,) = axes.plot([*estimators], np.median(columns, axis=1), "o-", label=figure)
        axes.plot(list(estimators), columns, ".", color=line.get_color(), alpha=0.4)
    axes.set_ylabel("multiples of the true gradient's length")
    axes.grid(alpha=0.3)


def main(argv: list[str] | None = None) -> None:
    args = runner.parse_args(__doc__, argv)
    for experiment in runner.select(EXPERIMENTS + CURVES, args.only):
        results = runner.run_all([[row] for row in experiment.rows().values()], args, draw=True)
        print(f"{table(experiment, results)}\n{draw(experiment, results, args.work_dir)}\n")


if __name__ == "__main__":
    main()

"""Runs commands as subprocesses, and keeps one line of results for each run that has finished."""

import argparse
import ast
import hashlib
import json
import os
import platform
import re
import shlex
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT / "tools"), str(ROOT / "dev")]  # for every file in this folder
import actor_critic_cli as cli  # noqa: E402
import actor_critic_logs as logs  # noqa: E402
from actor_critic_runs import load_script  # noqa: E402
from script_table import TABLE  # noqa: E402

FIRST_SEED = 201  # settings are tuned on seeds below 100
LAST_FILE = "evaluation.json"  # a run folder that holds this is complete
Result = dict[str, Any]
positive, require = cli.positive, partial(cli.require, extra="benchmarks")


def read_table(path: Path) -> dict[str, list[float]]:
    return {name: column.tolist() for name, column in logs.read_table(path).items()}


class Row(NamedTuple):
    """One command, measured on several seeds."""

    measure: Callable[[str, Path], Result]  # given the command and a folder to run it in
    command: str  # what follows `python`: perhaps a wrapper and its words, then a script and flags
    seeds: int = 5
    timed: bool = False

    def __str__(self) -> str:
        return f"{self.measure.__name__}: {self.command}"

    @property
    def alone(self) -> bool:
        entry = TABLE.get(Path(split(self.command)[1]).stem)
        return self.timed or bool(entry and entry.workers)

    def key(self, seed: int) -> str:
        """The same for two runs if their code and their flags, defaults included, are the same."""
        wrapper, script, _ = split(self.command)
        words = [code(ROOT / word) if word.endswith(".py") else word for word in [*wrapper, script]]
        run = [self.measure.__name__, words, resolve(self.command) | {"seed": seed}]
        return hashlib.sha256(json.dumps(run, sort_keys=True).encode()).hexdigest()[:16]

    def runs(self, results: list[Result]) -> list[Result]:
        """What is stored, stale or not. This reads no script, so no edit can change a table."""
        runs = [result for result in results if result["run"] == str(self)]
        return sorted(runs, key=lambda run: run["seed"])[: self.seeds]


def split(command: str) -> tuple[list[str], str, list[str]]:
    words = shlex.split(command)
    last = max(i for i, word in enumerate(words) if word.endswith(".py"))
    return words[:last], words[last], words[last + 1 :]


@cache
def resolve(command: str) -> dict[str, Any]:
    """The value of each of the script's flags. A program that is no script has no defaults."""
    _, script, flags = split(command)
    if Path(script).stem not in TABLE:
        return {"flags": flags}
    return vars(load_script(ROOT / script).parse_args(flags))


@cache
def code(path: Path) -> str:
    return outline(ast.parse(path.read_bytes()))


def outline(node: Any) -> str:
    """A syntax tree as text, less its messages and types. ast.dump varies between Pythons."""
    match node:
        case ast.Call(ast.Attribute(ast.Name("sys"), "exit")):
            return "exit"
        case ast.Expr(ast.Constant(str())):
            return ""
        case ast.AST():  # each Python adds fields, which are empty in code that older ones can run
            parts = [(k, v) for k, v in ast.iter_fields(node) if k not in ("annotation", "returns")]
            fields = [f"{k}={text}" for k, v in parts if (text := outline(v))]
            return f"{type(node).__name__}({','.join(fields)})"
        case list():
            return ",".join(filter(None, ("None" if n is None else outline(n) for n in node)))
    return "" if node is None else ascii(node)


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    installed = {d.name.replace("_", "-"): d.version for d in metadata.distributions()}
    names = ["torch", "gymnasium", "numpy", "mujoco", "stable-baselines3"]
    versions = ", ".join(f"{name} {installed[name]}" for name in names if name in installed)
    processor = f"{os.cpu_count()} cores of {model[1] if model else platform.processor()}"
    return f"{processor}, {platform.system()}, Python {platform.python_version()}, {versions}"


@contextmanager
def running(command: str, folder: Path) -> Iterator[subprocess.Popen]:
    """Start a run on one thread, and see that it is over when the block is."""
    shutil.rmtree(folder, ignore_errors=True)  # what an interrupted attempt left
    folder.parent.mkdir(parents=True, exist_ok=True)
    words = [sys.executable, *shlex.split(command), "--run-dir", str(folder.resolve())]
    with open(f"{folder}.log", "w") as log:
        threads = os.environ | {"OMP_NUM_THREADS": "1"}
        process = subprocess.Popen(words, cwd=ROOT, env=threads, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def finished(process: subprocess.Popen, folder: Path) -> str:
    """Wait for a run, and return its output. To diverge is a result; any other failure is not."""
    status, output = process.wait(), Path(f"{folder}.log").read_text(errors="replace")
    if status and "NaN or infinity" not in output:
        sys.exit(f"error: a run failed with status {status}; {folder}.log ends:\n{output[-600:]}")
    return output


def output_of(command: str, folder: Path) -> str:
    with running(command, folder) as process:
        return finished(process, folder)


def read_results(path: Path) -> list[Result]:
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return [json.loads(line) for line in lines]


def write_results(path: Path, results: list[Result]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_suffix(f".{os.getpid()}.tmp")  # so that an interruption loses nothing
    aside.write_text("".join(json.dumps(result) + "\n" for result in results), encoding="utf-8")
    aside.replace(path)


def record(path: Path, row: Row, seed: int, result: Result) -> None:
    """Store a run, in place of its row's stale runs and any other on its seed."""
    kept = [
        old
        for old in read_results(path)
        if old["run"] != str(row) or (old["seed"] != seed and old["key"] == row.key(old["seed"]))
    ]
    label = {"run": str(row), "seed": seed, "key": row.key(seed), "stale": False}
    write_results(path, [*kept, label | result | label])


def parse_args(description: str | None, argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    flag = parser.add_argument
    flag("only", nargs="*", help="keep only what has one of these in its name or command")
    flag("--work-dir", type=Path, default="runs/benchmarks", help="default: runs/benchmarks")
    flag("--results", type=Path, help="default: results.jsonl in --work-dir")
    flag("--jobs", type=positive, default=2, help="untimed runs at once (default: 2)")
    flag("--seeds", type=positive, default=100, help="run at most this many seeds of a command")
    args = parser.parse_args(argv)
    args.results = args.results or args.work_dir / "results.jsonl"
    return args


def select(items: list[Any], only: list[str]) -> list[Any]:
    chosen = [item for item in items if not only or any(word in str(item) for word in only)]
    return chosen or sys.exit(f"error: nothing matches {' or '.join(only)}")


def run_all(groups: list[list[Row]], args: argparse.Namespace, draw: bool = False) -> list[Result]:
    """Run what is missing or stale, and return all results. A group's rows take turns by seed.

    A run's folder is named by its key. To `draw` it, a run whose folder is gone is redone too.
    """
    stored, hardware = {result["key"]: result for result in read_results(args.results)}, machine()
    todo: dict[str, list[tuple[Row, int]]] = {}  # commands that mean the same share one run
    for rows in groups:
        for seed in range(FIRST_SEED, FIRST_SEED + min(rows[0].seeds, args.seeds)):
            for row in (row for row in rows if seed < FIRST_SEED + row.seeds):
                key = row.key(seed)
                if key in stored and (not draw or (args.work_dir / key / LAST_FILE).exists()):
                    record(args.results, row, seed, stored[key])
                else:
                    todo.setdefault(key, []).append((row, seed))
    with require("tqdm", "tqdm").tqdm(total=len(todo), unit="run") as bar:
        for alone in (False, True):
            pool = ThreadPoolExecutor(1 if alone else args.jobs)
            futures = {
                pool.submit(row.measure, f"{row.command} --seed {seed}", args.work_dir / key): key
                for key, ((row, seed), *_) in todo.items()
                if row.alone == alone
            }
            try:
                for future in as_completed(futures):
                    for row, seed in todo[futures[future]]:
                        record(args.results, row, seed, future.result() | {"machine": hardware})
                    bar.update()
            except KeyboardInterrupt:
                print("\ninterrupted; the same command carries on from here", file=sys.stderr)
                sys.exit(130)
            finally:
                pool.shutdown(cancel_futures=True)
    return read_results(args.results)


def seeds_of(runs: list[Result]) -> str:
    """The cell that says which seeds a table's row shows, and whether it is stale."""
    seeds = sorted({run["seed"] for run in runs})
    unbroken = len(seeds) > 1 and seeds[-1] - seeds[0] == len(seeds) - 1
    text = f"{seeds[0]} to {seeds[-1]}" if unbroken else ", ".join(map(str, seeds))
    return text + ", *earlier code*" * any(run["stale"] for run in runs)


def spread(values: list[float], digits: int) -> str:
    median, low, high = (f"{f(values):,.{digits}f}" for f in (statistics.median, min, max))
    text = f"{median} ({low} to {high})" if len(values) > 1 else median
    return text.replace("-inf", "diverged").replace("inf", "never")


def markdown(header: list[str], rows: list[list[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)

"""Run each script for five times its usual steps, to see whether it slows down or grows.

python benchmarks/endurance.py
"""

import time
from pathlib import Path

import runner
from runner import Result, Row, finished, read_table, require, running


def endure(command: str, folder: Path) -> Result:
    """Steps per CPU second, and memory, in the second tenth of a run and in its last tenth."""
    psutil = require("psutil", "psutil")
    samples, progress = {}, folder / "progress.csv"  # by percent done: step, CPU seconds, bytes
    with running(command, folder) as process:
        parent, size = psutil.Process(process.pid), 0
        while process.poll() is None:
            time.sleep(0.01)
            if progress.exists() and progress.stat().st_size > size:
                size, rows = progress.stat().st_size, read_table(progress)
                if rows["step"] and rows["percent"][-1] < 100:
                    family = [parent, *parent.children(recursive=True)]
                    cpu = sum(sum(member.cpu_times()[:2]) for member in family)
                    memory = sum(member.memory_info().rss for member in family)
                    samples[rows["percent"][-1]] = rows["step"][-1], cpu, memory
        finished(process, folder)
    result: Result = {}
    for name, start in (("early", 10), ("late", 89)):
        first, *_, last = (s for percent, s in samples.items() if start <= percent <= start + 10)
        result[f"{name}_rate"] = round((last[0] - first[0]) / (last[1] - first[1]))
        result[f"{name}_mb"] = round(last[2] / 1e6, 1)
    return result


ROWS = [
    Row(endure, "one_step_ac.py --total-timesteps 2e5", 1),
    Row(endure, "a3c.py --total-timesteps 6e5 --num-workers 1", 1),
    Row(endure, "ddpg.py --total-timesteps 8e4", 1),
    Row(endure, "a2c_gae.py --total-timesteps 2e6", 1),
]


def table(rows: list[Row], results: list[Result]) -> str:
    keys = ["early_rate", "late_rate", "early_mb", "late_mb"]
    lines = [
        [f"`{row.command}`", *(f"{run[key]:,}" for key in keys), runner.seeds_of([run])]
        for row in rows
        for run in row.runs(results)
    ]
    header = ["Command", "Early rate", "Late rate", "Early MB", "Late MB", "Seed"]
    return runner.markdown(header, lines)


def main(argv: list[str] | None = None) -> None:
    args = runner.parse_args(__doc__, argv)
    rows = runner.select(ROWS, args.only)
    print(table(rows, runner.run_all([[row] for row in rows], args)))


if __name__ == "__main__":
    main()

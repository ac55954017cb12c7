"""Verified gains on the OpenFOAM studies, and the speed of the search.

    python benchmarks/optimize.py verify coke-oven|grate-furnace
    python benchmarks/optimize.py speed 5000|31000

`verify` works on a copy of the shared study, and carries on where it was stopped. `speed` takes the
coke oven's cases on a grid of that many nodes.
"""

import argparse
import shutil
import time
import tomllib

import data
import numpy as np
import xarray as xr
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import Problem
from pymoo.indicators.hv import HV
from pymoo.optimize import minimize

import flametwin
from flametwin.analysis.goal import Goal, plain_statistics
from flametwin.analysis.optimize import Search, optimize
from flametwin.analysis.response import Bands, Response
from flametwin.analysis.statistics import reduce, tabulate
from flametwin.campaign.training import reconcile
from flametwin.cfd_templates import HERE
from flametwin.dataset import with_role
from flametwin.space import Space
from flametwin.storage.workspace import Workspace
from flametwin.surrogates import Twin

SPEED_GOAL = {"minimize": ["std_T", "outlet_NOx"]}  # std_T is the coke oven's β, as a statistic of the field
GRIDS = {5000: [25, 200, 1], 31000: [62, 500, 1]}
REPEATS = 3


def copy_of(template: str, suffix: str = "") -> flametwin.Study:
    folder = data.CACHE / f"opt-{template}{suffix}"
    if not folder.exists():
        shutil.copytree(data.study(template).folder, folder, symlinks=True)
    return flametwin.Study(folder)


def ready_copy(template: str) -> flametwin.Study:
    """With the shipped objectives, and a model."""
    study = copy_of(template)
    shipped = tomllib.loads((HERE / template.replace("-", "_") / "study.toml").read_text())
    data.edit(study, {"optimize": shipped["optimize"], "launcher.cores": 1})
    if not study.status()["models"]:
        study.train()
    return study


def verify(template: str) -> None:
    study = ready_copy(template)
    found = study.optimize(verify=True)
    for front in found.fronts:
        print(f"\n{template} {front.label}: {front.verdict}")
        print("  base, solved:", _numbers(front.solved_base.solved))
        for number, trial in enumerate(front.trials, 1):
            errors = {name: 100 * error for name, error in trial.errors.items()}
            print(
                f"  round {number}, {trial.step:.2f} from the nearest case: predicted", _numbers(trial.predicted.values)
            )
            print("    solved", _numbers(trial.solved or {}), "| miss in %:", _numbers(errors))
        print("  gain in %:", _numbers({name: 100 * gain for name, gain in found.gains(front).items()}))
        print("  at", _numbers(front.optimum.parameters))
    cases = [case for case in study.cases() if case.origin == "optimize"]
    print(f"\n{len(cases)} solves, {sum(case.core_seconds for case in cases):.0f} core-seconds")


def _numbers(values: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in values.items())


class FullFields(Response):
    """The plain way: predict T, and reduce it with numpy. `batch` individuals go into each call of `predict`."""

    def __init__(self, twin: Twin, names: list[str], cases: xr.Dataset, batch: int) -> None:
        super().__init__(twin, names[1:], data=cases)
        self.names, self.batch = names, batch
        self.units[names[0]] = "K"
        self.solved = tabulate(with_role(cases, "train"), names, plain_statistics(["T"]))

    def __call__(self, conditions: np.ndarray) -> Bands:
        rows = []
        for start in range(0, len(conditions), self.batch):
            part = conditions[start : start + self.batch]
            asked = dict(zip(self.space.names, part[0].tolist() if len(part) == 1 else part.T, strict=True))
            found = self.twin.predict(asked, only=["T", self.names[1]]).variables
            field = found["T"].values
            weights = np.isfinite(field) * (found["weights"].values if "weights" in found else 1.0)
            field, total = np.nan_to_num(field), weights.sum(axis=1)
            deviation = field - (np.vecdot(field, weights) / total)[:, None]
            rows.append([np.sqrt(np.vecdot(deviation**2, weights) / total), found[self.names[1]].values])
        return Bands(*[np.hstack(rows).T] * 3)


def stock_search(response: Response, goal: Goal) -> np.ndarray:
    """The objectives on the front that pymoo's own `NSGA2` finds, in the same ranges."""

    class Box(Problem):
        def _evaluate(self, conditions, out):
            out["F"] = response(conditions).mean

    space = response.space
    problem = Box(n_var=len(space.names), n_obj=2, xl=np.array(space.lower), xu=np.array(space.upper))
    return minimize(problem, NSGA2(goal.population), ("n_gen", goal.generations), seed=0).F


def oven_cases(nodes: int) -> tuple[xr.Dataset, Space]:
    study = copy_of("coke-oven", f"-{nodes}")
    data.edit(study, {"extractions.grid.grid.shape": GRIDS[nodes], "extractions.grid.fields": ["T"]})
    reconcile(Workspace(study.folder))
    return study.snapshots("2d", "grid").load(), study.settings.space


def speed(nodes: int) -> None:
    goal, (cases, space) = Goal.of(SPEED_GOAL), oven_cases(nodes)
    twin = flametwin.fit(cases, "pod", space=space)
    response = Response(twin, goal.outputs, data=cases)
    print(f"{cases.sizes['node']} nodes, {goal.population} individuals, {goal.generations} generations")

    def by_fields(batch):
        return Search(FullFields(twin, goal.outputs, cases, batch), goal, space).run()

    runs = [_timed(optimize, twin, cases, **SPEED_GOAL) for _ in range(REPEATS)]
    ours, found = np.median([seconds for seconds, _ in runs]), runs[0][1]
    print(f"  optimize, with the learning of std_T: {ours:.2f} CPU s")
    for name, batch in (("a call each", 1), ("a call for each generation", goal.population)):
        seconds, _ = _timed(by_fields, batch)
        print(f"  a field for each individual, {name}: {seconds:.1f} CPU s, {seconds / ours:.1f} times as long")

    front = np.array([list(point.values.values()) for point in found.fronts[0].points])
    seconds, theirs = _timed(stock_search, response, goal)
    volumes = [HV(ref_point=np.full(2, 1.1))((f - front.min(axis=0)) / np.ptp(front, axis=0)) for f in (front, theirs)]
    print(
        f"  pymoo's NSGA2, std_T already learnt: {seconds:.2f} CPU s; hypervolume {volumes[1]:.4f}, to {volumes[0]:.4f}"
    )

    tests = with_role(cases, "test")
    true, conditions = reduce(tests, "std_T", plain_statistics(["T"])["std_T"]), tests["parameters"].values
    for name, model in (("learnt", response), ("of the predicted field", FullFields(twin, goal.outputs, cases, 100))):
        print(f"  std_T {name}: RMS test error {np.sqrt(np.mean((model(conditions).mean[:, 0] - true) ** 2)):.3f} K")


def _timed(work, *arguments, **options):
    began = time.process_time()
    result = work(*arguments, **options)
    return time.process_time() - began, result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="what", required=True)
    commands.add_parser("verify").add_argument("template", choices=list(data.SIZES))
    commands.add_parser("speed").add_argument("nodes", type=int, choices=list(GRIDS))
    arguments = parser.parse_args()
    verify(arguments.template) if arguments.what == "verify" else speed(arguments.nodes)

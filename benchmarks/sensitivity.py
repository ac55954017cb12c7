"""Sobol indices against the Ishigami function's known values, and the ranking on an OpenFOAM study.

    python benchmarks/sensitivity.py ishigami
    python benchmarks/sensitivity.py coke-oven|grate-furnace|kiln

A study is analysed in the copy that `benchmarks/optimize.py verify` makes.
"""

import sys
import time

import numpy as np
from optimize import ready_copy

import flametwin
from flametwin.analysis.sensitivity import SAMPLES, sensitivity
from flametwin.analysis.variance import shapley_effects, sobol_indices
from flametwin.sampling.design import sobol
from flametwin.space import Space

CASES = 256


def ishigami(x: np.ndarray) -> np.ndarray:
    return (np.sin(x[:, 0]) + 7 * np.sin(x[:, 1]) ** 2 + 0.1 * x[:, 2] ** 4 * np.sin(x[:, 0]))[:, None]


def known_values() -> None:
    space = Space(["x1", "x2", "x3"], [-np.pi] * 3, [np.pi] * 3, [""] * 3, base=[0.0] * 3)
    one, two, joint = 0.5 * (1 + np.pi**4 / 50) ** 2, 7**2 / 8, 8 * np.pi**8 / 22500
    first, total = np.array([[one, two, 0], [one + joint, two, joint]]) / (one + two + joint)
    cases, many = sobol(space, 0, CASES), sobol(space, 0, 8 * SAMPLES)
    solved = flametwin.snapshots(dict(zip(space.names, cases.T, strict=True)), [0], {"f": ishigami(cases)})
    through = sensitivity(flametwin.fit(solved, "pod", space=space), solved, outputs="mean_f").indices
    known = {"first": first, "total": total, "shapley": (first + total) / 2}
    print("exact", {name: values.round(4).tolist() for name, values in known.items()})
    for label, found in {
        "Sobol, of the function": sobol_indices(ishigami, space, SAMPLES, 0),
        f"Sobol, of a twin of {CASES} cases": {name: through[name].values for name in through},
        "Shapley, of the function": shapley_effects(many, ishigami(many), 0),
    }.items():
        for name in known.keys() & found.keys():
            values, errors = found[name][0], found[f"{name}_error"][0]
            print(
                f"{label}: {name} {values.round(4)} ± {errors.round(3)}; off by {abs(values - known[name]).max():.4f}"
            )


def ranking(template: str) -> None:
    study = ready_copy(template)
    began = time.process_time()
    found = study.sensitivity(study.settings.optimize.outputs)
    print(f"{time.process_time() - began:.0f} CPU s, with the report. {found.indices.attrs['method']}", *found.warnings)
    for row in found.rows():
        print(*(f"{key} {value:.3f}" if isinstance(value, float) else value for key, value in row.items()), sep="  ")
    print("Out-of-bag R² of the forests:", found.indices["forest_r2"].values.round(2))


if __name__ == "__main__":
    for name in sys.argv[1:] or ["ishigami"]:
        known_values() if name == "ishigami" else ranking(name)

"""Ten placed thermocouples against ten random ones, on the OpenFOAM studies of data.py.

python benchmarks/sensors.py [NAME]...    error, coverage and faults; by default on all the stores
python benchmarks/sensors.py --nodes N    the cost of reading sensors, on made-up fields of N nodes
"""

import argparse
import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr
from data import CACHE

import flametwin
from flametwin.analysis.sensors import assess, place_sensors, random_sensors, readings_of
from flametwin.dataset import field_names, with_role
from flametwin.surrogates.ensemble import Ensemble

STORES = {
    "kiln": ["kiln/snapshots/wedge/plane"],
    "coke-oven": ["coke-oven/snapshots/2d/grid"],
    "coke-oven-moving": ["coke-oven/snapshots/2d/plane"],
    "furnace-2d": ["grate-furnace/snapshots/2d/plane"],
    "furnace-3d": ["grate-furnace/snapshots/2d/plane", "grate-furnace/snapshots/3d/plane"],
}
SENSORS, NOISE, LAYOUTS, DRAWS = 10, 5.0, 50, 20
FAULTS = (50, 100, 200)  # K


def trained(name: str) -> tuple[flametwin.Twin, xr.Dataset]:
    """A `pod` twin of T, O2 and the scalars, and its test cases."""
    stores = [xr.open_zarr(CACHE / f"{path}.zarr", chunks=None, consolidated=False) for path in STORES[name]]
    stores = [store.drop_vars(set(field_names(store)) - {"T", "O2"}).load() for store in stores]
    return flametwin.fit(stores, "pod"), with_role(stores[-1], "test")


def compare(twin: flametwin.Twin, tests: xr.Dataset) -> None:
    placed = place_sensors(twin, SENSORS, noise=NOISE)
    scores = assess(placed, tests, draws=DRAWS)
    errors = [
        assess(other, tests, only=["T"], inputs=["readings"], draws=DRAWS)["readings"]["T"]["error"]
        for other in random_sensors(placed, LAYOUTS)
    ]
    ratio = scores["readings"]["T"]["error"] / np.median(errors)
    print(f"  random: median {np.median(errors):.3f}, best {min(errors):.3f}; placed over random {ratio:.3f}")
    for kind, outputs in scores.items():
        shown = (f"{name} {s['error']:.3f} ({s['coverage']:.0%})" for name, s in outputs.items())
        print(f"  {kind:<10} {outputs['T']['rms']:.2f} K: {', '.join(shown)}")
    faults(placed, tests)


def faults(twin: flametwin.Twin, tests: xr.Dataset) -> None:
    """Each sensor in turn is off, in each direction, in each test case."""
    rows = np.repeat(np.arange(tests.sizes["case"]), 2 * SENSORS)
    sound = readings_of(twin, tests)[rows] + NOISE * np.random.default_rng(1).standard_normal((len(rows), SENSORS))
    signs = np.resize(np.vstack([np.eye(SENSORS), -np.eye(SENSORS)]), sound.shape)
    for kind, conditions in (("readings", None), ("both", tests["parameters"].to_pandas().iloc[rows])):
        shown = []
        for label, readings in (
            ("sound", sound),
            ("in °C", sound - 273.15),
            ("one missing", np.where(signs, np.nan, sound)),
            *((f"{size} K", sound + size * signs) for size in FAULTS),
        ):
            found = twin.predict(conditions, sensors=readings, extrapolate=True, only="T")
            flags = found["sensor_fault"].values
            squares = (found["T"].values - tests["T"].values[rows]) ** 2
            weights = np.broadcast_to(tests["weights"].values if "weights" in tests else 1.0, tests["T"].shape)[rows]
            rms = np.sqrt(np.nansum(squares * weights) / np.sum(np.isfinite(squares) * weights))
            blamed = np.ones_like(flags) if label == "sound" else signs == 0
            right, wrong = (flags & ~blamed).any(axis=1).mean(), (flags & blamed).any(axis=1).mean()
            refused = found["sensor_unfamiliar"].values.mean()
            shown.append(f"{label}: {rms:.1f} K, found {right:.0%}, blamed another {wrong:.1%}, refused {refused:.0%}")
        print(f"  {kind}: ", *shown, sep="\n    ")


def cost(nodes: int, cases: int = 48) -> None:
    """One field of a hot spot that moves through a cube."""
    rng = np.random.default_rng(0)
    points, unit = rng.random((nodes, 3), np.float32), rng.random((cases + 4, 4), np.float32)
    heat = np.array([(1 + u[3]) * np.exp(-8 * ((points - 0.3 - 0.4 * u[:3]) ** 2).sum(axis=1)) for u in unit])
    data = flametwin.snapshots(dict(zip("abcd", unit.T, strict=True)), points, {"T": 600 + 500 * heat})
    del heat
    spent, plain = [], Ensemble.fit

    def timed(*arguments: object) -> Ensemble:
        start, found = time.process_time(), plain(*arguments)
        spent.append(time.process_time() - start)
        return found

    Ensemble.fit = timed
    clock = [time.process_time()]
    twin = flametwin.fit(data.isel(case=slice(cases)), "pod")
    clock.append(time.process_time())
    placed = place_sensors(twin)
    clock.append(time.process_time())
    readings = readings_of(placed, data.isel(case=slice(cases, None)))
    for _ in range(2):
        placed.predict(sensors=readings[0])
        clock.append(time.process_time())
    fit, placing, first, later = np.diff(clock)
    print(f"fit {fit:.1f} s, of which {spent[0]:.1f} s for sensors; placing {placing:.1f} s")
    print(f"first prediction {first:.1f} s, then {later:.3f} s")
    print(assess(placed, data.isel(case=slice(cases, None)), draws=1))
    with tempfile.TemporaryDirectory() as folder:
        sizes = []
        for saved in (twin, replace(twin, ensemble=None)):
            saved.save(folder)
            sizes.append(sum(path.stat().st_size for path in Path(folder).iterdir()) / 1e6)
    print(f"{sizes[0]:.0f} MB on disk, of which {sizes[0] - sizes[1]:.1f} MB for sensors")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(STORES))
    parser.add_argument("--nodes", type=int)
    arguments = parser.parse_args()
    if arguments.nodes:
        cost(arguments.nodes)
    for name in [] if arguments.nodes else arguments.names or STORES:
        print(name)
        compare(*trained(name))

"""How fast the explorer redraws in headless Chromium, on made-up twins of 11 parameters and 3 scalars.

    python benchmarks/explorer.py [MESH:NODES]...

MESH is cells, moving, cloud, lattice or volume. A slider moves at every screen refresh, as in a drag. A frame counts
once its field is on the canvas, and its delay runs from the slider's input to the next refresh after that.
"""

import shutil
import sys
import tempfile
import time
from typing import Any

import numpy as np
import psutil
import xarray as xr
from playwright.sync_api import Browser, sync_playwright

import flametwin
from flametwin.report.explorer.server import Explorer

CASES, PARAMETERS, SECONDS = 16, 11, 4

DRAG = """async (seconds) => {
  const slider = document.querySelector("#sliders input[type=range]");
  const box = document.querySelector("#sliders input[type=number]");
  const inputs = new Map(), delays = [], start = performance.now();
  document.getElementById("figure").addEventListener("drawn", ({ detail }) => {
    const input = inputs.get(detail[0]);
    requestAnimationFrame(() => setTimeout(() => delays.push(performance.now() - input)));
  });
  for (let step = 0; performance.now() - start < 1000 * seconds; step++) {
    const now = performance.now();
    slider.value = 0.2 + (step % 60) / 100;
    slider.dispatchEvent(new Event("input"));
    inputs.set(box.valueAsNumber, now);
    await new Promise(requestAnimationFrame);
  }
  return delays;
}"""


def snapshots(mesh: str, nodes: int) -> xr.Dataset:
    """A flame in a square or a cube, which fills the page's figure."""
    random = np.random.default_rng(0)
    unit = random.random((CASES, PARAMETERS), np.float32)
    unit[:, 0] = np.linspace(0, 1, CASES)
    axes = 3 if mesh in ("lattice", "volume") else 2
    side = int(np.ceil(nodes ** (1 / axes)))
    points = (np.indices([side] * axes, np.float32).reshape(axes, -1).T + 0.5) / side
    if mesh in ("cloud", "volume"):
        points = random.random(points.shape, np.float32)
    x, y = points.T[:2]
    heat = np.array(
        [np.exp(-(((x - 0.3 - 0.4 * a) / 0.3) ** 2) - ((y - 0.5) / (0.2 + b / 5)) ** 2) for a, b, *_ in unit]
    )
    stretch = 1 + unit[:, :1, None] * np.float32([0, 0.1]) if mesh == "moving" else 1
    data = flametwin.snapshots(
        {f"p{index}": column for index, column in enumerate(unit.T)},
        points * stretch,
        {"T": 400 + 1600 * heat},
        scalars={f"s{index}": np.exp(unit[:, index]) for index in range(3)},
    )
    if mesh in ("cells", "moving"):
        vertices = np.indices((side + 1, side + 1), np.float32).reshape(2, -1).T / side * stretch
        first = (np.arange(side)[:, None] * (side + 1) + np.arange(side, dtype=np.int32)).reshape(-1, 1)
        data["vertices"] = (("case", "vertex", "axis")[-vertices.ndim :], vertices)
        halves = np.array([0, 1, side + 2, 0, side + 2, side + 1])
        data["triangles"] = (("triangle", "corner"), (first + halves).reshape(-1, 3).astype(np.int32))
        data["triangle_nodes"] = ("triangle", np.arange(2 * side**2, dtype=np.int32) // 2)
    return data.assign_attrs(association="cells", mock=True)


def cpu_seconds() -> Any:
    """Of the server, which runs in this process, and of Chromium."""
    browser = [child for child in psutil.Process().children(recursive=True) if "chrom" in child.name()]
    return np.array([time.process_time(), sum(sum(child.cpu_times()[:2]) for child in browser)])


def measure(browser: Browser, mesh: str, nodes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        flametwin.fit(snapshots(mesh, nodes), "pod").save(folder)
        start = time.perf_counter()
        with Explorer(folder) as explorer, browser.new_page(viewport={"width": 1440, "height": 900}) as page:
            page.goto(explorer.url)
            page.wait_for_selector("body[data-state=settled]", timeout=120_000)
            ready, before = time.perf_counter() - start, cpu_seconds()
            delays = page.evaluate(DRAG, SECONDS)
            server, chromium = 1000 * (cpu_seconds() - before) / len(delays)
            print(
                f"{mesh}, {explorer.source.current().description['mesh']['nodes']:,} nodes: "
                f"{len(delays) / SECONDS:.0f} frames/s, median delay {np.median(delays):.0f} ms; "
                f"CPU a frame {server:.1f} ms in the server and {chromium:.1f} ms in Chromium; "
                f"first frame after {ready:.1f} s; load average {psutil.getloadavg()[0]:.1f}"
            )


if __name__ == "__main__":
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for item in sys.argv[1:] or ["cells:31000", "cloud:31000", "moving:31000", "lattice:2600000"]:
            kind, _, count = item.partition(":")
            measure(launched, kind, int(count))

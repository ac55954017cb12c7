import io
import re
from dataclasses import replace

import numpy as np
import pytest
from explorer.meshes import MESHES, study_with, temperature
from PIL import Image
from playwright.sync_api import expect
from support import edit
from toy import flame, grid

import flametwin
from flametwin.analysis.fronts import Front, Optimization, Point
from flametwin.space import Space
from flametwin.storage.optimization import save_optimization

expect.set_options(timeout=60_000)


class Visitor:
    """Someone at the page. A script's error, or a request to anywhere else, goes into `faults`."""

    def __init__(self, browser):
        self.page, self.faults = browser.new_page(viewport={"width": 1250, "height": 600}), []
        self.address = ("file:",)
        self.page.set_default_timeout(60_000)
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("request", lambda sent: sent.url.startswith(self.address) or self.faults.append(sent.url))

    def open(self, explorer, url=None):
        self.address += (explorer.address,)
        self.page.goto(url or explorer.url, wait_until="commit")
        self.settle()
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        return self.settle()

    def settle(self, state="settled"):
        expect(self.page.locator("body")).to_have_attribute("data-state", state)
        return self.page

    def slider(self, name):
        return self.page.get_by_role("slider", name=name, exact=True)

    def slide(self, state="settled", **values):
        for name, value in values.items():
            self.slider(name).fill(str(value))
        self.settle(state)

    def values(self):
        return {
            box.get_attribute("aria-label"): float(box.input_value())
            for box in self.page.locator("#sliders [type=range]").all()
        }

    def pixels(self):
        return np.asarray(Image.open(io.BytesIO(self.page.locator("#stage").screenshot())).convert("RGB"), int)

    def point_at(self, across, up, target="#picture"):
        """The numbers beside the pointer: the value, then the place."""
        box = self.page.locator(target).bounding_box()
        self.page.mouse.move(box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"])
        text = self.page.locator("#pointer").inner_text().replace("−", "-")
        return [float(number) for number in re.findall(r"= (\S+)", text)]


@pytest.fixture
def visitor(browser):
    yield (visitor := Visitor(browser))
    assert visitor.faults == []


def test_moving_a_slider_changes_the_field(visitor, serve, twin):
    explorer = serve(twin)
    page = visitor.open(explorer, (explorer.private / "open.html").as_uri())
    assert page.url == f"{explorer.address}/" and not page.context.cookies()
    expect(page.locator("#mock")).to_be_visible()
    before, track = visitor.pixels(), visitor.slider("air").bounding_box()
    page.mouse.move(track["x"] + track["width"] / 2, track["y"] + track["height"] / 2)
    page.mouse.down()
    page.mouse.move(track["x"] + track["width"] + 5, track["y"], steps=20)
    page.mouse.up()
    visitor.settle()
    assert visitor.values() == {"feed": 2.5, "air": 1}
    assert (np.abs(visitor.pixels() - before).sum(axis=2) > 30).mean() > 0.1

    moved, base, node = twin.predict({"air": 1}).isel(case=0), twin.predict().isel(case=0), 5 * 20 + 13
    expect(page.locator(".scalar b")).to_have_text(re.compile(f"^{int(moved['NOx'])}"))
    for field, mode, expected in (
        ("T", "value", moved["T"]),
        ("T", "difference", moved["T"] - base["T"]),
        ("T", "uncertainty", (moved["T_upper"] - moved["T_lower"]) / 2),
        ("O2", "difference", moved["O2"] - base["O2"]),
        ("Uz", "value", moved["Uz"]),
    ):
        page.select_option("#field", field)
        page.select_option("#mode", mode)
        visitor.settle()
        assert visitor.point_at(5 / 11, 13 / 19)[0] == pytest.approx(float(expected[node]), rel=6e-3)
    with page.expect_download() as download:
        page.click("#save")
    assert Image.open(download.value.path()).width == before.shape[1]


def test_no_field_stands_under_values_that_are_not_its_own(visitor, serve, twin):
    explorer = serve(twin)
    page = visitor.open(explorer)
    base = visitor.pixels()
    visitor.slide("refused", air=1, feed=3)
    expect(page.locator("#problem")).to_contain_text("break the constraint feed + air <= 3.8")
    for part in ("#picture", "#figure", "#scalars"):
        expect(page.locator(part)).to_be_hidden()

    visitor.slide(air=0)
    held = []
    page.route("**/page/frame", lambda route: held.append(route) if not held else route.continue_())
    visitor.slide("slow", feed=2)
    visitor.slide("slow", feed=2.5, air=0.5)
    held[0].continue_()
    visitor.settle()
    assert (visitor.pixels() == base).all()

    page.get_by_label("Value of air").fill("1.2")
    page.keyboard.press("Enter")
    expect(page.locator("#problem")).to_contain_text("outside the range")
    page.check("#extrapolate")
    visitor.settle()
    assert (np.abs(visitor.pixels()[42:58] - [178, 34, 34]).sum(axis=2) < 60).sum() > 500  # the warning, in red

    explorer.close()
    visitor.slide("refused", air=0.2)
    expect(page.locator("#problem")).to_contain_text("does not answer")


def test_shares_keep_summing_to_one_and_names_stay_text(visitor, serve, tmp_path):
    markup = '<img src="x" onerror="throw 1">'
    shares = np.random.default_rng(0).dirichlet([5, 5, 5], 8)
    names, fields = ["a", "b", markup], {markup: shares @ np.random.default_rng(1).random((3, 36))}
    data = flametwin.snapshots(dict(zip(names, shares.T, strict=True)), grid(6, 6), fields, units={markup: markup})
    space = Space(names, [0.1, 0.2, 0.1], [0.9, 0.5, 0.6], [markup] * 3, [0.4, 0.3, 0.3], shares=[names])
    study, _ = study_with(tmp_path / "k", flametwin.fit(data, "pod", space=space))
    edit(study, {"name": markup})
    page = visitor.open(serve(study.folder))
    for value, expected in (
        (0.5, [0.5, 0.25, 0.25]),
        (0.65, [0.65, 0.2, 0.15]),
        (0.9, [0.7, 0.2, 0.1]),
        (0.4, space.base),
    ):
        visitor.slide(a=value)
        assert list(visitor.values().values()) == pytest.approx(expected)
    assert page.inner_text("h1") == page.input_value("#field") == markup and not page.locator("img").count()


def test_the_page_follows_the_study(visitor, serve, twin, tmp_path):
    hotter = flame(6, shape=(5, 5))
    hotter["T"] += 1000
    study, registry = study_with(tmp_path / "k", twin, flametwin.fit(hotter, "pod", space=twin.space))
    page = visitor.open(serve(study.folder))
    expect(page.locator("#pareto")).to_be_hidden()
    values = [{"NOx": 100 + 50 * step, "max_T": 2000 - 100 * step} for step in range(3)]
    points = [Point({"feed": 2.1 + step / 4, "air": 0.123456}, *[values[step]] * 3) for step in range(3)]
    front = Front("", {}, points, replace(points[0], values={"NOx": 200, "max_T": 2000}), 0, 0)
    save_optimization(study.folder, Optimization({"NOx": "min", "max_T": "min"}, [], {}, [front], "pod", True))
    page.locator("#front").click(position={"x": 155, "y": 100})
    visitor.settle()
    assert visitor.values() == pytest.approx(points[1].parameters)

    registry.promote(registry.versions()[1])
    expect(page.locator("#about")).to_contain_text("version 2")
    visitor.settle()
    assert visitor.values() == pytest.approx(points[1].parameters)
    assert 1380 < visitor.point_at(0.02, 0.98)[0] < 1450


def test_every_kind_of_mesh_shows_the_right_value_under_the_pointer(visitor, serve):
    for name in ("cells", "moving", "masked", "cloud", "lattice", "surface", "line"):
        twin = flametwin.fit(MESHES[name](), "pod")
        page = visitor.open(serve(twin))
        visitor.slide(feed=2.7, air=0.7)
        if name == "lattice":
            page.select_option("#axis", "0")
            page.fill("#position", "0.875")
        if name == "surface":
            page.select_option("#axis", "2")
        if name == "cloud":
            box = page.locator("#picture").bounding_box()
            page.mouse.move(box["x"] + 5, box["y"] + 5)
            page.mouse.down()
            page.mouse.move(box["x"] + box["width"] / 4, box["y"] + box["height"] / 4)
            page.mouse.up()
        visitor.settle()
        value, *place = visitor.point_at(0.85, 0.5, "#figure" if name == "line" else "#picture")
        point = {"lattice": [0.875, *place], "surface": [*place, 0.9]}.get(name, place)
        assert value == pytest.approx(temperature(np.array(point), 2.7, 0.7), abs=25), name
        assert name != "cloud" or place[0] < 0.25
        if name == "masked":
            visitor.point_at(0.5, 0.5)
            expect(page.locator("#pointer")).to_contain_text("Solid")

import re
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import pytest
from explorer.meshes import MESHES, study_with
from support import command, edit, wait_for
from toy import flame

import flametwin
from flametwin.region import Region
from flametwin.report.explorer import guard
from flametwin.report.explorer.predictions import Answer
from flametwin.report.explorer.scene import Scene
from flametwin.report.explorer.server import Explorer


def ask(explorer, **question):
    response = explorer.client.post("/api/predict", json=question)
    assert response.status_code == 200, response.text
    return Answer.model_validate_json(response.content)


@pytest.mark.parametrize(
    "question",
    [
        {},
        {"conditions": {"feed": [2.1, 2.9], "air": 0.3}, "only": ["T", "NOx"]},
        {"conditions": {"feed": [2.1, 2.9]}, "points": [[0.5, 0.5], [0.2, 0.71]]},
        {"only": ["NOx"]},
    ],
)
def test_answers_are_the_twins_own(serve, twin, question):
    answer, expected = ask(serve(twin), **question), twin.predict(**question)
    outputs = answer.fields | answer.scalars
    assert set(outputs) == set(question.get("only", [*twin.fields, *twin.scalars]))
    for name, band in outputs.items():
        assert band.unit == expected[name].attrs["units"]
        assert np.allclose(
            [band.value, band.lower, band.upper], [expected[name + end] for end in ("", "_lower", "_upper")]
        )
    assert answer.points == (expected["points"].values.tolist() if answer.fields else None)
    assert answer.mock and not any(answer.extrapolated)


def test_solids_are_null_and_extrapolation_is_marked(serve):
    twin = flametwin.fit(MESHES["masked"](), "pod")
    answer = ask(serve(twin), conditions={"feed": [2.5, 4], "air": 0.5}, extrapolate=True, only=["T"])
    assert answer.extrapolated == [False, True]
    assert [value is None for value in answer.fields["T"].value[0]] == (~MESHES["masked"]()["mask"][0]).values.tolist()


def test_readings_are_taken_in_order_or_by_name(serve, twin):
    explorer = serve(twin)
    sensors = explorer.client.get("/api/sensors").json()
    truth = twin.predict({"feed": 2.7, "air": 0.3}, points=[sensor["position"] for sensor in sensors])
    readings = [None, *truth["T"].values[0, 1:].tolist()]
    expected = twin.predict(sensors=readings)["T"]
    for given in ([readings], {sensor["name"]: value for sensor, value in zip(sensors, readings, strict=True)}):
        answer = ask(explorer, sensors=given, only=["T"])
        assert np.allclose(answer.fields["T"].value, expected)
        assert answer.sensors.fault == [[False] * len(sensors)] and answer.conditions["feed"] == [None]


def test_readings_are_of_the_sensors_that_the_study_has_now(serve, twin, tmp_path):
    study, _ = study_with(tmp_path / "k", twin)
    explorer = serve(study.folder)
    for x in (0.3, 0.6):
        edit(study, {"sensors.installed": {"TC1": {"position": [0.5, x, 0]}}})
        assert explorer.client.get("/api/sensors").json() == [
            {"name": "TC1", "position": [0.5, x], "field": "T", "noise": 5}
        ]
        answer = ask(explorer, sensors={"TC1": [1700, 1750]}, only=["T"])
        assert np.allclose(answer.fields["T"].value, study.predict(sensors={"TC1": [1700, 1750]})["T"])


def test_bad_questions_are_told_what_is_wrong(serve, twin):
    client = serve(twin).client
    for body, status, words in [
        ('{"conditions": {"fed": 2.5}}', 422, "did you mean 'feed'"),
        ('{"conditions": {"feed": 9}}', 422, "outside the range 2 to 3 kg/s"),
        ('{"conditions": {"feed": 3, "air": 1}}', 422, "break the constraint feed + air <= 3.8"),
        ('{"conditions": {"feed": [2.5, "x"]}}', 422, "conditions['feed'][1]: Input should be a valid number"),
        ('{"conditions": {"feed": NaN}}', 422, "conditions['feed']: Input should be a finite number"),
        ('{"conditions": {"feed": true}}', 422, "valid number"),
        ('{"conditions": {"feed": []}}', 422, "one finite number for each case"),
        ('{"conditions": {"feed": [2, 3], "air": [0, 0, 0]}}', 422, "different numbers of values"),
        ('{"condition": {}}', 422, "did you mean 'conditions'"),
        ('{"feed": 2.5}', 422, "there is no key 'feed'"),
        ('{"only": ["CO"]}', 422, "does not predict 'CO'"),
        ('{"points": [[5, 5]]}', 422, "outside the domain"),
        ('{"points": [[0.5], [0.5, 0.5]]}', 422, "rows of 2"),
        ('{"sensors": [1, 2]}', 422, "one for each sensor"),
        ('{"conditions": ', 422, "not JSON"),
        ("[]", 422, "the body: "),
        ("", 422, "the body: "),
        (f'{{"conditions": {{"feed": {[2] * 100_001}}}, "only": ["NOx"]}}', 413, "100,001 cases, and the limit is"),
        (f'{{"conditions": {{"feed": {[2] * 20_000}}}}}', 413, "numbers in the answer"),
    ]:
        response = client.post("/api/predict", content=body, headers={"Content-Type": "application/json"})
        assert response.status_code == status and words in response.json()["detail"], (body[:50], response.text)


def test_bodies_are_checked_before_they_are_read(serve, twin, monkeypatch):
    monkeypatch.setattr(guard, "MOST_BYTES", 10)
    client = serve(twin).client
    assert client.post("/api/predict", json={"only": ["NOx"]}).status_code == 413
    assert client.post("/api/predict", data={"a": 1}).status_code == 415
    assert client.post("/api/predict", content=iter([b"{}"])).status_code == 411


def test_only_the_pages_own_files_are_served_without_the_secret(serve, twin):
    explorer = serve(twin)
    secret = explorer.url.partition("#")[2]
    assert explorer.address.startswith("http://127.0.0.1:") and secret not in repr(explorer)
    for headers in ({}, {"Authorization": f"Bearer {secret[:-1]}"}, {"Cookie": f"secret={secret}"}):
        with httpx.Client(base_url=explorer.address, headers=headers, trust_env=False) as client:
            for path in ("/api/model", "/api/sensors", "/page/news", "/openapi.json", "/unknown"):
                assert client.get(path).status_code == 401
            assert {client.post(path, json={}).status_code for path in ("/api/predict", "/page/frame")} == {401}
            page = client.get("/")
            assert page.status_code == 200 and "set-cookie" not in page.headers and secret not in page.text


def test_a_tunnels_own_port_is_accepted(serve, twin):
    client = serve(twin).client
    assert {client.get(path, headers={"Host": "localhost:9000"}).status_code for path in ("/", "/api/model")} == {200}


@pytest.mark.parametrize(
    "limits",
    [
        {"inequalities": ["air > 0.8"], "base": None},
        {"region": Region.around(np.linspace([2, 0.7], [2.3, 1], 20), [2, 0], [3, 1])},
        {"shares": [["feed", "air"]], "lower": [0.1, 0.1], "upper": [0.9, 0.5], "base": None},
    ],
)
def test_the_page_starts_at_a_feasible_case_and_says_when_it_is_not_the_base(twin, limits):
    scene = Scene(replace(twin, space=replace(twin.space, **limits)))
    assert scene.twin.space.feasible(np.array([scene.base])).all()
    assert scene.base_name.startswith("a feasible case near")


def test_the_secret_reaches_the_browser_through_a_private_file(serve, twin, monkeypatch):
    explorer, opened = serve(twin), []
    monkeypatch.setattr("webbrowser.open", opened.append)
    explorer.open()
    assert opened == [(explorer.private / "open.html").as_uri()]
    assert [path.stat().st_mode & 0o077 for path in (explorer.private, *explorer.private.iterdir())] == [0] * 4
    explorer.close()
    assert not explorer.private.exists()


def test_the_description_stands_alone(serve, twin):
    client = serve(twin).client
    description = client.get("/openapi.json")
    assert set(description.json()["paths"]) == {"/api/model", "/api/sensors", "/api/predict"}
    assert "100,000 cases" in description.json()["paths"]["/api/predict"]["post"]["description"]
    assert all(link.startswith("#/") for link in re.findall(r'"\$ref":"(.*?)"', description.text))
    assert client.get("/docs").status_code == 404


def test_a_promotion_or_a_rollback_is_served_at_once(serve, twin, tmp_path):
    twins = {1: twin, 2: flametwin.fit(flame(5, shape=(5, 5)), "pod", space=twin.space)}
    study, registry = study_with(tmp_path / "k", *twins.values())
    explorer = serve(study.folder)
    for number in (1, 2, 1):
        registry.promote(registry.versions()[number - 1])
        answer = ask(explorer)
        assert answer.model["version"] == number
        assert np.allclose(answer.fields["T"].value, twins[number].predict()["T"])
    (registry.root / "pod/2/twin.json").write_text("{")
    registry.promote(registry.versions()[1])
    response = explorer.client.post("/api/predict", json={})
    assert response.status_code == 503 and "damaged" in response.json()["detail"]
    registry.promote(registry.versions()[0])
    assert ask(explorer).model["version"] == 1


def test_what_cannot_be_served_is_refused_at_the_start(mock, twin, tmp_path):
    with pytest.raises(flametwin.FlametwinError, match="no model yet"):
        mock.explore()
    with pytest.raises(flametwin.FlametwinError, match="give a study, or a saved twin"):
        Explorer(tmp_path)
    twin.save(tmp_path / "twin")
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(flametwin.FlametwinError, match="choose another"),
    ):
        Explorer(tmp_path / "twin", taken.getsockname()[1])


def test_the_command_keeps_its_secret_out_of_a_shared_log_and_loads_no_prefect(twin, tmp_path):
    study, _ = study_with(tmp_path / "k", twin)
    log, imports = tmp_path / "job.log", tmp_path / "imports"
    words = [sys.executable, "-X", "importtime", *command("explore", study.folder)[1:]]
    with log.open("w") as out, imports.open("w") as errors:
        log.chmod(0o644)
        process = subprocess.Popen(words, stdout=out, stderr=errors)
    try:
        wait_for(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None)
        link = Path(re.search("the link in (.*)", log.read_text())[1])
        address, secret = link.read_text().strip().split("#")
        model = httpx.get(f"{address}api/model", headers={"Authorization": f"Bearer {secret}"}, trust_env=False)
    finally:
        process.terminate()
    assert process.wait() == 0 and not link.exists()
    assert model.json()["title"] == "Rotary kiln"
    assert secret not in log.read_text() and "Mock data" in log.read_text()
    assert not re.search(r"(?m)\| +(prefect|torch|vtkmodules)$", imports.read_text())

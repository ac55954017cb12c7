"""The autoencoder's two presets, and its comparisons."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from toy import flame

from flametwin.dataset import with_role
from flametwin.errors import FlametwinError
from flametwin.surrogates import fit, load
from flametwin.surrogates.autoencoder import fast, paper
from flametwin.surrogates.autoencoder.comparisons import Comparison
from flametwin.surrogates.autoencoder.decoder import Hidden, Layer
from flametwin.surrogates.neural.scaling import Scaler
from flametwin.surrogates.validation import score

DATA = flame(32, tests=8)[["parameters", "points", "weights", "role", "T", "O2"]]
TRAIN, TEST = with_role(DATA, "train"), with_role(DATA, "test")
AT = {"feed": [2.2, 2.8], "air": 0.4}


def test_the_paper_network_is_that_of_table_10():
    with torch.device("meta"):
        encoder, decoder = paper.dense_network(31410, 6)
    sizes = [31410, 1024, 512, 256, 128, 6]
    for half, expected in ((encoder, sizes), (decoder, sizes[::-1])):
        assert [type(m) for m in half] == [nn.Linear, nn.BatchNorm1d, nn.ReLU, nn.Dropout] * 4 + [nn.Linear]
        assert [half[0].in_features, *(m.out_features for m in half[::4])] == expected
        assert {m.p for m in half[3::4]} == {0.05}


def test_the_exported_decoder_is_the_trained_one():
    torch.manual_seed(0)
    decoder = paper.dense_network(30, 3)[1]
    decoder(5 * torch.randn(8, 3))  # moves batch norm's statistics
    scaler = Scaler.fit(np.random.default_rng(0).normal(900, 50, (5, 30)).astype(np.float32))
    latents = torch.randn(4, 3)
    expected = scaler.unscale(decoder.eval()(latents).detach().numpy())
    np.testing.assert_allclose(paper.exported(decoder, scaler)(latents.numpy()), expected, rtol=1e-6)


def test_the_paper_preset_learns_and_saves(tmp_path):
    twin = fit(DATA, "autoencoder", preset="paper", epochs=30)
    assert twin.model.latent == {"T": 6} and score(twin, TEST)["error"] < 0.7
    twin.save(tmp_path)
    assert load(tmp_path).predict(AT).identical(twin.predict(AT))


@given(st.integers(2, 70))
def test_the_convolutional_network_gives_back_every_node(nodes):
    assert paper.convolutional_network(nodes, 3)(torch.ones(2, nodes)).shape == (2, nodes)


def test_two_latents_hold_two_parameters_where_two_modes_do_not():
    comparison = Comparison(TRAIN, TEST)
    linear, curved = (comparison.sweep([2], method)[2] for method in ("pod", "fast"))
    assert curved["error"] < 0.25 * linear["error"]
    assert comparison.sweep([23], "pod")[23]["error"] < 1e-3


def test_the_solved_layers_error_is_that_of_really_leaving_each_case_out(monkeypatch):
    monkeypatch.setattr(fast, "RIDGES", [1e-2])
    rng = np.random.default_rng(0)
    hidden = Hidden([Layer(rng.normal(size=(2, 20)), rng.normal(size=20))], "tanh")
    latents, targets = rng.normal(size=(9, 2)), rng.normal(size=(9, 4))
    predicted = latents + 0.1 * rng.normal(size=(9, 2))
    found = []
    for row, z in enumerate(predicted):
        others = np.arange(9) != row
        layer, _ = fast.solve(hidden, latents[others], predicted[others], targets[others])
        found.append(layer(np.concatenate([z, hidden(z)])))
    assert fast.solve(hidden, latents, predicted, targets)[1] == pytest.approx(np.linalg.norm(found - targets))


def test_the_sweep_comes_near_pod_without_regions_for_each_field_asked(monkeypatch):
    monkeypatch.setattr("flametwin.surrogates.dividing.WORK", 0)
    twin = fit(DATA, "autoencoder", fields=["O2", "T"], epochs=15)
    assert list(twin.model.latent) == ["T", "O2"] and not twin.rest.outputs
    found, reference = (score(each, TEST)["fields"] for each in (twin, fit(DATA, "pod")))
    assert twin.model.latent["T"] > 2 and found["T"]["coverage"] == pytest.approx(reference["T"]["coverage"], abs=0.1)
    assert all(found[name]["error"] < 1.25 * reference[name]["error"] for name in ("T", "O2"))


def test_the_sweep_stops_at_the_size_that_the_data_needs():
    data = TRAIN.drop_vars("O2")
    feed, air = data["parameters"].values.T
    noise = np.random.default_rng(0).normal(size=(24, 240)) + 30 * np.random.default_rng(1).normal(size=(24, 1))
    data["T"] = data["T"].copy(
        data=1000 + noise + 100 * feed[:, None] + 500 * air[:, None] * data["points"].values[:, 0]
    )
    assert fit(data, "autoencoder", epochs=3).model.latent == {"T": 2}


def test_a_field_that_differs_in_one_case_alone_is_fitted():
    data = TRAIN.isel(case=slice(8)).drop_vars("O2").copy(deep=True)
    data["T"][1:] = data["T"][1]
    assert np.isfinite(fit(data, "autoencoder", latent=3, epochs=2).predict(AT)["T_upper"]).all()


def test_a_killed_fit_resumes_after_its_finished_stages(tmp_path):
    labels = []

    def kill(done, total, label):
        if "4 latents" in label:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(DATA, "autoencoder", epochs=3, checkpoint=tmp_path, progress=kill)
    twin = fit(DATA, "autoencoder", epochs=3, checkpoint=tmp_path, progress=lambda *p: labels.append(p[2]))
    assert labels[0] == "autoencoder: T, 4 latents, fold 1"
    assert twin.predict(AT).identical(fit(DATA, "autoencoder", epochs=3).predict(AT))


def test_a_loaded_twin_predicts_without_torch(tmp_path):
    fit(DATA, "autoencoder", latent=2, epochs=1).save(tmp_path)
    script = f"import sys; from flametwin.surrogates import load; load(sys.argv[1]).predict({AT}); "
    subprocess.run([sys.executable, "-c", script + "assert 'torch' not in sys.modules", tmp_path], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"latent": 0}, "latent is 0"),
        ({"latent": 10**9}, "latent is 1000000000"),
        ({"latent": {"O2": 3}}, "no field with an autoencoder named 'O2'"),
        ({"fields": ["t"]}, "did you mean 'T'"),
        ({"fields": []}, "fields is empty"),
        ({"regressor": "forest"}, "'gp', 'tabpfn'"),
        ({"weights": "v2.ckpt"}, 'add regressor="tabpfn"'),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(FlametwinError, match=message):
        fit(DATA, "autoencoder", **options)


def test_the_paper_preset_refuses_a_mesh_that_would_fill_the_memory():
    with pytest.raises(FlametwinError, match="use the fast preset"):
        paper.dense_network(10**6, 6)

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flametwin import FlametwinError
from flametwin.extraction import matching
from flametwin.extraction.cuts import Sample


@st.composite
def meshes(draw):
    """The nodes of an uneven lattice of any size, off the origin, and an order for them. A node's T is its number."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    axes = [rng.uniform(0.5, 1, draw(st.integers(least, 6))).cumsum() for least in (3, 2, 1)]
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3) + draw(st.floats(-100, 100))
    points *= 10.0 ** draw(st.integers(-4, 3))
    return Sample(points, {"T": np.arange(len(points))}, rng.uniform(1, 2, len(points))), rng.permutation(len(points))


@given(meshes(), st.sampled_from(["{:.5e}", "{:.8e}", "{!r}"]))
def test_nodes_are_found_in_any_order_at_an_exports_precision(mesh, form):
    stored, order = mesh
    rounded = np.vectorize(lambda value: float(form.format(float(value))))(stored.points)
    export = replace(stored, points=rounded).take(order)
    nodes = matching.by_position(export, stored.points, len(order))
    assert np.array_equal(export.fields["T"][nodes], stored.fields["T"])


def test_all_three_coordinates_may_be_rounded_by_the_most():
    stored = np.full((1, 3), 1.0000049)
    assert matching.by_position(Sample(stored.round(5), {}), stored, 1).tolist() == [0]


@given(meshes(), st.floats(2e-5, 1e-3), st.booleans())
def test_one_node_out_of_place_is_refused(mesh, shift, on_another):
    stored, order = mesh
    export = stored.take(order)
    export.points[0] = export.points[1] if on_another else export.points[0] + shift * np.abs(stored.points).max()
    with pytest.raises(FlametwinError, match="the mesh is not the store's"):
        matching.by_position(export, stored.points, len(order))


@given(meshes(), st.integers(1, 6))
def test_repeats_and_order_change_neither_the_thinned_nodes_nor_the_total_size(mesh, count):
    stored, order = mesh
    repeated = stored.take(np.concatenate([order, order[:count]]))
    export = matching.distinct(repeated)
    first, second = (matching.gather(sample, matching.thin(sample, count)) for sample in (stored, export))
    assert np.array_equal(first.fields["T"], second.fields["T"])
    assert (first.weights.sum(), second.weights.sum()) == pytest.approx((stored.weights.sum(), repeated.weights.sum()))


@given(meshes(), st.tuples(*[st.floats(0.7, 1.5)] * 3))
def test_a_stretched_mesh_keeps_its_numbers(mesh, stretch):
    stored, order = mesh
    moved = replace(stored, points=stored.points * stretch)
    assert np.array_equal(matching.by_number(moved, stored.points[order], order, len(order)), order)

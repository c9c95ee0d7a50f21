import json

import numpy as np
import pandas as pd
import pytest
import rtree_stats as rt
from pytest import approx
from rtree_stats import risk


@pytest.fixture
def stump(step):
    return rt.RegressionTree(max_leaves=2, honesty=True).fit(*step)


def test_tree_accessors_describe_single_split(stump, step, query_points):
    assert stump.nodes()[0, "threshold"] == approx(0.5, abs=0.02)
    assert stump.apply(query_points).tolist() == [0, 1]
    assert stump.boxes()[1][0].tolist() == [stump.nodes()[0, "threshold"], np.inf, np.inf]
    lower, upper = stump.confidence_interval(query_points, 0.999)
    assert ((lower < [0, 2]) & (upper > [0, 2])).all()
    assert stump.predict_detailed(query_points).outputs == ["mean"]
    assert json.loads(stump.export("json"))
    assert stump.export("dot").startswith("digraph")


def test_fixed_partition_predicts_cell_means(stump, step, query_points):
    x, y = step
    high = x[:, 0] > 0.5
    nodes = [[0, 0.5, 1, 2], [-1, 0, 0, 0], [-1, 0, 0, 0]]
    grid = rt.RegressionTree().fit_grid(x, y, [[0, 0.5]])
    for tree in grid, rt.RegressionTree().fit_partition(x, y, nodes):
        assert tree.predict(query_points) == approx([y[~high].mean(), y[high].mean()])
        assert tree.sise() == approx(risk.sise(y, np.where(high, "high", "low")))
    assert grid.refit(x, y + 1).predict(query_points) == approx(grid.predict(query_points) + 1)


def test_pruning_path_error_decreases_at_first_split(step):
    path = rt.RegressionTree().pruning_path(*step)
    assert path["cv_error"][:2] == approx([1.09, 0.09], abs=0.05)


def test_node_levels_returns_level_names():
    table = pd.DataFrame({"c": ["a", "b", "c", "c"] * 20})
    tree = rt.RegressionTree().fit(table, [0, 1, 0, 0] * 20)
    assert sorted((tree.node_levels(node, "c") for node in (1, 2)), key=len) == [
        ["b"],
        ["a", "c", None],
    ]


def test_causal_tree_recovers_heterogeneous_effect(study, query_points):
    tree = rt.CausalTree().fit(study.x, study.y, treatment=study.w)
    assert tree.predict(query_points) == approx([0, 2], abs=0.3)


def test_holdout_errors_equal_mean_squared_errors():
    y, fits = np.array([0.0, 1, 2, 3]), np.array([[1.0, 1], [1, 3], [2, 2], [3, 0]])
    assert risk.holdout_ise(y, fits[:, 0])[0, "ise"] == approx(0.25)
    assert risk.holdout_mse(y, fits)["mse"] == approx([1, 2, 0, 4.5])


def test_exact_risk_matches_closed_form_for_two_cells():
    cells = [[-np.inf], [0.5]], [[0.5], [np.inf]]
    moments = risk.moments(lambda x: (x[0], 1, 1), *cells, support=[[0], [1]])
    assert moments["mean"] == approx([0.25, 0.75])
    assert risk.ise(moments, [0.25, 0.75])["total"] == approx(1 + 1 / 48)
    assert risk.mise(moments, 10_000)["variance"] == approx(2 * (1 + 1 / 48) / 10_000, rel=1e-3)
    assert risk.mse(moments, 10_000, [0, 0, 1])[0, "squared_bias"] == approx(1 / 16)
    with pytest.raises(ZeroDivisionError):
        risk.moments(lambda x: 1 / 0, *cells, support=[[0], [1]])


def test_optimal_widths_match_closed_forms():
    [side] = risk.cell_sides(1000, 2, 0.5, [3])
    assert side == approx((6 * 2 / (1000 * 0.5 * 9)) ** (1 / 3))
    errors = [risk.asymptotic_mse(1000, 2, 0.5, [3], [side * k]) for k in (0.9, 1, 1.1)]
    assert np.argmin(errors) == 1
    edge = risk.cell_width(1000, 2, 0.5, 3, 0.5)
    assert edge == approx((2 * 2 / (1000 * 0.5 * 9)) ** (1 / 3))
    width, bound = risk.lipschitz_width(1000, 2, 0.5, 3)
    assert width == approx(2 * risk.lipschitz_width(8000, 2, 0.5, 3)[0])
    assert bound > width
    assert risk.histogram_width(1000, 0.5, 3) == approx((6 * 0.5 / (1000 * 9)) ** (1 / 3))
    constant = risk.kernel_constants()["gaussian", "bandwidth_constant"]
    assert risk.kernel_bandwidth("gaussian", 1000, 2, 0.5, 3) == approx(
        constant * (2 / 4500) ** 0.2
    )
    assert risk.forest_asymptotics(10_000, 0.5, 0.2, 1)["subsample"] == approx(100)
    with pytest.raises(rt.InvalidArgumentError, match="2 entries"):
        risk.asymptotic_mse(1000, 2, 0.5, [3, 1], [0.1])

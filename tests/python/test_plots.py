import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import rtree_stats as rt
import shap
from pytest import approx
from rtree_stats import plots


@pytest.fixture(autouse=True)
def _render_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def test_tree_plot_escapes_user_text():
    table = pd.DataFrame({r"$\oops$": ["a", "b"] * 20})
    texts = [
        text.get_text() for text in plots.tree(rt.RegressionTree().fit(table, [0, 7] * 20)).texts
    ]
    assert {"0\nn = 20", "7\nn = 20"} < set(texts)
    assert any("oops" in text for text in texts)


def test_estimate_plot_sorts_rows_and_draws_interval(step, query_points):
    forest = rt.RegressionForest(trees=100).fit(*step)
    ax = plots.estimate(forest, query_points[::-1])
    assert ax.lines[0].get_ydata() == approx(forest.predict(query_points))
    corners = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert corners.max() == approx(forest.confidence_interval(query_points)[1].max())


def test_weights_and_importance_plots_match_forest(step, query_points):
    forest = rt.RegressionForest(trees=50, stages=1).fit(*step)
    assert plots.weights(forest, query_points[:1]).collections[1].get_array().sum() == approx(1)
    assert plots.weights(forest, query_points[:1], 0).collections[0].get_offsets()[
        :, 1
    ].sum() == approx(1)
    for source in forest, forest.permutation_importance():
        assert plots.importance(source).get_yticklabels()[-1].get_text() == "x0"


def test_targeting_plot_draws_three_curves_for_two_rules(study):
    forest = rt.CausalForest(trees=50).fit(study.x, study.y, treatment=study.w)
    curve = forest.rank_effect(study.x[:, :2])[1]
    lines = plots.targeting(curve).lines[:3]
    assert np.concatenate([line.get_ydata() for line in lines]) == approx(curve["estimate"])


def test_explain_result_is_accepted_by_shap_plots(step):
    frame = pd.DataFrame({"a": step[0][:, 0], "region": ["north", "south"] * 250})
    forest = rt.RegressionForest(trees=20, stages=1).fit(frame, step[1])
    explanation = forest.explain(frame[:50])
    totals = explanation.values.sum(axis=1) + explanation.base_values
    assert totals == approx(forest.predict(frame[:50]))
    for plot in shap.plots.beeswarm, shap.plots.bar:
        plt.figure()
        assert plot(explanation, show=False).get_yticklabels()
    shap.plots.scatter(explanation[:, "region"], show=False)
    plt.figure()
    shap.plots.waterfall(explanation[1], show=False)
    labels = [label.get_text() for label in plt.gcf().axes[0].get_yticklabels()]
    assert any("south" in label for label in labels)

    classifier = rt.ProbabilityForest(trees=20).fit(frame, np.digitize(step[1], [0, 2]))
    last_class = classifier.explain(frame[:50])[:, :, 2]
    totals = last_class.values.sum(axis=1) + last_class.base_values
    assert totals == approx(classifier.predict_proba(frame[:50])[:, 2])

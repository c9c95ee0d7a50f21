"""Policy trees, policy values and budgets."""

import json
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import rtree_stats as rt
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from rtree_stats import plots
from sklearn.base import clone

ROW_COUNT = 2000
ARMS = ["none", "email", "call $5"]


@pytest.fixture(scope="module")
def X():
    random = np.random.default_rng(0)
    age, region = random.uniform(20, 60, ROW_COUNT), random.choice(list("nsw"), ROW_COUNT)
    return pd.DataFrame({"age": age, "region": region, "noise": random.random(ROW_COUNT)})


@pytest.fixture(scope="module")
def effects(X):
    return pd.DataFrame({"email": 2.0 * (X["age"] < 40), "call $5": 4.0 * (X["region"] == "s")})


@pytest.fixture(scope="module")
def study(X, effects):
    """A three-arm experiment with its true nuisance functions."""
    random = np.random.default_rng(1)
    arm, means = random.integers(0, 3, ROW_COUNT), np.column_stack([np.zeros(ROW_COUNT), effects])
    return rt.EffectEstimates(
        X,
        means[np.arange(ROW_COUNT), arm] + random.normal(0, 0.3, ROW_COUNT),
        treatment=pd.Categorical.from_codes(arm, ARMS),
        effect_fit=effects.to_numpy(),
        outcome_fit=means.mean(axis=1),
        treatment_fit=np.full((ROW_COUNT, 2), 1 / 3),
    )


@pytest.fixture(scope="module")
def best_actions(X):
    return np.where(X["region"] == "s", "call $5", np.where(X["age"] < 40, "email", "none"))


def test_policy_tree_predicts_best_arm_label(X, study, best_actions):
    rewards = study.compute_rewards(costs=1)
    assert_allclose(rewards[:, 1:] - rewards[:, :1], study.effect_scores() - 1)
    tree = rt.PolicyTree(max_depth=2).fit(X[:1500], rewards[:1500])
    assert np.mean(tree.predict(X) == best_actions) > 0.99
    assert tree.output_names() == ["email - none", "call $5 - none"]
    assert 'action = "call $5"' in tree.export()
    assert json.loads(tree.export("json"))["nodes"][-1]["action"] in (0, 1, 2)
    assert tree.predict_gains(X).max() == approx(3, abs=0.2)
    for copy in rt.PolicyTree.load(tree.to_bytes()), pickle.loads(pickle.dumps(tree)):
        assert_array_equal(copy.predict(X), tree.predict(X))
    assert clone(tree).get_params()["max_depth"] == 2


def test_rewards_keep_labels_only_while_columns_are_unchanged(study):
    rewards = study.compute_rewards()
    for kept in rewards[::2], rewards[[1, 0], :], 2 * rewards, pickle.loads(pickle.dumps(rewards)):
        assert kept.arms.tolist() == ARMS
    for dropped in rewards[:, ::-1], rewards[:, [0, 2, 1]], rewards[:, :2], rewards[0]:
        assert dropped.arms is None
    assert type(rewards.mean()) is np.float64


def test_arm_labels_come_from_frame_argument_or_index(X):
    rewards = np.column_stack([np.zeros(ROW_COUNT), X["age"] - 40])
    for source, arms, expected in [
        (rewards, None, [0, 1]),
        (rewards, [5, 2], [5, 2]),
        (rewards, [False, True], [False, True]),
        (pd.DataFrame(rewards, columns=["b", "a"]), None, ["b", "a"]),
    ]:
        tree = rt.PolicyTree.load(rt.PolicyTree().fit(X, source, arms=arms).to_bytes())
        assert_array_equal(tree.predict(X), np.take(expected, X["age"] > 40), strict=True)


def test_costs_are_matched_to_arms_by_label(study):
    expected = study.compute_rewards() - [0, 1, 3]
    by_arm = {"call $5": 3, "email": 1}
    frame = pd.DataFrame(by_arm, index=range(ROW_COUNT))
    for costs in [1, 3], by_arm, pd.Series(by_arm), frame, dict(frame):
        assert_allclose(study.compute_rewards(costs), expected, atol=1e-12)


def test_value_is_mean_reward_of_actions(study, best_actions):
    rewards = study.compute_rewards(costs=1)
    chosen = rewards[np.arange(ROW_COUNT), [ARMS.index(arm) for arm in best_actions]]
    value = study.estimate_policy_value(best_actions, costs=1, versus="email")
    assert value.rows == [
        "policy",
        "policy - no one",
        "policy - everyone: email",
        "policy - everyone: call $5",
        "policy - second policy",
    ]
    assert_allclose(value["estimate"], chosen.mean() - np.r_[0, rewards.mean(axis=0)[[0, 1, 2, 1]]])
    # The default covariance is hc3, and each row has the leverage 1 / ROW_COUNT.
    assert value[0, "std_error"] == approx(chosen.std(ddof=1) / (ROW_COUNT - 1) ** 0.5)
    hc1_value = study.estimate_policy_value(best_actions, costs=1, covariance="hc1")
    assert hc1_value[0, "std_error"] == approx(chosen.std(ddof=1) / ROW_COUNT**0.5)


@pytest.mark.parametrize("arms", [[0, 1], [2, 5], [False, True], ["no", "yes"]])
def test_forest_learns_policy_with_its_own_tree_options(X, arms):
    random = np.random.default_rng(2)
    is_treated = random.integers(0, 2, ROW_COUNT)
    y = 2.0 * is_treated * (X["age"] < 40) + random.normal(0, 0.3, ROW_COUNT)
    forest = rt.CausalForest(trees=40, stages=1, min_leaf=20)
    forest.fit(X, y, treatment=np.take(arms, is_treated))
    tree, value = forest.learn_policy(costs=1, max_depth=1, columns=["noise", "age"], folds=4)
    assert tree.min_leaf is None
    assert np.mean(tree.predict(X) == np.take(arms, X["age"] < 40)) > 0.99
    assert rt.PolicyTree.load(tree.to_bytes()).arms_.tolist() == arms
    assert_allclose(value["estimate"], [0.5, 0.5, 0.5], atol=0.06)
    with pytest.raises(rt.InvalidDataError, match="effects follow this forest's own"):
        forest.allocate_budget(forest.predict(X), costs=1)
    in_sample = forest.estimate_policy_value(tree.predict(X), costs=1)
    assert 0 <= in_sample[0, "estimate"] - value[0, "estimate"] < 0.02


def test_budget_curve_is_gain_of_its_allocation(X, study, effects):
    rule = (effects + X[["noise"]].to_numpy() / 10)[["call $5", "email"]]
    curve = study.allocate_budget(rule, {"email": 1, "call $5": 4}, [0.25, 1], versus=[1, 0])
    allocation, rewards = curve.compute_allocation(0.25), study.compute_rewards()
    assert allocation.arms.tolist() == ARMS
    assert (allocation @ [0, 1, 4]).mean() == approx(0.25)
    assert curve[0, "estimate"] == approx(((allocation * rewards).sum(1) - rewards[:, 0]).mean())
    assert_allclose(curve["estimate"][::2], [0.5, 0.25, 0.25], atol=0.04)


def test_invalid_arguments_are_named(X, study, best_actions):
    rewards = study.compute_rewards(subset=X["age"] > 21)
    for call, message in [
        (lambda: rt.PolicyTree().fit(X, rewards), r"rewards in row \d+ is not finite"),
        (lambda: rt.PolicyTree().fit(X, X[["age", "noise"]], arms=["a"]), "2 distinct labels"),
        (lambda: rt.PolicyTree().fit(X, X["age"]), "2 to 64 arms"),
        (lambda: rt.PolicyTree().refit(X, rewards), "fitted only by"),
        (lambda: rt.PolicyTree.load(rt.Tree().fit(X, X["age"]).to_bytes()), "policy tree"),
        (lambda: study.estimate_policy_value(np.ones(ROW_COUNT)), "the arms are"),
        (lambda: study.estimate_policy_value(best_actions[:5]), "actions has 5 rows"),
        (lambda: study.compute_rewards([0, 1, 2]), "besides the control"),
        (lambda: study.compute_rewards({"email": 1}), "must be named for the arms"),
        (lambda: study.compute_rewards(X["age"][::-1]), "another order"),
        (lambda: study.allocate_budget(1, 1, [-1]), "budget"),
        (lambda: study.learn_policy(max_search_steps=1e4), "split_points"),
    ]:
        with pytest.raises(rt.RtreeError, match=message):
            call()


def test_plots_show_arms_intervals_and_curves(study, effects):
    tree, value = study.learn_policy(costs=1, honesty=1, folds=2)
    texts = "\n".join(text.get_text() for text in plots.tree(tree).texts)
    lower, upper = tree.leaf_intervals()
    leaf = np.argmax(lower[:, 1])
    assert r"→ call \$5" in texts
    assert f"[{lower[leaf, 1]:.3g}, {upper[leaf, 1]:.3g}]" in texts
    assert_allclose(plots.policy_value(value).lines[-1].get_xdata(), value["estimate"][1:])
    curve = study.allocate_budget(effects + 0.1, 1, versus=1)
    assert_allclose(plots.budget(curve).lines[1].get_ydata(), curve["estimate"][21:42])
    plt.close("all")

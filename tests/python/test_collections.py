"""Fits and predictions on Dask arrays and data frames, with two local worker processes."""

import itertools
import os
import pickle
import signal
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import rtree_stats as rt
from conftest import make_cluster, simulate_study
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal

# Few boosters and rounds keep the number of steps small.
SMALL = {"trees": 16, "max_depth": 3}


def split_frame(frame, bounds):
    """Returns a Dask frame with a partition between each two `bounds`."""
    parts = [dask.delayed(frame.iloc[start:stop]) for start, stop in itertools.pairwise(bounds)]
    return dd.from_delayed(parts, meta=frame.iloc[:0])


def get_block_roles(client, forest, role):
    blocks = client.gather(forest._blocks.shuffle.blocks)
    return [data.roles[role].values[:, 0] for data in blocks]


@pytest.fixture(scope="module")
def sorted_study(client):
    """A causal fit on partitions that are sorted by arm and level, unequal, and in part empty."""
    study = simulate_study(2000)
    frame = pd.DataFrame(study.x, columns=["a", "b", "c"]).assign(
        site=np.where(study.x[:, 2] < 0.05, "rare", np.where(study.x[:, 1] < 0.5, "low", "high")),
        y=study.y,
        arm=np.where(study.w, "treated", "control"),
        household=[f"household {row % 500}" for row in range(2000)],
        effect=study.step,
    )
    frame = frame.sort_values(["arm", "site"], ascending=False, ignore_index=True)
    table, features = split_frame(frame, [0, 0, 30, 700, 700, 2000]), ["a", "b", "c", "site"]
    forest, local = (
        rt.CausalForest(**SMALL).fit(
            source[features], source.y, treatment=source.arm, cluster=source.household, **keywords
        )
        for source, keywords in ((table, {"client": client}), (frame, {}))
    )
    return forest, local, frame, table[features]


def test_fit_on_sorted_partitions_finds_all_levels_and_arms(sorted_study):
    forest, local, *_ = sorted_study
    assert forest._model.schema == local._model.schema
    assert forest.output_names() == local.output_names() == ["treated - control"]
    assert forest.n_rows_ == 2000


def test_shuffle_keeps_clusters_whole(client, sorted_study):
    first, second = get_block_roles(client, sorted_study[0], "cluster")
    assert (len(set(first) & set(second)), len(set(first) | set(second))) == (0, 500)
    assert 800 < len(first) < 1200


def test_predict_oob_keeps_row_order(client, sorted_study):
    forest, local, frame, _ = sorted_study
    lazy = forest.predict_oob(return_std=True)
    assert lazy[0].chunks == ((30, 670, 1300),)
    estimates, std_errors = client.gather(client.compute(lazy))
    assert 0 < np.median(np.abs(estimates - frame.effect)) < 0.1
    assert 2 / 3 < np.median(std_errors / local.predict_oob(return_std=True)[1]) < 1.5
    propensities = client.compute(forest.centring("treatment_fit")).result()
    assert 0.8 < np.polyfit(0.3 + 0.4 * frame.b, propensities, 1)[0] < 1.2


@pytest.mark.parametrize("population", ["all", "treated", "overlap"])
def test_average_effect_matches_local_fit(sorted_study, population):
    actual, expected = (forest.average_effect(population=population) for forest in sorted_study[:2])
    assert (actual.rows, actual.columns) == (expected.rows, expected.columns)
    assert_allclose(actual["estimate"], expected["estimate"], atol=expected["std_error"][0])
    assert_allclose(actual["std_error"], expected["std_error"], rtol=0.15)


def test_average_effect_takes_subset(sorted_study):
    forest, _, frame, x = sorted_study
    table = forest.average_effect(subset=x.a > 0.5)
    assert_allclose(table["estimate"], 2, atol=3 * table["std_error"][0])
    assert_array_equal(forest.average_effect(subset=frame.a.to_numpy() > 0.5).values, table.values)
    with pytest.raises(rt.InvalidDataError, match="subset has no row"):
        forest.average_effect(subset=x.a > 2)


def test_predict_on_frame_equals_loaded_model(client, sorted_study):
    forest, _, frame, x = sorted_study
    loaded, rows = rt.CausalForest.load(forest.to_bytes()), frame[x.columns]
    lazy = [*forest.predict(x, return_std=True), *forest.confidence_interval(x, 0.8)]
    expected = [*loaded.predict(rows, return_std=True), *loaded.confidence_interval(rows, 0.8)]
    assert_array_equal(client.gather(client.compute(lazy)), expected)
    assert_array_equal(pickle.loads(pickle.dumps(forest)).predict(rows), expected[0])
    with pytest.raises(rt.InvalidDataError, match="feature names should match"):
        forest.predict(x[["a", "b"]])
    with pytest.raises(rt.UnsupportedError, match="Dask collection"):
        forest.calibration()


def test_classifier_weights_classes_of_all_partitions(client):
    x = np.random.default_rng(0).uniform(size=(1200, 2))
    y = np.repeat(["common", "frequent", "rare"], [500, 600, 100])
    forest = rt.ProbabilityForest(class_weight="balanced", **SMALL)
    forest.fit(da.from_array(x, (400, 1)), da.from_array(y, 500), client=client)
    assert forest.classes_.tolist() == ["common", "frequent", "rare"]
    lazy = forest.predict_proba(da.from_array(x, 700)), forest.predict(da.from_array(x, 700))
    probabilities, labels = client.gather(client.compute(lazy))
    assert_allclose(probabilities.mean(axis=0), 1 / 3, atol=0.03)
    assert_array_equal(labels, forest.predict(x))


def test_quantiles_of_discrete_outcome_use_all_blocks(client):
    rng = np.random.default_rng(1)
    x, y = rng.uniform(size=(1000, 2)), rng.integers(10, size=1000).astype(float)
    y[:2] = -7, 25
    forest = rt.QuantileForest(**SMALL).fit(da.from_array(x, 300), y, client=client, block_count=3)
    assert_array_equal(np.median(forest.predict(x, quantiles=[0.25, 0.75]), axis=0), [2, 7])
    assert_array_equal(forest.predict(x[:1], cdf_at=[-7.5, 25]), [[0, 1]])
    assert 0 < forest.predict(x[:1], cdf_at=[-7])[0] < forest.predict(x[:1], cdf_at=[24])[0] < 1


def test_shuffle_keeps_duplicates_whole_and_divides_frequent_rows(client):
    rng = np.random.default_rng(2)
    x = np.vstack([np.tile(rng.uniform(size=(200, 2)), (3, 1)), np.zeros((400, 2))])
    y = np.concatenate([np.tile(rng.uniform(1, 2, 200), 3), rng.uniform(-1, 0, 400)])
    forest = rt.RegressionForest(**SMALL).fit(da.from_array(x, 50), y, client=client)
    first, second = get_block_roles(client, forest, "outcome")
    assert not set(first) & set(second)
    assert 160 < np.sum(first < 0) < 240


def test_fit_on_workers_that_share_a_process():
    study = simulate_study(600)
    arms = np.arange(600) % 3
    x, y = da.from_array(study.x, 200), study.noise + arms
    with (
        make_cluster(2, processes=False) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        table = rt.MultiArmForest(**SMALL).fit(x, y, treatment=arms, client=client).average_effect()
    assert_allclose(table["estimate"], [1, 2], atol=0.1)


def test_invalid_collections_raise_errors(client, step):
    x, y = da.from_array(step[0], 200), step[1]
    forest = rt.RegressionForest(**SMALL)
    with pytest.raises(rt.InvalidDataError, match="outcome has 499 rows, but X has 500"):
        forest.fit(x, y[1:], client=client)
    with pytest.raises(rt.InvalidDataError, match=r"block . of the shuffled rows.*outcome"):
        forest.fit(x, np.where(np.arange(500) == 1, np.nan, y), client=client)
    with pytest.raises(rt.InvalidDataError, match="X has no rows"):
        forest.fit(x[:0], y[:0], client=client)
    with pytest.raises(rt.InvalidArgumentError, match="block_count must be"):
        forest.fit(x, y, client=client, block_count=0)
    with pytest.raises(rt.InvalidArgumentError, match=r"requires a distributed\.Client"):
        forest.fit(x, y)
    with pytest.raises(rt.InvalidOptionError, match="block_length requires"):
        rt.RegressionForest(block_length=5).fit(x, y, client=client)
    with pytest.raises(rt.UnsupportedError, match="stages is 1"):
        rt.RegressionForest(stages=1).fit(x, y, client=client)
    with pytest.raises(rt.UnsupportedError, match="only a forest"):
        rt.RegressionTree().fit(x, y)


def test_interrupted_fit_leaves_no_suspended_call(client, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rt.RegressionForest(progress=interrupt).fit(da.from_array(step[0]), step[1], client=client)
    counts = client.run(lambda: len(sys.modules["rtree_stats._block_fit"]._calls))
    assert list(counts.values()) == [0, 0]


def test_fit_recovers_from_killed_worker(client, step):
    def kill(_, done, total):
        if done == 25:
            os.kill(processes[0], signal.SIGKILL)

    client.wait_for_workers(2)
    processes, x = list(client.run(os.getpid).values()), da.from_array(step[0], 100)
    forest = rt.RegressionForest(**SMALL).fit(x, step[1], client=client)
    recovered = rt.RegressionForest(progress=kill, **SMALL).fit(x, step[1], client=client)
    assert processes[0] not in client.run(os.getpid).values()
    assert recovered.to_bytes() == forest.to_bytes()
    # The first forest lost a block after its fit.
    assert_array_equal(
        *client.gather(client.compute([f.predict_oob() for f in (forest, recovered)]))
    )

"""Dask tests, with local worker processes on the loopback interface."""

import os
import signal
import time

import numpy as np
import pandas as pd
import pytest
import rtree_stats as rt
from conftest import make_cluster, simulate_study
from distributed import Client, get_task_stream
from numpy.testing import assert_array_equal
from sklearn.base import clone


def test_dask_fit_starts_workers_of_adaptive_cluster(step):
    forest = rt.RegressionForest(trees=20, stages=1)
    with make_cluster(0) as cluster, Client(cluster, set_as_default=False) as adaptive_client:
        cluster.adapt(minimum=0, maximum=1, interval="100ms", wait_count=50)
        actual = clone(forest).fit(*step, client=adaptive_client)
    assert actual.to_bytes() == forest.fit(*step).to_bytes()


def make_fit_cases():
    s = simulate_study(600)
    z = s.rng.integers(2, size=600)
    table = pd.DataFrame(s.x, columns=["a", "b", "c"]).assign(d=np.where(z, "u", "v"))
    grouped = {"cluster": np.arange(600) // 3, "sample_weight": 1 + z}
    censored = {"treatment": s.w, "event": s.rng.uniform(size=600) < 0.8}
    custom_score = rt.Score(lambda rows, theta: rows[:, 0] - theta[0])
    return {
        "boosted": (rt.RegressionForest(), table, s.y, {}),
        "causal": (rt.CausalForest(), table, s.y, {"treatment": s.w, **grouped}),
        "random forest": (
            rt.CausalForest(stages=1, trees=50, centring_trees=3),
            s.x,
            s.y,
            {"treatment": z},
        ),
        "known propensity": (
            rt.CausalForest(trees=40),
            s.x,
            s.y,
            {"treatment": z, "treatment_fit": 0.5},
        ),
        "instrumental": (
            rt.InstrumentalForest(trees=40),
            s.x,
            s.y,
            {"treatment": z + s.w, "instrument": z},
        ),
        "arms": (rt.MultiArmForest(trees=40), s.x, s.y, {"treatment": np.arange(600) % 3}),
        "survival": (rt.CausalSurvivalForest(trees=40, horizon=2), s.x, np.exp(s.y), censored),
        "quantile": (rt.QuantileForest(trees=30), s.x, s.y, {}),
        "one group": (rt.RegressionForest(trees=2, stages=1), s.x, s.y, {}),
        "custom score": (rt.Forest(estimand=custom_score, trees=4, max_depth=2), s.x, s.y, {}),
    }


@pytest.mark.filterwarnings("ignore::rtree_stats.RtreeWarning")
@pytest.mark.parametrize("name", make_fit_cases())
def test_dask_fit_equals_local_fit(client, name):
    forest, x, y, roles = make_fit_cases()[name]
    distributed_result = clone(forest).fit(x, y, client=client, **roles)
    assert distributed_result.to_bytes() == forest.fit(x, y, **roles).to_bytes()
    assert_array_equal(distributed_result.predict(x[:51], client=client), forest.predict(x[:51]))


def test_dask_fit_runs_one_shard_per_worker_and_forest(client, study):
    with get_task_stream(client) as stream:
        rt.CausalForest(trees=40).fit(study.x, study.y, treatment=study.w, client=client)
    workers = [task["worker"] for task in stream.data]
    assert sorted(map(workers.count, set(workers))) == [3, 3]


def test_dask_predict_detailed_equals_local_for_any_row_count(client, step):
    forest = rt.RegressionForest(trees=100).fit(*step)
    for rows in 0, 1, 5:
        distributed_result = forest.predict_detailed(step[0][:rows], client=client)
        for field, values in vars(forest.predict_detailed(step[0][:rows])).items():
            assert_array_equal(getattr(distributed_result, field), values)


def test_dask_confidence_interval_equals_local(client, step):
    forest = rt.RegressionForest(trees=100).fit(*step)
    expected = forest.confidence_interval(step[0][:5], 0.8)
    assert_array_equal(forest.confidence_interval(step[0][:5], 0.8, client=client), expected)


def test_dask_fit_propagates_worker_errors(client, step):
    with pytest.raises(rt.InvalidOptionError, match="column_weights"):
        rt.RegressionForest(column_weights=[1, 2]).fit(*step, client=client)
    with pytest.raises(rt.InvalidOptionError, match="sets first_tree"):
        rt.RegressionForest(tree_count=2).fit(*step, client=client)


def test_dask_scatter_retries_after_connection_error(client, step, monkeypatch):
    scatter, pending_errors = client.scatter, [ConnectionResetError()]

    def failing_scatter(*arguments, **keywords):
        if pending_errors:
            raise pending_errors.pop()
        return scatter(*arguments, **keywords)

    monkeypatch.setattr(client, "scatter", failing_scatter)
    tree = rt.RegressionTree().fit(*step)
    assert_array_equal(tree.predict(step[0], client=client), tree.predict(step[0]))
    assert not pending_errors


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def count_running_tasks(client):
    """Returns the number of tasks that the workers are executing."""
    return sum(client.run(lambda dask_worker: len(dask_worker.state.executing)).values())


def test_dask_fit_cancels_tasks_on_interrupt(client):
    def interrupt(*_):
        wait_until(lambda: count_running_tasks(client) == 2)
        raise KeyboardInterrupt

    simulation = simulate_study(50_000)
    forest = rt.RegressionForest(trees=1_000_000, stages=1, max_depth=1, progress=interrupt)
    with pytest.raises(KeyboardInterrupt):
        forest.fit(simulation.x, simulation.y, client=client)
    wait_until(lambda: not count_running_tasks(client))


@pytest.mark.parametrize("kill_count", [1, 2])
def test_dask_fit_recovers_from_killed_workers(client, kill_count):
    simulation, killed = simulate_study(20_000), []

    def kill(phase, *_):
        if phase == "growing" and not killed:
            wait_until(lambda: count_running_tasks(client) == 2)
            killed.extend(processes[:kill_count])
            for process in killed:
                os.kill(process, signal.SIGKILL)

    client.wait_for_workers(2)
    processes = list(client.run(os.getpid).values())
    forest = rt.CausalForest(trees=600, centring_trees=20, stages=1, max_depth=6)
    distributed_result = clone(forest).set_params(progress=kill)
    distributed_result.fit(simulation.x, simulation.y, treatment=simulation.w, client=client)
    assert killed[0] not in client.run(os.getpid).values()
    assert (
        distributed_result.to_bytes()
        == forest.fit(simulation.x, simulation.y, treatment=simulation.w).to_bytes()
    )

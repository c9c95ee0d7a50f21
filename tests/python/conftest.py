from __future__ import annotations

import os
from types import SimpleNamespace

import numpy as np
import pytest

os.environ["MPLBACKEND"] = "agg"


def pytest_collection_modifyitems(items):
    """Runs the C API coverage test last, because it inspects the calls of all other tests."""
    items.sort(key=lambda item: item.path.name == "test_api_coverage.py")


def simulate_study(row_count, seed=1):
    """A confounded study. The effect is 2 where x0 > 0.5 and 0 elsewhere, so 1 on average."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(row_count, 3))
    propensity = 0.3 + 0.4 * x[:, 1]
    w = (rng.uniform(size=row_count) < propensity).astype(float)
    step, noise = 2.0 * (x[:, 0] > 0.5), rng.normal(0, 0.3, row_count)
    y = x[:, 1] + step * w + noise
    return SimpleNamespace(x=x, w=w, y=y, step=step, noise=noise, propensity=propensity, rng=rng)


@pytest.fixture
def study():
    return simulate_study(1000)


@pytest.fixture
def step():
    """A mean of 2 where x0 > 0.5 and 0 elsewhere."""
    simulation = simulate_study(500)
    return simulation.x, simulation.step + simulation.noise


@pytest.fixture
def query_points():
    """A point on each side of the step."""
    return np.array([[0.2, 0.5, 0.5], [0.8, 0.5, 0.5]])


def make_cluster(worker_count, processes=True):
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        processes=processes,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_port=0,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def client():
    """A client that is not the default one, so that no call can rely on a global client."""
    from distributed import Client

    with make_cluster(2) as cluster, Client(cluster, set_as_default=False) as connected_client:
        yield connected_client

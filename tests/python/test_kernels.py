import numpy as np
import rtree_stats as rt
from numpy.testing import assert_array_equal
from pytest import approx

X = np.linspace(0, 1, 201)[:, None]


def test_local_linear_kernel_recovers_linear_function():
    kernel = rt.KernelRegression(bandwidth=0.05).fit(X, 5 + 2 * X[:, 0])
    assert kernel.predict_detailed([[0.3]]).estimates == approx([5.6])
    assert kernel.derivatives([[0.3]]) == approx(np.array([[2]]))
    assert (kernel.degree_, kernel.bandwidths_.tolist()) == (1, [0.05])
    assert kernel.local_bandwidths([[0.3]]).tolist() == [[0.05]]


def test_kernel_weights_and_density_match_gaussian_formula():
    kernel_values = np.exp(-0.5 * ((X[:, 0] - 0.3) / 0.1) ** 2)
    kernel = rt.KernelDensity(bandwidth=0.1).fit(X)
    assert kernel.weights([[0.3]]).toarray()[0] == approx(
        kernel_values / kernel_values.sum(), abs=1e-8
    )
    expected_density = kernel_values.mean() / (0.1 * np.sqrt(2 * np.pi))
    assert kernel.density([[0.3]]) == approx([expected_density])
    assert kernel.score([[0.3]]) == approx(np.log(expected_density), abs=1e-6)


def test_kernel_interval_corrects_smoothing_bias():
    x = np.random.default_rng(3).uniform(-1, 1, (4000, 1))
    kernel = rt.KernelRegression(bandwidth=0.15).fit(
        x, -(x[:, 0] ** 2) + np.tile([-0.05, 0.05], 2000)
    )
    lower, upper = kernel.confidence_interval([[0]])
    assert kernel.predict([[0]]) < lower < 0 < upper


def test_lag_orders_columns_newest_first():
    design = rt.lag([1, 2, 3, 4, 5], lags=2)
    assert_array_equal(design.X, [[2, 1], [3, 2], [4, 3]])
    assert_array_equal(design.y, [3, 4, 5])
    assert_array_equal(design.X_future, [[5, 4]])


def test_score_samples_does_not_underflow():
    kernel = rt.KernelDensity(bandwidth=0.1).fit([[0.0], [0.0]])
    assert kernel.score_samples([[20.0]]) == approx(
        -0.5 * 200**2 - np.log(0.1 * np.sqrt(2 * np.pi))
    )

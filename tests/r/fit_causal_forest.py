"""Usage: fit_causal_forest.py MODEL_PATH

Fits the same causal forest as the C and R programs in this directory.
"""

import sys

import numpy as np
import pandas as pd
import rtree_stats as rt

# Lehmer's generator gives 3 uniform numbers for each row.
uniform = np.reshape([pow(48271, i + 1, 2147483647) for i in range(900)], (-1, 3)) / 2147483647
index = np.arange(300)
X = pd.DataFrame(
    {
        "age": np.where(index % 50 == 0, np.nan, uniform[:, 0]),
        "region": pd.Categorical.from_codes(index % 3, ["east", "north", "west"]),
    }
)
treatment = (uniform[:, 1] > 0.5).astype(float)
y = 2 * treatment + index % 3 + uniform[:, 2]
rt.CausalForest(seed=7).fit(X, y, treatment=treatment).save(sys.argv[1])

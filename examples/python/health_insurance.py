"""Estimates the heterogeneous effect of free health care on doctor visits.

Usage: python health_insurance.py [FIGURE]     (needs statsmodels and matplotlib)

The RAND Health Insurance Experiment assigned families at random to plans with and without cost
sharing. The data are in the public domain: collected by the RAND Corporation, in the extract of
Cameron and Trivedi (2005, Microeconometrics) that statsmodels ships. A row is one person's year.

Free care adds about one visit a year. None of the tests finds that this depends on health.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import rtree_stats as rt
from rtree_stats import plots
from statsmodels.datasets import randhie

raw = randhie.load_pandas().data
visits = raw["mdvis"]
free_care = (raw["lncoins"] == 0) & (raw["idp"] == 0)

# Only health is a covariate: the extract's other columns follow from the plan.
health = (raw["hlthg"] + 2 * raw["hlthf"] + 3 * raw["hlthp"]).astype(int)
X = pd.DataFrame(
    {
        "chronic_diseases": raw["disea"],
        "physical_limit": raw["physlm"] > 0.5,
        "health": pd.Categorical.from_codes(health, ["excellent", "good", "fair", "poor"]),
    }
)

# A family's rows are dependent. The extract has no identifiers, so a run of rows with the same plan
# and incentive payment is a proxy for one.
plan = raw[["lncoins", "idp", "lpi", "fmde"]]
family = plan.ne(plan.shift()).any(axis=1).cumsum()

forest = rt.CausalForest().fit(X, visits, treatment=free_care, cluster=family)

report = forest.summary()
report["Balance between the plans"] = forest.balance()
report["Effect by self-rated health"], differences = forest.group_effects(X["health"])
report["Best linear projection"] = forest.linear_projection()

# A targeting rule must be evaluated on held-out rows.
is_training = family % 2 == 0
rule = rt.CausalForest().fit(
    X[is_training],
    visits[is_training],
    treatment=free_care[is_training],
    cluster=family[is_training],
)
report["Targeting by estimated effect"], curve = forest.rank_effect(
    rule.predict(X), subset=~is_training
)

print(f"Extra visits a year under free care: {len(X)} years, {family.max()} clusters\n\n{report}")
print(f"\nEqual effects at every level of health: p = {differences['all equal', 'p_value']:.2f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
profile = pd.DataFrame(
    {"chronic_diseases": np.linspace(0, 30, 61), "physical_limit": False, "health": "good"}
)
plots.estimate(forest, profile, "chronic_diseases", ax=left)
left.set(title="In good health, with no physical limit", ylabel="extra visits a year")
plots.targeting(curve, ax=right).set_title("Targeting, on held-out families")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "health_insurance.png", dpi=120)

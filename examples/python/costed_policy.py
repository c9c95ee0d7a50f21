"""Learns who should get free health care when it has a cost, and estimates that policy's value.

Usage: python costed_policy.py [FIGURE]     (needs statsmodels and matplotlib)

The RAND Health Insurance Experiment assigned families at random to free care, or to a plan in which
they paid 95% of their bills. The data are in the public domain: collected by the RAND Corporation,
in the extract of Cameron and Trivedi (2005, Microeconometrics) that statsmodels ships.

The value of a visit is an assumption for this example, not a finding of the study. Free care then
about pays for itself. The tree seems to gain from targeting on the rows that it was fitted to, but
its cross-fitted value shows no such gain.
"""

import sys
from importlib.resources import files

import matplotlib.pyplot as plt
import pandas as pd
import rtree_stats as rt
from rtree_stats import plots

DOLLARS_PER_VISIT = 100

# 1. The data: one row for each person, in the first year. Site 1 has no 95% plan.
source = pd.read_csv(str(files("statsmodels") / "datasets/randhie/src/randhie.csv"))
people = source.query("year == 1 and site > 1 and (plan == 11 or coins == 95)")
health = people["hlthg"] + 2 * people["hlthf"] + 3 * people["hlthp"]
X = pd.DataFrame(
    {
        "age": people["xage"],
        "female": people["female"] == 1,
        "chronic_diseases": people["disea"],
        "health": health.map(dict(enumerate(["excellent", "good", "fair", "poor"]))),
        "income": people["income"],
    }
)
plan = (people["plan"] == 11).map({False: "cost sharing", True: "free care"})
benefit = DOLLARS_PER_VISIT * people["mdvis"]
# Whole families were assigned. The extract has no identifier, so this is a proxy for one.
family = people.groupby(["site", "plan", "income"]).ngroup()

# 2. The cost: free care takes over 95% of the bills that a person would have had anyway. It must
# depend only on the features, so it is the mean bill of the age group under cost sharing.
age_group = pd.cut(X["age"], [-1, 18, 40, 100])
cost = 0.95 * people["meddol"].where(plan == "cost sharing").groupby(age_group).transform("mean")

# 3. The effects, a policy, and its cross-fitted value.
forest = rt.CausalForest().fit(X, benefit, treatment=plan, cluster=family)
policy, value = forest.learn_policy(costs=cost, max_depth=2, min_leaf=100)
print(f"Benefit of free care, in dollars for each person\n{forest.average_effect()}\n")
print(f"Mean cost: {cost.mean():.0f}\n\n{policy.export()}\nValue, net of the cost\n{value}\n")
optimistic = forest.estimate_policy_value(policy.predict(X), costs=cost)
print(f"The same rows would suggest a gain of {optimistic['policy - no one', 'estimate']:.0f}")

# 4. A limited budget. The rule that spends it is learned on other families than it is tested on.
is_training = family % 2 == 0
rule = rt.CausalForest().fit(
    X[is_training], benefit[is_training], treatment=plan[is_training], cluster=family[is_training]
)
curve = forest.allocate_budget(rule.predict(X), cost, versus=cost, subset=~is_training)
is_covered = curve.compute_allocation(50)[:, 1]
print(f"$50 a person covers {is_covered[~is_training].mean():.0%} of the held-out people")

figure, axes = plt.subplot_mosaic("TT;VB", figsize=(10, 7), layout="constrained")
plots.tree(policy, ax=axes["T"])
plots.policy_value(value, ax=axes["V"]).set_title("Cross-fitted, net of the cost")
plots.budget(curve, ["by benefit per dollar", "by lottery"], ax=axes["B"])
axes["B"].set_title("Held-out families")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "costed_policy.png", dpi=120)

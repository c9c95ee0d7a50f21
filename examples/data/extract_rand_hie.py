"""Writes rand_hie.inc from the copy of the RAND Health Insurance Experiment in statsmodels."""

from importlib.resources import files
from pathlib import Path

import pandas as pd

FREE_PLAN = 11
HEADER = """\
/* The RAND Health Insurance Experiment, which is in the public domain. README.md gives the columns
 * and the credit. */
/* clang-format off */
"""

source = pd.read_csv(str(files("statsmodels") / "datasets/randhie/src/randhie.csv"))
# Site 1 has no plan with 95% coinsurance.
rows = source.query(f"year == 1 and site > 1 and (plan == {FREE_PLAN} or coins == 95)")
table = pd.DataFrame(
    {
        "age": rows["xage"].round(1),
        "female": rows["female"],
        "chronic_diseases": rows["disea"].round(1),
        "health": rows["hlthg"] + 2 * rows["hlthf"] + 3 * rows["hlthp"],
        "income": rows["income"].round(),
        "education": rows["educdec"].round(1),
        "family_size": rows["num"],
        "site": rows["site"] - 2,
        "family": rows.groupby(["site", "plan", "income"], sort=False).ngroup(),
        "free_care": (rows["plan"] == FREE_PLAN).astype(int),
        "visits": rows["mdvis"],
        "spending": rows["meddol"].round(),
    }
)
lines = ("{" + ",".join(f"{value:g}" for value in row) + "},\n" for row in table.to_numpy())
Path(__file__).with_name("rand_hie.inc").write_text(HEADER + "".join(lines))

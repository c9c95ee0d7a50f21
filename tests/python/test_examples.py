"""The examples. The one in Rust needs an installed library on PKG_CONFIG_PATH."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

from pytest import approx

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_rust_example_reports_error_and_estimates_effects(tmp_path):
    directory = shutil.copytree(EXAMPLES / "rust", tmp_path / "rust")
    command = ["cargo", "run", "-q", "--offline"]
    strict = {**os.environ, "RUSTFLAGS": "-D warnings"}
    output = subprocess.check_output(command, cwd=directory, env=strict, text=True)
    assert re.search(r'^refused.*needs the role "treatment"', output, re.MULTILINE)
    effects = re.findall(r": (\S+) \(standard error 0\.0", output)
    assert list(map(float, effects)) == approx([1, 0, 2], abs=0.15)


def test_health_example_interval_covers_difference_in_means(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "figure.png")])
    study = runpy.run_path(str(EXAMPLES / "python" / "health_insurance.py"))
    means = study["visits"].groupby(study["free_care"]).mean()
    average = study["report"]["Average effect"]
    assert 0 < average[0, "lower"] < means[True] - means[False] < average[0, "upper"]
    assert "excellent" in capsys.readouterr().out
    assert (tmp_path / "figure.png").stat().st_size > 10_000


def test_policy_tutorial_value_is_below_in_sample_value(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "figure.png")])
    study = runpy.run_path(str(EXAMPLES / "python" / "costed_policy.py"))
    value, means = study["value"], study["benefit"].groupby(study["plan"]).mean()
    assert value[0, "estimate"] < study["optimistic"][0, "estimate"]
    # The plans were randomised, so each plan's mean estimates the value of giving it to everyone.
    baselines = [means["cost sharing"], means["free care"] - study["cost"].mean()]
    assert value[0, "estimate"] - value["estimate"][1:] == approx(baselines, abs=25)
    assert "action = " in capsys.readouterr().out
    assert (tmp_path / "figure.png").stat().st_size > 10_000

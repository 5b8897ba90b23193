import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd

from hairjax.cli import main
from hairjax.data.synthetic import BUILT_IN
from hairjax.data.synthetic.casts import demo_cast

ROOT = Path(__file__).parents[2]


def test_only_the_demos_training_men_keep_one_style():
    men = [role for role in demo_cast() if role.person.is_male]
    keeps_one = pd.Series([len(set(role.styles)) == 1 for role in men])
    shares = keeps_one.groupby(np.array([role.split for role in men])).mean()
    assert shares["test"] == 0
    assert 0.7 < shares["train"] < 0.8


def test_the_demos_commands_run(tmp_path, monkeypatch):
    """On a part of its cast, and with a network that is not trained for long enough to work."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(BUILT_IN, "synthetic-demo", ("few", lambda: demo_cast()[:96]))
    makefile = (ROOT / "Makefile").read_text()
    flags = re.search(r"DEMO := (.*)", makefile)[1]
    recipe = makefile.partition("\ndemo:")[2].partition("\n\n")[0].replace("$(DEMO)", flags)
    train, *others = map(shlex.split, re.findall(r"\tbin/(.*)", recipe))
    main([*(word.replace("configs/", f"{ROOT}/configs/") for word in train), "--optim.steps", "2"])
    for command in others:
        main(command)
    assert len(pd.read_csv("runs/demo/audit/counterfactual.csv")) == 10
    assert "after" in set(pd.read_csv("runs/demo/correction/correction.csv")["scheme"])

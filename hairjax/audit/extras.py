"""The optional tables of an audit. Each is planned, and so checked, before any matcher runs."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from hairjax.audit.correction.trial import plan_trial
from hairjax.audit.counterfactual.experiment import plan_counterfactual
from hairjax.audit.embeddings import Embedded
from hairjax.audit.inputs import AuditInputs, Extra, Tables
from hairjax.audit.search import plan_search, search_table
from hairjax.data.pairs import read_pairs
from hairjax.errors import HairjaxError
from hairjax.notes import warning
from hairjax.scoring import Audit, verification_accuracy


def plan(inputs: AuditInputs) -> dict[str, Extra]:
    planned = {name: planner(inputs) for name, planner in _PLANNERS.items()}
    return {name: extra for name, extra in planned.items() if extra}


def _verification(inputs: AuditInputs) -> Extra | None:
    """Published accuracies are of the whole list, so only people seen in training are left out."""
    path, dataset = inputs.options.pairs, inputs.dataset
    listed = read_pairs(path, dataset.manifest) if path else dataset.pairs
    if listed is None:
        return None
    is_unseen = inputs.selection.reason != "trained_on"
    pairs = listed.select(is_unseen[listed.first] & is_unseen[listed.second])
    is_one_sided = pairs.same.any() == pairs.same.all()

    def table(embedded: Mapping[str, Embedded], _: Audit) -> Tables:
        rows = []
        for name, faces in inputs.faces(embedded).items():
            every = dataclasses.replace(faces, rows=np.arange(len(dataset)))
            scores, folds = every.scores(pairs.first, pairs.second), np.full(pairs.folds, np.nan)
            if not is_one_sided:
                folds = verification_accuracy(scores, pairs.same, pairs.folds)
            sizes = {"model": name, "n_pairs": len(pairs), "folds": len(folds)}
            rows.append({**sizes, "accuracy": folds.mean(), "accuracy_std": folds.std()})
        said = "The listed pairs are all {pairs} pairs, so they give no accuracy."
        kind = "genuine" if pairs.same.all() else "impostor"
        notes = [warning("one_sided_pairs", said, pairs=kind)] if is_one_sided else []
        return {"verification": pd.DataFrame(rows)}, notes

    return table


def _search(inputs: AuditInputs) -> Extra | None:
    if not inputs.options.search:
        return None
    if inputs.dataset.pairs is not None:
        raise HairjaxError(f"--search needs people's names, which {inputs.dataset.source} lacks")
    searches = plan_search(inputs.scored, inputs.labels, inputs.options.fpir)
    return lambda embedded, _: ({"search": search_table(inputs.faces(embedded), searches)}, ())


_PLANNERS: dict[str, Callable[[AuditInputs], Extra | None]] = {
    "verification": _verification,
    "search": _search,
    "counterfactual": plan_counterfactual,
    "correction": plan_trial,
}

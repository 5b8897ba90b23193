"""What an audit measures beside its cells, in words and as readable tables."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from hairjax.audit import search_text, tables
from hairjax.audit.correction import verdict
from hairjax.audit.counterfactual import words
from hairjax.report import text
from hairjax.scoring.labels import ALL

if TYPE_CHECKING:
    from hairjax.audit.evaluation import Evaluation


def sentences(result: "Evaluation") -> list[str]:
    return [
        *verdict.sentences(result.correction),
        *words.sentences(result.counterfactual_effects),
        *search_text.sentences(result.search),
        *_failed_comparisons(result.rates),
        *_failed_photos(result.enrolment),
        *_verification(result.verification),
    ]


def readable(result: "Evaluation", for_page: bool) -> dict[str, text.TextTable]:
    """A terminal gets fewer tables than the page, and no intervals."""
    makers = {
        "correction": lambda table: verdict.readable(table, for_page),
        "counterfactual_effects": lambda table: words.effects_table(table, for_page),
        "search": lambda table: search_text.readable(table, for_page),
    }
    if for_page:
        makers |= {"counterfactual": words.conditions_table, "enrolment": tables.enrolment}
    found = {name: getattr(result, name) for name in makers}
    return {name: makers[name](table) for name, table in found.items() if len(table)}


def _failed_comparisons(rates: pd.DataFrame) -> Iterator[str]:
    for model, own in rates.groupby("model", sort=False) if len(rates) else ():
        overall = own[own["pair"] == ALL].drop_duplicates("group")
        genuine, impostor = overall[["failed_genuine", "failed_impostor"]].sum()
        if genuine or impostor:
            yield (
                f"{model} gave no score for {genuine:,} genuine and {impostor:,} impostor pairs. "
                "They count as non-matches, and are left out of d′ and the EER."
            )


def _failed_photos(enrolment: pd.DataFrame) -> Iterator[str]:
    if len(enrolment) and (failed := enrolment["failed"].sum()):
        worst = enrolment.loc[enrolment["fte"].idxmax()]
        most = f", and {text.percent(worst['fte'])} in group {worst['group']}"
        yield (
            f"{text.count(failed, 'photo')} failed to enrol, and so count in no other rate: "
            f"{text.percent(failed / enrolment['n_photos'].sum())} of all"
            f"{most * (len(enrolment) > 1)}."
        )


def _verification(table: pd.DataFrame) -> list[str]:
    return [
        f"Verification accuracy of {row['model']}: {row['accuracy']:.4f} ± "
        f"{row['accuracy_std']:.4f} over {row['folds']} folds of {row['n_pairs']:,} listed pairs."
        for row in table.to_dict("records")
        if pd.notna(row["accuracy"])
    ]

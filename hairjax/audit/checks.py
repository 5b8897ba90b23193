"""Subjects seen in training."""

import pandas as pd

from hairjax.notes import Note, warning


def trained_on(model: str, trained: frozenset[str] | None, subjects: pd.Index) -> list[Note]:
    shared = sorted((trained or frozenset()).intersection(subjects))
    if not shared:
        return []
    seen = "{shared:,} of the {subjects:,} test subjects, such as {example!r},"
    said = "{model} was trained on " + seen + " so the results flatter it."
    if all(subject.isdecimal() for subject in shared):
        said = seen + (
            " have the number of a subject that {model} was trained on. Two datasets may number "
            "different people alike; if these are the same people, the results flatter it."
        )
    counts = {"shared": len(shared), "subjects": len(subjects)}
    return [warning("trained_on", said, model=model, example=shared[0], **counts)]

"""From a manifest's columns to an audit's labels."""

from collections.abc import Sequence

import pandas as pd

from hairjax.audit.options import AuditOptions
from hairjax.data import Dataset
from hairjax.data.manifest import find_column
from hairjax.errors import HairjaxError
from hairjax.scoring.labels import HAIR, Labels, encode_labels


def label_images(dataset: Dataset, options: AuditOptions) -> Labels:
    table, attribute, sex = dataset.manifest, options.attribute, None
    if attribute != "hair":
        attribute = find_column(table, attribute, dataset.source)
    # Someone who is M in some rows and F in others stays so when a filter hides one of the two.
    category, is_unsure = table.get(attribute), table["subject"].isin(dataset.unsure_sex)
    if attribute == "hair" and "hair" in table:
        sex = _sex(dataset, options.all_men).mask(is_unsure, "")
    elif attribute == "sex":
        category = table["sex"].mask(is_unsure, "")
    # To audit the groups as an attribute is to ask for the pairs that cross them.
    group = None if attribute == "group" else table.get("group")
    return encode_labels(table["subject"], category, group, sex, attribute)


def stated(dataset: Dataset, where: Sequence[str]) -> str:
    """The filter, to end a description in a report. It gives away no name and no path."""
    conditions = []
    for condition in where:
        column = find_column(dataset.manifest, condition.partition("=")[0], dataset.source)
        is_private = column == "subject" or column.endswith(("path", "name"))
        conditions.append(f"{column} is one of those given" if is_private else condition)
    return f", where {', '.join(dict.fromkeys(conditions))}" if where else ""


def _sex(dataset: Dataset, all_men: bool) -> pd.Series:
    """Women labelled clean-shaven would turn a gap between the sexes into one of hair."""
    table = dataset.manifest
    sex = table["sex"] if "sex" in table else pd.Series("", table.index)
    if all_men:
        return sex.replace("", "M")
    for style in HAIR:
        sexes = sex[table["hair"] == style]
        if (sexes == "").any() and not (sexes == "M").any():
            raise HairjaxError(
                f"{dataset.source} does not say which of its {style} images show men, and women "
                "would count as clean-shaven: give it a `sex` column of M and F, or add "
                "--all-men if it has no women but those marked F",
                "unknown_sex",
            )
    return sex

"""The photos in which `prepare` found no face. They are in no pair, so no other rate shows them."""

import pandas as pd

from hairjax.data import Dataset
from hairjax.scoring.labels import ALL, NO_GROUP
from hairjax.scoring.rates import enrolment_table


def failure_to_enrol(dataset: Dataset) -> pd.DataFrame:
    """The table of `enrolment.csv`; empty if the dataset has no record of such photos."""
    if (skipped := dataset.skipped()) is None:
        return pd.DataFrame()
    parts = dataset.manifest.assign(failed=False), skipped.assign(failed=True)
    photos = pd.concat([part.reindex(columns=["subject", "group", "failed"]) for part in parts])
    group = photos["group"].fillna("")
    group = group.replace("", NO_GROUP if (group != "").any() else ALL)
    return enrolment_table(photos["subject"], group, photos["failed"])

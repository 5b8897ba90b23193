"""The pool of donors: free of test subjects, and the same for as long as a run lasts."""

import contextlib
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from hairjax import files
from hairjax.config import Config, Data
from hairjax.data import Dataset
from hairjax.errors import HairjaxError
from hairjax.runs.folder import NOT_DONORS
from hairjax.runs.seen import seen_in
from hairjax.training.examples import choose_donors
from hairjax.training.inputs import choose_rows, open_path

FORMAT_VERSION = 1


class Pool(NamedTuple):
    """`barred` are the subjects who were kept out of it."""

    donors: Dataset
    barred: list[str]


def open_pool(
    config: Config, source: Dataset, test_set: Dataset | None, folder: Path, used: Collection[str]
) -> Pool | None:
    """The pool, if the augmentation needs one. A design does not narrow it.

    Args:
        used: the fingerprints of the pools that runs in `folder` began with. If one can be drawn
            again it is, whatever the test set has become. The audit then leaves its people out.
    """
    settings = config.augment
    if not any(view.needs_donors for view in config.views):
        return None
    if settings.donor_path is not None:
        whole = open_path("augment.donor_path", settings.donor_path)
        source = choose_rows(whole, Data(split=config.data.split)).chosen

    def pool_without(barred: list[str]) -> Pool:
        return Pool(choose_donors(source, settings, pd.Series(barred, dtype=str)), barred)

    if used:
        # Runs of format 2 stored no list, and barred whoever had a test subject's name or number.
        subjects = source.manifest["subject"]
        tested = [] if test_set is None else test_set.manifest["subject"]
        namesakes = sorted(subjects[subjects.isin(tested)].unique())
        for barred in (*_read_barred(folder), [], namesakes):
            with contextlib.suppress(HairjaxError):
                pool = pool_without(barred)
                if any(pool.donors.has_fingerprint(each, None, ()) for each in used):
                    return pool
    eligible = source.select(source.hair_area > settings.donor_min_area)
    if test_set is None or not len(eligible):
        return pool_without([])
    return pool_without(sorted(seen_in(test_set).subjects_in(source, eligible)))


def keep_barred(folder: Path, pool: Pool | None) -> None:
    """Store what it takes to draw `pool` again. A study's folder may hold several."""
    if pool and pool.barred and pool.barred not in (lists := _read_barred(folder)):
        files.write_record(folder / NOT_DONORS, FORMAT_VERSION, {"lists": [*lists, pool.barred]})


def _read_barred(folder: Path) -> list[list[str]]:
    path = folder / NOT_DONORS
    return files.read_record(path, FORMAT_VERSION).get("lists", []) if path.exists() else []

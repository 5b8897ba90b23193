"""An audit's 1:N search: who is enrolled, and who is searched for."""

from collections.abc import Mapping

import pandas as pd

from hairjax.columns import brief, text_column
from hairjax.data import Dataset
from hairjax.errors import HairjaxError
from hairjax.scoring import search
from hairjax.scoring.faces import EmbeddedFaces
from hairjax.scoring.labels import Labels
from hairjax.scoring.search import Searches

_ROLES = ("gallery", "probe", "")


def plan_search(dataset: Dataset, labels: Labels, fpir: float | None) -> Searches:
    """Obey the `role` column. Without one, each subject's first image by path is enrolled."""
    table, fpir = dataset.manifest, search.DEFAULT_FPIR if fpir is None else fpir
    if "role" not in table:
        roles = search.first_images(labels, table["path"].argsort(kind="stable").to_numpy())
        return search.plan_searches(labels, *roles, fpir, are_roles_given=False)
    role = text_column(table["role"]).str.strip().str.lower()
    if not (is_known := role.isin(_ROLES)).all():
        raise HairjaxError(
            f"{dataset.source}: unknown role {brief(role[~is_known].iloc[0])}: write gallery or "
            "probe, or leave it empty to keep an image out of the search"
        )
    roles = search.by_role(labels, (role == "gallery").to_numpy(), (role == "probe").to_numpy())
    return search.plan_searches(labels, *roles, fpir, are_roles_given=True)


def search_table(faces: Mapping[str, EmbeddedFaces], searches: Searches) -> pd.DataFrame:
    """`search.csv`."""
    tables = [search.search(each, searches, name) for name, each in faces.items()]
    return pd.concat(tables, ignore_index=True)

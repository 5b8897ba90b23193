"""From a study to its distinct runs. No data is read."""

import dataclasses
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import pandas as pd

from hairjax import config as configs
from hairjax.config import PATH_FIELDS, Config, Eval, flatten
from hairjax.data.designs import check_design
from hairjax.errors import HairjaxError
from hairjax.runs.identity import canonical, hashed_name, run_name
from hairjax.studies.layout import Row, Study


@dataclasses.dataclass(frozen=True)
class PlannedRun:
    """One model to train and audit, or only to audit.

    Attributes:
        name: the same for two runs if, and only if, they would give the same model.
        recipe_name: the name that the run would have with seed 0.
        images: the size of the training set, where it is known.
    """

    name: str
    recipe_name: str
    config: Config
    images: int | None
    checkpoint: str | None = None
    color: Any = None
    pixels: Any = None

    @property
    def images_seen(self) -> int | None:
        """How many images pass through the network in training."""
        optim = self.config.optim
        if self.checkpoint is not None:
            return 0
        if optim.steps:
            return optim.steps * optim.batch_size
        return self.images and optim.epochs * (self.images - self.images % optim.batch_size)


@dataclasses.dataclass(frozen=True)
class Plan:
    """`runs` are in the order of training. `names` gives each row's runs."""

    study: Study
    runs: dict[str, PlannedRun]
    names: dict[Row, list[str]]

    @property
    def eval(self) -> Eval:
        return next(iter(self.runs.values())).config.eval

    def table(self) -> pd.DataFrame:
        """A row for each run: where it is used, and the settings that tell it from the others."""
        uses: dict[str, list[str]] = {name: [] for name in self.runs}
        for table in self.study.tables:
            for row in table.rows:
                for name in self.names[row]:
                    uses[name].append(
                        " / ".join(filter(None, (table.name, row.section, row.label)))
                    )
        runs = self.runs.values()
        settings = pd.DataFrame([flatten(run.config) for run in runs], dtype=object)
        settings["custom"] = [run.config.custom and run.config.custom.name for run in runs]
        settings = settings[[run.checkpoint is None for run in runs]]
        settings = settings[list(dict.fromkeys(["seed", "data.path", *_varying(settings)]))]
        columns = {
            "run": list(self.runs),
            "used_by": ["; ".join(places) for places in uses.values()],
            "images": pd.array([run.images for run in runs], "Int64"),
            "images_seen": pd.array([run.images_seen for run in runs], "Int64"),
            "checkpoint": [run.checkpoint for run in runs],
        }
        return pd.DataFrame(columns).join(settings)


def plan_study(
    study: Study,
    changes: Mapping[str, Any] | None = None,
    paths: Mapping[str, str] | None = None,
) -> Plan:
    """Spell out the runs of `study`.

    Args:
        changes: config fields to set in every run.
        paths: where to find a dataset or model that the study has under another path. A run keeps
            its name, so data can move without anything being trained again.
    """
    changes, paths = dict(changes or {}), dict(paths or {})
    _refuse_changes_to_what_varies(study, changes)
    _refuse_shared_names(study)
    moves = {"data.path": changes.pop("data.path")} if "data.path" in changes else {}
    names: dict[Row, list[str]] = {}
    ranked: list[tuple[int, PlannedRun]] = []
    for row in study.rows:
        config = row.config.override(changes)
        runs = [_plan_run(row, config, repeat, moves, paths) for repeat in range(row.seeds)]
        names[row] = [run.name for run in runs]
        ranked += enumerate(runs)
    # First seeds come first, so that a half-finished study has something in every row.
    distinct: dict[str, PlannedRun] = {}
    for _, run in sorted(ranked, key=lambda pair: pair[0]):
        distinct.setdefault(run.name, run)
    if differing := _varying(pd.DataFrame([flatten(run.config.eval) for _, run in ranked])):
        raise HairjaxError(
            f"the rows differ in eval.{differing[0]}, so they cannot be compared: give all rows "
            "one `eval`, and launch again with other --eval flags for another test set"
        )
    return Plan(study, distinct, names)


def expected_images(row: Row, config: Config) -> int | None:
    design = config.design
    if design.kind == "none" or row.checkpoint is not None:
        return row.images
    return (design.men + design.women) * design.images


def _plan_run(
    row: Row, config: Config, repeat: int, moves: dict[str, Any], paths: dict[str, str]
) -> PlannedRun:
    config = dataclasses.replace(config, seed=config.seed + repeat)
    configs.check(config)
    check_design(config.design)
    if config.run.hosts != 1 or config.run.stop_after:
        raise HairjaxError(
            "a study trains each run to its end on one host: drop run.hosts and run.stop_after"
        )
    if row.checkpoint is None:
        name, recipe_name = run_name(config), run_name(dataclasses.replace(config, seed=0))
    else:
        identity = {"checkpoint": row.checkpoint, "color": row.color}
        identity |= {"pixels": row.pixels} if row.pixels else {}
        name = recipe_name = hashed_name([PurePath(row.checkpoint).stem], identity)
    values = flatten(config := canonical(config))
    moved = {field: paths[values[field]] for field in PATH_FIELDS if values[field] in paths}
    checkpoint = row.checkpoint and paths.get(row.checkpoint, row.checkpoint)
    images = expected_images(row, config)
    return PlannedRun(
        name, recipe_name, config.override(moved | moves), images, checkpoint, row.color, row.pixels
    )


def _varying(settings: pd.DataFrame) -> list[str]:
    return [str(field) for field, column in settings.items() if len(set(column)) > 1]


def _refuse_shared_names(study: Study) -> None:
    """Different code under one name would be trained once, and shown as two rows."""
    seen: dict[str, Any] = {}
    for custom in filter(None, (row.config.custom for row in study.rows)):
        if seen.setdefault(custom.name, vars(custom)) != vars(custom):
            raise HairjaxError(f"two different Customs are named {custom.name!r}: rename one")


def _refuse_changes_to_what_varies(study: Study, changes: dict[str, Any]) -> None:
    """Such a change would leave rows under labels that are no longer true."""
    trained = [flatten(row.config) for row in study.rows if row.checkpoint is None]
    varying = _varying(pd.DataFrame(trained, dtype=object))
    if "design.clean_shaven" in varying:
        varying += ["design.men", "design.images"]
    for field in changes:
        if field in varying:
            advice = (
                "use --path OLD=NEW" if field in PATH_FIELDS else "change it in the config file"
            )
            raise HairjaxError(
                f"the rows of this study depend on {field}, so it cannot be set for all: {advice}"
            )

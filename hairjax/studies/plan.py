"""From a study to its distinct runs. No data is read."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import pandas as pd

from hairjax import augment
from hairjax import config as configs
from hairjax.config import Augment, Config, Eval, flatten
from hairjax.data.designs import canonical_design, check_design
from hairjax.errors import HairjaxError
from hairjax.studies.layout import PATH_FIELDS, Row, Study

_HAIR_FIELDS = ("probability", "region", "fill", "population")
_DONOR_FIELDS = ("donor_path", "donor_count", "donor_seed", "donor_min_area")


@dataclasses.dataclass(frozen=True)
class Run:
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
    runs: dict[str, Run]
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
    moves = {"data.path": changes.pop("data.path")} if "data.path" in changes else {}
    names: dict[Row, list[str]] = {}
    ranked: list[tuple[int, Run]] = []
    for row in study.rows:
        config = row.config.override(changes)
        runs = [_plan_run(row, config, repeat, moves, paths) for repeat in range(row.seeds)]
        names[row] = [run.name for run in runs]
        ranked += enumerate(runs)
    # First seeds come first, so that a half-finished study has something in every row.
    distinct: dict[str, Run] = {}
    for _, run in sorted(ranked, key=lambda pair: pair[0]):
        distinct.setdefault(run.name, run)
    if differing := _varying(pd.DataFrame([flatten(run.config.eval) for _, run in ranked])):
        raise HairjaxError(
            f"the rows differ in eval.{differing[0]}, so they cannot be compared: give all rows "
            "one `eval`, and launch again with other --eval flags for another test set"
        )
    return Plan(study, distinct, names)


def run_name(config: Config) -> str:
    """Readable words, then a hash of all that decides the weights."""
    config = canonical(config)
    design, hair = config.design, config.augment
    words = [PurePath(config.data.path).stem]
    if design.kind != "none":
        words.append(f"{design.kind}{design.clean_shaven}")
    if hair.probability:
        words += [hair.region, hair.fill, hair.population, f"p{hair.probability:g}"]
    values = flatten(config)
    identity = configs.recipe(config) | {
        field: values[field] for field in PATH_FIELDS if field != "eval.path"
    }
    return _name([*words, f"seed{config.seed}"], identity)


def canonical(config: Config) -> Config:
    """The config with its default in every field that its other fields switch off."""
    hair = config.augment
    unused: tuple[str, ...] = ()
    if hair.probability == 0:
        unused = _HAIR_FIELDS + _DONOR_FIELDS
    elif not augment.needs_donors(hair.region, hair.fill):
        unused = _DONOR_FIELDS
    hair = dataclasses.replace(hair, **{field: getattr(Augment, field) for field in unused})
    return dataclasses.replace(config, design=canonical_design(config.design), augment=hair)


def expected_images(row: Row, config: Config) -> int | None:
    design = config.design
    if design.kind == "none" or row.checkpoint is not None:
        return row.images
    return (design.men + design.women) * design.images


def _plan_run(
    row: Row, config: Config, repeat: int, moves: dict[str, Any], paths: dict[str, str]
) -> Run:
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
        name = recipe_name = _name([PurePath(row.checkpoint).stem], identity)
    values = flatten(config := canonical(config))
    moved = {field: paths[values[field]] for field in PATH_FIELDS if values[field] in paths}
    checkpoint = row.checkpoint and paths.get(row.checkpoint, row.checkpoint)
    images = expected_images(row, config)
    return Run(name, recipe_name, config.override(moved | moves), images, checkpoint, row.color)


def _name(words: list[str], identity: dict[str, Any]) -> str:
    text = json.dumps(json.loads(json.dumps(identity), parse_int=float), sort_keys=True)  # 1 is 1.0
    slug = "-".join(re.sub(r"[^\w.]+", "_", word, flags=re.ASCII)[:40] for word in words)
    return f"{slug}-{hashlib.sha256(text.encode()).hexdigest()[:10]}".lstrip(".-")


def _varying(settings: pd.DataFrame) -> list[str]:
    return [str(field) for field, column in settings.items() if len(set(column)) > 1]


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

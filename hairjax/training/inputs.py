"""Opening and checking all that a training run reads, before anything is written or compiled."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd

from hairjax import files
from hairjax.audit import folder as audits
from hairjax.config import DEFAULT_TEST_SETS, Config, Data, Eval
from hairjax.data import Dataset, open_dataset
from hairjax.data.designs import apply_design
from hairjax.errors import HairjaxError
from hairjax.inference.loading import fingerprint, load_weights
from hairjax.inference.published.weights import Weights
from hairjax.training.examples import choose_donors

logger = logging.getLogger(__name__)


HASHED_IMAGES = 20_000
"""How many training images count by their bytes in a run's identity. The rest count by size."""


def fingerprints(dataset: Dataset, pool: Dataset | None, start: Weights | None) -> dict[str, Any]:
    """What a run reads, known by its contents so that it may move."""
    return {
        "dataset": dataset.fingerprint(HASHED_IMAGES),
        "donor pool": pool and pool.fingerprint(),
        "starting model": start and fingerprint(start.variables),
    }


def open_start(config: Config) -> Weights | None:
    model, backbone = config.model, config.code.backbone
    return load_weights(model.init, model.init_color, backbone) if model.init else None


def open_source(config: Data) -> Dataset:
    """The rows that training may use, before a design narrows them."""
    return _open("data.path", config.path, config)


def choose_training_set(config: Config, source: Dataset) -> Dataset:
    dataset = source
    if config.design.kind != "none":
        dataset = apply_design(dataset, config.design, config.seed)
    if len(dataset) < config.optim.batch_size:
        raise HairjaxError(
            f"{dataset.source} has {len(dataset):,} images to train on, fewer than one batch: "
            f"lower optim.batch_size from {config.optim.batch_size}"
        )
    return dataset


def open_test_set(config: Eval) -> Dataset | None:
    if config.path is None:
        return None
    if config.path in DEFAULT_TEST_SETS and not Path(config.path).exists():
        logger.warning(
            f"There is no test set at {config.path}, so the evaluation is skipped. Name one with "
            "--eval.path, now or in a second run of the same command."
        )
        return None
    return _open("eval.path", config.path, config)


def open_donors(config: Config, source: Dataset, test_set: Dataset | None) -> Dataset | None:
    """The donor pool, if the augmentation needs one. A design does not narrow it."""
    settings = config.augment
    if not any(view.needs_donors for view in config.views):
        return None
    if settings.donor_path is not None:
        source = _open("augment.donor_path", settings.donor_path, Data(split=config.data.split))
    test_subjects = pd.Series([], dtype=str) if test_set is None else test_set.manifest["subject"]
    return choose_donors(source, settings, test_subjects)


def refuse_other_evaluation(out: Path, test_set: Dataset, config: Eval) -> None:
    """Pass unless `out` holds results that evaluating this way would not give again."""
    if not (out / audits.RECORD).exists():
        return
    audit = files.read_record(out / audits.RECORD, audits.FORMAT_VERSION)
    if not audit["finished"]:
        return
    differences = {
        "test set": audit["data"]["fingerprint"] != test_set.fingerprint(),
        "eval.flip": audit["settings"]["flip"] != config.flip,
        "eval.dprime_only": config.dprime_only and not audit["settings"]["dprime_only"],
    }
    for name, differs in differences.items():
        if differs:
            raise HairjaxError(
                f"{out} holds results for a different {name}: delete that folder, or run "
                f"`hairjax evaluate --model {out.parent}` with an --out of its own"
            )


def _open(field: str, path: str, rows: Data | Eval) -> Dataset:
    try:
        dataset = open_dataset(path)
    except HairjaxError as error:
        raise HairjaxError(f"--{field}: {error}", "bad_dataset", field=field, cause=error) from None
    if rows.split is not None and "split" in dataset.manifest:
        splits = dataset.manifest["split"]
        is_kept = (splits.str.lower() == rows.split.lower()).to_numpy(bool)
        if is_kept.any():
            logger.info(
                f"{path}: {is_kept.sum():,} of {len(dataset):,} images are split={rows.split}"
            )
            dataset = dataset.select(is_kept)
        elif (splits != "").any():
            option = "eval.split" if isinstance(rows, Eval) else "data.split"
            raise HairjaxError(
                f"{path} has no image of split {rows.split!r}: set --{option} to one of "
                f"{sorted(splits.unique())[:8]}, or to None for all images"
            )
    return dataset.where(rows.where)

"""Verification accuracy and d′ of the weights as they train."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hairjax import audit, hosts
from hairjax.audit import selection
from hairjax.audit.embeddings import describe_embeddings
from hairjax.audit.inputs import AuditInputs
from hairjax.config import Config, Validation
from hairjax.data import Dataset
from hairjax.data.alignment_check import require_aligned
from hairjax.data.pairs import ListedPairs, read_pairs
from hairjax.errors import HairjaxError
from hairjax.inference.matcher import Embeddings, Matcher, embed_dataset
from hairjax.inference.network import backbone_forward
from hairjax.models.backbone import Backbone
from hairjax.report.text import printable
from hairjax.runs.folder import backbone_variables
from hairjax.runs.seen import Seen
from hairjax.scoring import verification_accuracy
from hairjax.scoring.labels import ALL
from hairjax.training import inputs, loader
from hairjax.training.state import State
from hairjax.training.step import Network

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ValidationSet:
    """The images to embed, and what to make of them: an audit's d′, or the accuracy on `pairs`."""

    name: str
    dataset: Dataset
    audited: AuditInputs | None = None
    pairs: ListedPairs | None = None

    def measure(self, embeddings: Embeddings) -> dict[str, float]:
        """Figures by the names of their columns in the log."""
        if pairs := self.pairs:
            units = embeddings.astype(np.float64)
            units /= np.linalg.norm(units, axis=1, keepdims=True)
            scores = np.einsum("nd,nd->n", units[pairs.first], units[pairs.second])
            folds = verification_accuracy(scores, pairs.same, pairs.folds)
            return {f"accuracy/{self.name}": float(folds.mean())}
        assert self.audited
        embedded = {"run": describe_embeddings(embeddings, "run", self.name)}
        cells = audit.score(self.audited, embedded).dprime
        return {
            "/".join(["dprime", self.name, *[_word(group)] * (group != ALL), _word(pair)]): value
            for group, pair, value in cells[["group", "pair", "dprime"]].to_numpy()
        }


def open_sets(config: Validation, seen: Seen) -> list[ValidationSet]:
    """Open and check every set, leaving out the people who are `seen`, as an audit does."""
    sets, named = [], []
    options = audit.AuditOptions(
        dprime_only=True, all_men=config.all_men, insist=config.insist, also_seen=seen
    )
    for path in config.paths:
        whole = inputs.open_path("validation.paths", path)
        with inputs.flags_of("validation"):
            if whole.pairs is not None:
                sets.append(_listed(_name(whole.source), whole, whole.pairs, options))
            else:
                named.append(whole)
                sets.append(_labelled(whole, config, options))
    for path in config.pairs:
        with inputs.flags_of("validation"):
            sets.append(_listed(_name(path), *_find_images(path, named), options))
    names = [(each.name, each.pairs is None) for each in sets]
    for place, (each, key) in enumerate(zip(sets, names, strict=True)):
        loader.check_images(each.dataset, np.arange(len(each.dataset)))
        if earlier := names[:place].count(key):
            sets[place] = dataclasses.replace(each, name=f"{each.name} ({earlier + 1})")
    return sets


def validate(
    sets: list[ValidationSet], config: Config, network: Network, state: State
) -> dict[str, float]:
    """Every host calls it, and embeds its share of the images. `state` is only read."""
    variables = jax.tree.map(np.array, backbone_variables(state._asdict()))
    module: Any = network.custom.backbone or Backbone(network.architecture)
    model = Matcher("the run", "", None, backbone_forward(module, variables))
    figures: dict[str, float] = {}
    for each in sets:
        count, shares = len(each.dataset), jax.process_count()
        share = np.resize(np.arange(count), (shares, -(-count // shares)))[jax.process_index()]
        embeddings = embed_dataset(model, each.dataset.select(share), config.eval.flip)
        hosts.meet("embedded")
        embeddings = hosts.gather(embeddings)
        norms = np.linalg.norm(embeddings, axis=1)
        # Early in a run, BatchNorm's running statistics can lag far enough to overflow.
        if hosts.is_main() and np.isfinite(norms).all() and norms.all():
            figures |= each.measure(embeddings[:count])
    return figures


def _labelled(whole: Dataset, config: Validation, options: audit.AuditOptions) -> ValidationSet:
    splits = set(whole.manifest["split"].str.lower().unique()) if "split" in whole.manifest else ()
    if config.split == "validation" and "validation" not in splits and "test" in splits:
        config = dataclasses.replace(config, split="test")
    where, name = inputs.choose_rows(whole, config).where, _name(whole.source)
    stand_in = Matcher(name, "validation set", None, np.asarray)
    opened = audit.open_inputs(whole, dataclasses.replace(options, models=[stand_in], where=where))
    for note in opened.selection.notes:
        logger.warning(f"In validation on {name}: {note}")
    return ValidationSet(name, opened.dataset, audited=opened)


def _listed(
    name: str, whole: Dataset, pairs: ListedPairs, options: audit.AuditOptions
) -> ValidationSet:
    used = np.union1d(pairs.first, pairs.second)
    unseen = selection.without_trained(whole.select(used), whole, options.also_seen, options)
    kept = pairs.among(used := used[unseen.keep], len(whole))
    for note in unseen.notes:
        logger.warning(f"In validation on {name}, which keeps {len(kept):,} pairs: {note}")
    if len(kept) < kept.folds or kept.same.all() or not kept.same.any():
        raise HairjaxError(
            f"{name} has {kept.same.sum():,} genuine and {(~kept.same).sum():,} impostor pairs of "
            f"people outside the training set, too few for {kept.folds} folds: use another list"
        )
    if "alignment" not in options.insist:
        require_aligned(whole.select(used), "--insist alignment")
    return ValidationSet(name, whole.select(used), pairs=kept)


def _find_images(path: str, datasets: list[Dataset]) -> tuple[Dataset, ListedPairs]:
    failure = HairjaxError(f"{path} needs its images: add their dataset to --validation.paths")
    for dataset in datasets:
        try:
            return dataset, read_pairs(path, dataset.manifest)
        except HairjaxError as error:
            failure = error
    raise failure


def _name(source: str) -> str:
    path = Path(source).absolute()
    return _word(path.parent.name if path.stem == "manifest" else path.stem)


def _word(text: str) -> str:
    return printable(text).replace("/", "∕")

"""Opening the matchers of an audit, and naming them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hairjax.audit.embeddings import Embedded, describe_embeddings, own_embeddings
from hairjax.audit.options import AuditOptions
from hairjax.data import Dataset
from hairjax.errors import HairjaxError
from hairjax.inference import Matcher
from hairjax.inference.loading import load_models


def open_matchers(
    whole: Dataset, chosen: Dataset, options: AuditOptions
) -> dict[str, Matcher | Embedded]:
    """Models to be run on the `chosen` rows of `whole`, then the embeddings given for them."""
    check_order = "order" not in options.insist
    given = [
        own_embeddings(values, name, whole, chosen, options.embeddings_order, check_order)
        for name, values in _by_name(options.embeddings)
    ]
    if not (options.models or given):
        if not chosen.has_embeddings:
            raise HairjaxError("there is nothing to audit: give --model or --embeddings")
        given = [describe_embeddings(chosen.embeddings(), "features", chosen.source)]
    loaded = load_models(options.models, options.color, options.pixels)
    names = distinct_names(options.names, [m.name for m in loaded] + [e.source.name for e in given])
    return dict(zip(names, [*loaded, *given], strict=True))


def distinct_names(chosen: Sequence[str], own: list[str]) -> list[str]:
    if chosen and not len(own) == len(chosen) == len(set(chosen)):
        raise HairjaxError(f"give --name once for each of the {len(own)} matchers, all different")
    numbered = [f"{name} ({own[:place].count(name) + 1})" for place, name in enumerate(own)]
    return list(chosen) or [
        n if own.count(o) > 1 else o for o, n in zip(own, numbered, strict=True)
    ]


def _by_name(given: Sequence[Any] | Mapping[str, Any]) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping):
        return list(given.items())
    return [(Path(x).stem if isinstance(x, str | Path) else "embeddings", x) for x in given]

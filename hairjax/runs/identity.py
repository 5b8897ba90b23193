"""What makes two runs the same: the recipe, and the name that a study gives it."""

import hashlib
import json
import re
from pathlib import PurePath
from typing import Any

from hairjax.config import PATH_FIELDS, Config, Custom, flatten

_ALWAYS_NAMED = re.compile(
    r"seed|data\.(split|where)|design\.(kind|clean_shaven|men|women|images|pool_seed)"
    r"|model\.(depth|widths|embedding_size|dropout|precision|init_color)"
    r"|head\.(kind|margin|scale|adaptivity|averaging)"
    r"|optim\.(batch_size|epochs|warmup_epochs|steps|learning_rate|power|momentum|weight_decay)"
    r"|augment\.(probability|region|fill|population|donor_(count|seed|min_area))"
    r"|augment\.(flip|crop|low_resolution|color)"
)
"""Stored names hash these fields, so the list never changes. Any other field counts only away
from its default: give a new field the default that does what hairjax did without it."""

_HAIR_FIELDS = ("augment.probability", "augment.region", "augment.fill", "augment.population")


def canonical(config: Config) -> Config:
    """One spelling for configs that train alike, with the default in each field that is unused."""
    design, defaults = config.design, flatten(Config())
    unused = (
        list(_HAIR_FIELDS)
        if config.views == [config.augment] and not config.augment.probability
        else []
    )
    if not any(view.needs_donors for view in config.views):
        unused += [name for name in defaults if name.startswith("augment.donor_")]
    if design.kind == "none":
        unused += [name for name in defaults if name.startswith("design.")]
    changes = {name: defaults[name] for name in unused}
    if design.kind == "across" and design.clean_shaven in (0, design.men):  # The kinds meet here.
        level = design.images if design.clean_shaven else 0
        changes |= {"design.kind": "within", "design.clean_shaven": level}
    return config.override(changes)


def recipe(config: Config) -> dict[str, Any]:
    """The values that decide the weights, as JSON holds them. Files count by contents, not here."""
    defaults = flatten(Config())
    return as_json(
        {
            name: value
            for name, value in flatten(canonical(config)).items()
            if name not in PATH_FIELDS
            and not name.startswith(("eval.", "run.", "validation."))
            and (_ALWAYS_NAMED.fullmatch(name) or value != defaults[name])
        }
    )


def as_json(values: Any) -> Any:
    """A user's code is stored as its name, and as which of its parts it has."""

    def described(value: Any) -> Any:
        if not isinstance(value, Custom):
            return dict(value)
        parts = {name: part for name, part in vars(value).items() if part is not None}
        return {
            name: part if name in ("name", "second_view") else True for name, part in parts.items()
        }

    return json.loads(json.dumps(values, default=described))


def run_name(config: Config) -> str:
    """Readable words, then a hash of the recipe and of the paths as the config writes them."""
    config = canonical(config)
    design, hair, values = config.design, config.augment, flatten(config)
    words = [PurePath(config.data.path).stem]
    if design.kind != "none":
        words.append(f"{design.kind}{design.clean_shaven}")
    if hair.probability:
        words += [hair.region, hair.fill, hair.population, f"p{hair.probability:g}"]
    if config.custom:
        words.append(config.custom.name)
    paths = {name: values[name] for name in PATH_FIELDS if not name.startswith("eval.")}
    return hashed_name([*words, f"seed{config.seed}"], recipe(config) | paths)


def hashed_name(words: list[str], identity: dict[str, Any]) -> str:
    text = json.dumps(json.loads(json.dumps(identity), parse_int=float), sort_keys=True)  # 1 is 1.0
    slug = "-".join(re.sub(r"[^\w.]+", "_", word, flags=re.ASCII)[:40] for word in words)
    return f"{slug}-{hashlib.sha256(text.encode()).hexdigest()[:10]}".lstrip(".-")


def changes(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """How two recipes differ, in words."""
    there, here = (as_json(flatten(Config())) | values for values in (stored, wanted))
    names = [name for name in there | here if there.get(name) != here.get(name)]
    return [f"{name} is {there.get(name)} there and {here.get(name)} here" for name in names]

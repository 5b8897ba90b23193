"""Self-contained HTML pages."""

import importlib.metadata
import platform
from typing import Any

import jinja2

import hairjax

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("hairjax", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def fill_template(template: str, **values: Any) -> str:
    """`template`, a path in the package, fills the blocks `title` and `body` of `base.html`."""
    return _ENVIRONMENT.get_template(template).render(**values, versions=versions())


def versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("jax", "numpy")}
    return {"hairjax": hairjax.__version__, **libraries, "Python": platform.python_version()}

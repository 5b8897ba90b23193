"""Self-contained HTML pages."""

import importlib.metadata
import platform
from pathlib import Path
from typing import Any

import jinja2

import hairjax
from hairjax.files import atomic

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("hairjax.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill a template that extends `base.html`, whose blocks are `title` and `body`."""
    html = _ENVIRONMENT.get_template(template).render(**values)
    with atomic(path) as scratch:
        scratch.write_text(html, encoding="utf-8")


def versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("jax", "numpy")}
    return {"hairjax": hairjax.__version__, **libraries, "Python": platform.python_version()}

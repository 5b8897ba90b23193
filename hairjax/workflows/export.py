"""Write a matcher as ONNX or safetensors."""

import logging
from pathlib import Path

from hairjax.errors import HairjaxError
from hairjax.files import atomic
from hairjax.inference import Matcher
from hairjax.inference.correction import Correction, load_correction
from hairjax.inference.exporting import formats
from hairjax.inference.loading import load_models
from hairjax.pixels import Color, Pixels
from hairjax.runs import folder as runs

logger = logging.getLogger(__name__)

_FORMATS = {".onnx": formats.as_onnx, ".safetensors": formats.as_safetensors}


def export(
    model: str | Path | Matcher,
    out: str | Path,
    correction: str | Path | Correction | None = None,
    color: Color | None = None,
    pixels: Pixels | None = None,
) -> Path:
    """Write `model` to `out`, in the format of its suffix, and return that path.

    Args:
        model: what `load_model` takes, with its `color` and `pixels`, or what it returned.
        correction: what `mitigate` wrote, to fold into an ONNX file.
    """
    out = Path(out)
    if out.suffix.lower() not in _FORMATS:
        raise HairjaxError(f"--out is {out}: give a file that ends in {' or '.join(_FORMATS)}")
    if isinstance(correction, str | Path):
        correction = load_correction(correction)
    _refuse_to_replace(out)
    try:
        (matcher,) = load_models([model], color, pixels)
    except HairjaxError as error:
        raise (formats.own_code(model) if error.kind == "needs_backbone" else error) from None
    source = getattr(matcher.network, "file", None)
    if source and out.exists() and out.samefile(source):
        raise HairjaxError(f"{out} is the model itself: choose another --out")
    for note in matcher.notes:
        if note.kind != "input_overridden":  # Loading has said so.
            logger.warning(note)
    if correction:
        _check_correction(correction, matcher)
    content = _FORMATS[out.suffix.lower()](matcher, correction)
    with atomic(out) as scratch:
        scratch.write_bytes(content)
    return out


def _refuse_to_replace(out: Path) -> None:
    if out.name == runs.WEIGHTS and runs.is_run(out.parent):
        raise HairjaxError(f"{out} is where the run keeps its own weights: choose another --out")
    if out.exists() and not formats.is_exported(out):
        message = f"{out} is not from this command: move it, or choose another --out"
        raise HairjaxError(message, "foreign_file", path=out)


def _check_correction(correction: Correction, matcher: Matcher) -> None:
    if correction.matcher_fingerprint not in ("", matcher.fingerprint):
        raise HairjaxError(
            "the correction was fitted for another model, or with another --color or --pixels: "
            f"give what `mitigate` was given ({correction.matcher}), or fit one for this model",
            "other_matcher",
        )
    if not correction.recommended:
        logger.warning("The correction's own audit advised against it: see its report.html")

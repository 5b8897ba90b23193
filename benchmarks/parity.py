"""Checks that this machine's device computes what the original implementations do."""

import argparse
import functools
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import hairjax
from benchmarks.candidates import CANDIDATES, switch_on
from benchmarks.inputs import morph_like
from hairjax import augment, config, devices
from hairjax.inference.network import backbone_forward
from hairjax.inference.published.state_dict import (
    architecture_from_state_dict,
    variables_from_state_dict,
)
from hairjax.models.backbone import Backbone
from hairjax.training import optimizer, step

REFERENCE_LOSSES = np.array([29.489399, 28.606805, 27.001442])
TOLERANCES = {"float32": 1e-4, "bfloat16": 3e-2}
"""bfloat16 rounds each of some 100 layers' outputs to 8 bits."""


def embedding_error(reference: Path, dtype: str) -> float:
    tensors = _seeded(reference)["seeded_state_dict"]("adaface_ir50")
    expected = np.load(reference / "embeddings.npz")
    backbone = Backbone(architecture_from_state_dict(tensors), jnp.dtype(dtype))
    actual = backbone_forward(backbone, variables_from_state_dict(tensors, "bgr"))(
        expected["images"]
    )
    wanted = expected["adaface_ir50"]
    return float(np.linalg.norm(actual - wanted) / np.linalg.norm(wanted))


def loss_error(reference: Path, dtype: str) -> float:
    seeded = _seeded(reference)
    tensors = seeded["seeded_state_dict"]("adaface_ir18")
    architecture = architecture_from_state_dict(tensors)
    network = step.Network(architecture, config.Head(), 0.0, jnp.dtype(dtype))
    state = step.initial_state(0, network, 8, variables_from_state_dict(tensors, "bgr"))
    state.params["kernel"] = seeded["seeded_tensor"]("kernel", [512, 8])
    optim = config.Optim(learning_rate=1e-5, warmup_epochs=0, power=0)
    state, settings = devices.replicate(
        (state, optimizer.make_hyperparameters(optim, 3, jax.random.key(0)))
    )
    images = np.load(reference / "embeddings.npz")["images"]
    batch = devices.split(step.Batch((step.View(images, np.zeros((8, 3), bool)),), np.arange(8)))
    losses = []
    for _ in REFERENCE_LOSSES:
        state, metrics = step.compiled_step(network)(state, settings, batch)
        losses.append(float(metrics["loss"]))
    return float(np.abs(losses / REFERENCE_LOSSES - 1).max())


def dprime_error(shift: float) -> float:
    """Against float64 brute force. A `shift` of 30 makes the mean cosine 0.998."""
    embeddings, subject, hair, _ = morph_like(3000, ("CM",))
    embeddings = embeddings + np.float32(shift)
    table = hairjax.scoring.dprime(embeddings, subject, hair).set_index("pair")
    scores, same, first, second = _all_pairs(embeddings, subject)
    bearded = (hair == "FH").astype(int)
    errors = []
    for count, pair in enumerate(("CS-CS", "CS-FH", "FH-FH")):
        in_cell = bearded[first] + bearded[second] == count
        genuine, impostor = scores[in_cell & same], scores[in_cell & ~same]
        exact = (genuine.mean() - impostor.mean()) / np.sqrt((genuine.var() + impostor.var()) / 2)
        errors.append(abs(table["dprime"][pair] - exact))
    return max(errors)


def miscounted_pairs(shift: float) -> float:
    """False matches and false non-matches against float64 brute force, at the audit's threshold."""
    embeddings, subject, hair, _ = morph_like(3000, ("CM",))
    embeddings = embeddings + np.float32(shift)
    row = hairjax.scoring.audit(embeddings, subject, hair, fmr=1e-3).rates.iloc[-1]
    scores, same, *_ = _all_pairs(embeddings, subject)
    is_match = scores >= row["threshold"]
    exact = (is_match & ~same).sum(), (same & ~is_match).sum(), int(1e-3 * (~same).sum())
    found = row[["false_matches", "false_non_matches", "false_matches"]].to_numpy(int)
    return np.abs(found - exact).sum()


def _all_pairs(embeddings: np.ndarray, subject: np.ndarray) -> tuple[np.ndarray, ...]:
    units = embeddings / np.linalg.norm(embeddings.astype(np.float64), axis=1, keepdims=True)
    first, second = np.triu_indices(len(units), 1)
    return (units @ units.T)[first, second], subject[first] == subject[second], first, second


def pasting_error() -> float:
    """The share of pixels that this device pastes unlike a CPU does, beyond rounding."""
    faces = hairjax.open_dataset("synthetic")
    pool, rows = np.flatnonzero(faces.hair_area > 0.05)[:32], np.arange(32)
    donors = augment.make_donors(faces.images(pool), faces.landmarks(pool), faces.masks(pool))
    keys = jax.random.split(jax.random.key(0), len(rows))
    inputs = (keys, augment.Faces(faces.images(rows), faces.landmarks(rows)), rows % 4 > 0, donors)
    paste = jax.jit(functools.partial(augment.paste_hair, region="donor", fill="donor"))
    here, on_cpu = (
        np.asarray(paste(*jax.device_put(inputs, device)), int)
        for device in (jax.local_devices()[0], jax.devices("cpu")[0])
    )
    return float((np.abs(here - on_cpu) > 1).mean())


def check(reference: Path | None) -> None:
    """Print each error beside its limit, and fail if any is past it."""
    devices.setup()
    checks = [
        ("d′ against float64", functools.partial(dprime_error, 0), 1e-4),
        ("d′ against float64, mean cosine 0.998", functools.partial(dprime_error, 30), 1e-3),
        ("miscounted pairs", functools.partial(miscounted_pairs, 0), 1),
        ("miscounted pairs, mean cosine 0.998", functools.partial(miscounted_pairs, 30), 1),
        ("pasted hair against the CPU's", pasting_error, 1e-4),
    ]
    for dtype, limit in TOLERANCES.items() if reference else ():
        checks += [
            (f"{name}, {dtype}", functools.partial(error_of, reference, dtype), limit)
            for name, error_of in (("IR-50 embeddings", embedding_error), ("3 losses", loss_error))
        ]
    print(f"Parity on {devices.describe()}, jax {jax.__version__}")
    if not reference:
        print("  The networks are not checked: that needs --reference.")
    passed = []
    with ThreadPoolExecutor(len(checks)) as pool:  # Nearly all their time is compilation.
        errors = list(pool.map(lambda check: check[1](), checks))
    for (name, _, limit), error in zip(checks, errors, strict=True):
        passed.append(error < limit)
        print(f"  {name:<42}{error:9.1e}  limit {limit:g}{'' if passed[-1] else '  FAILED'}")
    if not all(passed):
        raise SystemExit(1)


def _seeded(reference: Path) -> dict:
    return runpy.run_path(str(reference / "seeded_weights.py"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference", type=Path)
    parser.add_argument("--candidates", action="store_true", help="with all of them switched on")
    arguments = parser.parse_args()
    switch_on(CANDIDATES if arguments.candidates else ())
    check(arguments.reference)

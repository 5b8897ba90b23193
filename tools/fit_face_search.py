"""Fit the detector that checks alignment, to aligned faces and the built-in cartoons.

    python tools/fit_face_search.py FAIRFACE    # FairFace's photos, as `hairjax prepare` wrote them

Only the rows of `split=train` are read. It takes about three minutes on one core.
"""

import sys
from collections.abc import Callable

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.lib.stride_tricks import sliding_window_view
from tqdm import tqdm

from hairjax.data import open_dataset
from hairjax.data.face_search import REACH, STEP, WEIGHTS, WINDOW, Grey, cells

FACES, CARTOONS, HIDDEN, STEPS, BATCH = 3600, 400, 12, 2500, 256
OFFSETS = STEP * np.hypot(*np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1])

Weights = dict[str, jax.Array]


def logits(weights: Weights, features: np.ndarray) -> jax.Array:
    hidden = features @ weights["hidden"] + weights["hidden_bias"]
    return (hidden * (hidden > 0)) @ weights["output"] + weights["output_bias"]


def windows(face: Grey, size: float, degrees: float, shift: tuple = (0, 0)) -> np.ndarray:
    return sliding_window_view(cells(face, size, degrees, shift), WINDOW).reshape(
        *OFFSETS.shape, -1
    )


def examples(
    rng: np.random.Generator, face: Grey, rank: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """A window on the face, and windows that miss it: a near one, and those that `rank` favours."""
    face = face[:, ::-1] if rng.random() < 0.5 else face
    size, degrees = np.exp(rng.uniform(-0.09, 0.09)), rng.uniform(-9, 9)
    near = windows(face, size, degrees, tuple(rng.uniform(-2, 2, 2)))
    close = near[(OFFSETS >= 8) & (OFFSETS < 13)]
    misses = [close[rng.integers(len(close))]]

    kind = rng.choice(["size", "turn", "noise"], p=[0.5, 0.4, 0.1])
    if kind == "size":
        size = np.exp(rng.choice([-1, 1]) * rng.uniform(0.28, 1))
    elif kind == "turn":
        degrees = rng.choice([-1, 1]) * rng.uniform(25, 180)
    else:
        noise = rng.integers(256, size=(2 ** rng.integers(1, 8),) * 2, dtype=np.uint8)
        face = cv2.resize(noise, face.shape, interpolation=int(rng.integers(2)))
    for wrong in (near[OFFSETS >= 8], windows(face, size, degrees)[OFFSETS >= 0]):
        misses.append(wrong[rank(wrong).argmax()])
    return near[REACH, REACH].astype(np.float16), np.array(misses, np.float16)


def fit(rng: np.random.Generator, features: np.ndarray, is_face: np.ndarray) -> Weights:
    mean = features.mean(axis=0, dtype=np.float32)
    weights = {
        "hidden": jnp.asarray(rng.normal(0, 0.01, (features.shape[1], HIDDEN))),
        "hidden_bias": jnp.zeros(HIDDEN),
        "output": jnp.asarray(rng.normal(0, 0.3, HIDDEN)),
        "output_bias": jnp.zeros(()),
    }
    optimizer = optax.adamw(optax.cosine_decay_schedule(2e-3, STEPS), weight_decay=0.5)

    @jax.jit
    def step(weights: Weights, state: optax.OptState, x: np.ndarray, y: np.ndarray) -> tuple:
        gradient = jax.grad(lambda w: optax.sigmoid_binary_cross_entropy(logits(w, x), y).mean())
        updates, state = optimizer.update(gradient(weights), state, weights)
        return optax.apply_updates(weights, updates), state

    state = optimizer.init(weights)
    for rows in rng.integers(len(features), size=(STEPS, BATCH)):
        weights, state = step(weights, state, features[rows] - mean, is_face[rows])
    return jax.device_get(
        weights | {"hidden_bias": weights["hidden_bias"] - mean @ weights["hidden"]}
    )


def main(source: str) -> None:
    rng, faces = np.random.default_rng(0), []
    for name, count in ((source, FACES), ("synthetic", CARTOONS)):
        dataset = open_dataset(name).where("split=train")
        crops = dataset.images(rng.permutation(len(dataset))[:count])
        faces += [cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY) for crop in crops]

    hits, misses, weights = [], [], None

    def rank(wrong: np.ndarray) -> np.ndarray:
        """From the second round, the misses that fool the last round's detector most."""
        return rng.random(len(wrong)) if weights is None else np.asarray(logits(weights, wrong))

    for _ in range(3):
        for face in tqdm(faces, disable=None):
            hit, missed = examples(rng, face, rank)
            hits.append(hit)
            misses.extend(missed)
        is_face = np.repeat(np.float32([1, 0]), [len(hits), len(misses)])
        weights = fit(rng, np.array(hits + misses), is_face)
    np.savez(WEIGHTS, **{name: np.float16(value) for name, value in weights.items()})


if __name__ == "__main__":
    main(sys.argv[1])

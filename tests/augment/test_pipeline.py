import cv2
import jax
import numpy as np
import pytest

from hairjax import augment
from hairjax.augment import generic
from hairjax.config import Augment

KEYS = jax.random.split(jax.random.key(0), 4000)


def test_any_probability_is_realised_by_one_compiled_program():
    faces = augment.Faces(np.zeros((4000, 4, 4, 3), np.uint8), masks=np.ones((4000, 4, 4), bool))
    eligible = np.arange(4000) % 4 > 0
    traces = []

    def traced(*arguments):
        traces.append(None)
        return augment.augment(*arguments)

    compiled = jax.jit(traced, static_argnums=0)
    for probability in (0.2, 0.6, 1.0):
        plan, probabilities = augment.make_pipeline(Augment(probability, "own", "noise"))
        images, has_new_hair = map(
            np.asarray, compiled(plan, probabilities, KEYS, faces, eligible, None)
        )
        assert (images.any(axis=(1, 2, 3)) == has_new_hair).all()
        assert not has_new_hair[~eligible].any()
        assert has_new_hair[eligible].mean() == pytest.approx(probability, abs=0.025)
    assert len(traces) == 1


def test_the_flip_follows_the_paste_and_is_drawn_apart_from_it():
    masks = np.zeros((4000, 4, 4), bool)
    masks[:, :, 0] = True
    images = np.zeros((4000, 4, 4, 3), np.uint8)
    images[:, :, 1] = 1
    plan, probabilities = augment.make_pipeline(Augment(0.5, "own", "noise"))
    result = jax.jit(augment.augment, static_argnums=0)(
        plan, probabilities, KEYS, augment.Faces(images, masks=masks), np.ones(4000, bool), None
    )
    columns, has_new_hair = (
        np.asarray(result.images).any(axis=(1, 3)),
        np.asarray(result.has_new_hair),
    )
    is_flipped = columns[:, 2]
    assert (columns[:, 3] == (has_new_hair & is_flipped)).all()
    assert (columns[:, 0] == (has_new_hair & ~is_flipped)).all()
    assert is_flipped[has_new_hair].mean() == pytest.approx(0.5, abs=0.04)


def test_resizing_matches_opencv():
    methods = (
        cv2.INTER_NEAREST,
        cv2.INTER_LINEAR,
        cv2.INTER_AREA,
        cv2.INTER_CUBIC,
        cv2.INTER_LANCZOS4,
    )
    resize_weights = jax.jit(generic.resize_weights, static_argnums=3)
    rng = np.random.default_rng(0)
    for number, method in enumerate(methods):
        for source, target in ((112, 37), (37, 112), (112, 101), (101, 112)):
            image = rng.random((source, source), np.float32)
            weights = np.asarray(resize_weights(source, target, number, 112))[:target, :source]
            expected = cv2.resize(image, (target, target), interpolation=method)
            np.testing.assert_allclose(weights @ image @ weights.T, expected, atol=1e-3)


def test_low_resolution_blurs_but_keeps_the_picture(bearded):
    image = bearded.images[0]
    blurred = np.asarray(jax.jit(jax.vmap(generic.low_resolution, (0, None)))(KEYS[:16], image))
    differences = np.abs(blurred.astype(int) - image).mean(axis=(1, 2, 3))
    assert differences.min() > 0
    assert differences.max() < 30


def test_the_crop_keeps_one_box_in_place():
    image = np.full((112, 112, 3), 9, np.uint8)
    kept = np.asarray(jax.jit(jax.vmap(generic.crop, (0, None)))(KEYS[:200], image))[..., 0] == 9
    heights, widths = kept.any(axis=2).sum(axis=1), kept.any(axis=1).sum(axis=1)
    assert (kept.sum(axis=(1, 2)) == heights * widths).all()
    shares = heights * widths / 112**2
    assert 0.19 < shares.min() < 0.25
    assert shares.max() > 0.9
    assert (np.abs(np.log(heights / widths)) < np.log(4 / 3) + 0.03).all()


def test_color_scales_a_flat_grey_by_its_brightness_alone():
    image = np.full((4, 4, 3), 100, np.uint8)
    changed = np.asarray(jax.jit(jax.vmap(generic.color, (0, None)))(KEYS, image)).reshape(4000, -1)
    assert (changed == changed[:, :1]).all()
    assert (changed.min(), changed.max()) == (50, 150)
    assert changed.mean() == pytest.approx(100, abs=2)

import functools

import jax
import numpy as np
import pytest
import scipy.interpolate
import scipy.ndimage
from matplotlib.path import Path

from hairjax import augment
from hairjax.augment import warp

paste_hair = jax.jit(augment.paste_hair, static_argnums=(4, 5))
KEYS = jax.random.split(jax.random.key(0), 12)
CHOSEN = np.array([1, 1, 0, 1, 1, 1, 1, 0, 1, 1, 1, 1], bool)
PIXELS = np.mgrid[:112, :112][::-1].reshape(2, -1).T
MUSTACHE = [31, 32, 33, 34, 35, 54, 53, 52, 51, 50, 49, 48]
BEARD = [2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 54, 55, 56, 57, 58, 59, 48]


def inside(polygon):
    return Path(polygon).contains_points(PIXELS).reshape(112, 112)


def brute_force_coordinates(source, target, triangles):
    """Barycentric interpolation, one triangle after another, in float64."""
    source, target = (np.array(warp.mesh_points(points), float) for points in (source, target))
    coordinates = np.full((112 * 112, 2), np.nan)
    for corners in triangles:
        matrix = np.vstack([target[corners].T, np.ones(3)])
        if abs(np.linalg.det(matrix)) > 1e-9:
            weights = np.linalg.solve(matrix, np.vstack([PIXELS.T, np.ones(len(PIXELS))])).T
            covered = (weights >= 0).all(axis=1)
            coordinates[covered] = weights[covered] @ source[corners]
    return coordinates.T.reshape(2, 112, 112)


def brute_force_warp(image, donor_landmarks, landmarks, triangles):
    x, y = np.nan_to_num(brute_force_coordinates(donor_landmarks, landmarks, triangles), nan=-9)
    channels = [
        scipy.ndimage.map_coordinates(channel, [y, x], float, order=1, mode="nearest")
        for channel in np.atleast_3d(image).transpose(2, 0, 1)
    ]
    on_crop = (np.minimum(x, y) >= -0.5) & (np.maximum(x, y) <= 111.5)
    return np.dstack(channels), on_crop


@pytest.mark.parametrize("fill", ["donor", "noise"])
@pytest.mark.parametrize("region", ["donor", "own", "mustache", "mustache_beard"])
def test_the_region_is_filled_and_no_other_pixel_changes(bearded, region, fill):
    donors = augment.make_donors(*(part[-1:] for part in bearded))
    triangles = np.asarray(donors.triangles)
    # Off the pixel grid, so that no centre lies on an edge. Faces passed over have no landmarks.
    landmarks = np.where(CHOSEN[:, None, None], bearded.landmarks + np.float32(0.0137), np.nan)
    faces = bearded._replace(landmarks=landmarks)
    result = np.asarray(paste_hair(KEYS, faces, CHOSEN, donors, region, fill))

    assert (result[~CHOSEN] == faces.images[~CHOSEN]).all()
    for index in (0, 4, 10):
        points = landmarks[index]
        warped = functools.partial(
            brute_force_warp,
            donor_landmarks=bearded.landmarks[-1],
            landmarks=points,
            triangles=triangles,
        )
        coverage, on_crop = warped(bearded.masks[-1].astype(float))
        mask = {
            "donor": (coverage[..., 0] > 0.5) & on_crop,
            "own": faces.masks[index],
            "mustache": inside(points[MUSTACHE]),
            "mustache_beard": inside(points[MUSTACHE]) | inside(points[BEARD]),
        }[region]
        assert mask.sum() > 50
        assert (result[index][~mask] == faces.images[index][~mask]).all()
        if fill == "donor":
            assert np.abs(result[index] - warped(bearded.images[-1])[0])[mask].max() < 0.6
        else:
            assert (result[index] != faces.images[index]).any(axis=-1)[mask].all()


def test_noise_is_uniform_and_fresh_for_each_pixel_channel_and_image(bearded):
    faces = bearded._replace(masks=np.ones_like(bearded.masks))
    noise = np.asarray(paste_hair(KEYS, faces, np.ones(12, bool), None, "own", "noise"))
    counts = np.bincount(noise.ravel(), minlength=256)
    assert np.abs(counts / counts.mean() - 1).max() < 0.1
    streams = noise.transpose(0, 3, 1, 2).reshape(36, -1)
    assert np.abs(np.corrcoef(streams) - np.eye(36)).max() < 0.05


def test_the_warp_carries_each_landmark_onto_its_counterpart():
    rng = np.random.default_rng(0)
    grid = np.stack(np.meshgrid(np.arange(20, 92, 8), np.arange(20, 92, 9)), -1).reshape(-1, 2)
    angles = np.linspace(0, 2 * np.pi, len(warp.OUTLINE), endpoint=False)
    target = grid[:68] + rng.integers(-2, 3, (68, 2))
    target[warp.OUTLINE] = 56 + np.round(52 * np.column_stack([np.cos(angles), np.sin(angles)]))
    source = target + rng.normal(0, 2, (68, 2))
    x, y = jax.jit(warp.source_coordinates, static_argnums=3)(
        source, target.astype(np.float32), warp.triangulate(target.astype(np.float32)), 112
    )
    found = np.dstack([x, y])[target[:, 1], target[:, 0]]
    np.testing.assert_allclose(found, source, atol=1e-3)


def test_real_faces_are_warped_as_by_brute_force(shared):
    landmarks = np.load(shared / "data/lfw/landmarks.npy").astype(np.float32)
    triangles = warp.triangulate(landmarks.mean(axis=0))
    coordinates = jax.jit(warp.source_coordinates, static_argnums=3)
    for source, target in np.random.default_rng(0).choice(landmarks, (10, 2)):
        target = target + np.float32(0.0137)
        ours = np.stack(coordinates(source, target, triangles, 112))
        # Where the mesh folds, a pixel centre within rounding of an edge can go either way.
        is_close = np.abs(ours - brute_force_coordinates(source, target, triangles)) < 0.02
        assert is_close.mean() > 0.9995


def test_each_face_draws_its_own_donor(bearded):
    colors = np.broadcast_to(np.arange(12, dtype=np.uint8)[:, None, None, None], (12, 112, 112, 3))
    donors = augment.make_donors(colors, bearded.landmarks, bearded.masks)
    result = np.asarray(paste_hair(KEYS, bearded, np.ones(12, bool), donors, "donor", "donor"))
    drawn = augment.donor_images(KEYS, donors)[:, 0, 0, 0]
    assert len(set(drawn)) > 4
    for image, original, color in zip(result, bearded.images, drawn, strict=True):
        assert set(image[image != original]) == {color}

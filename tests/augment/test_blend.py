import jax
import numpy as np
import pytest
import scipy.ndimage

from hairjax import augment
from hairjax.augment import blend
from hairjax.augment.hair import hair_layers

paste_hair = jax.jit(augment.paste_hair, static_argnums=(4, 5))
wear = jax.jit(blend.wear)
KEYS = jax.random.split(jax.random.key(0), 12)
LIGHT, DARK = (235, 185, 155), (105, 68, 48)
ON_THE_CHEEK = np.s_[84:94, 30:36]


def flat(colour):
    return np.full((112, 112, 3), colour, np.uint8)


def carried(bearded, skin, patch, onto):
    """The colour on a flat face of a flat donor's patch, which lies on his cheek."""
    mask = np.zeros((112, 112), bool)
    mask[78:100, 24:42] = True
    donor = np.where(mask[..., None], flat(patch), flat(skin))
    (layer,) = hair_layers(donor[None], bearded.landmarks[:1], mask[None])
    return np.asarray(wear(flat(onto), layer))[ON_THE_CHEEK].mean(axis=(0, 1))


@pytest.mark.parametrize(("skin", "onto"), [(LIGHT, DARK), (DARK, LIGHT)])
def test_hair_is_carried_and_skin_and_shading_are_not(bearded, skin, onto):
    skin = np.array(skin)
    assert (carried(bearded, skin, skin, onto) == onto).all()
    assert (carried(bearded, skin, 0.9 * skin, onto) == onto).all()
    assert (carried(bearded, skin, 0.15 * skin, onto) < 0.25 * np.array(onto)).all()
    grey = carried(bearded, skin, [skin.mean()] * 3, onto)
    assert np.ptp(grey) / grey.mean() < 0.5 * np.ptp(onto) / np.mean(onto)
    assert 0.7 < grey.mean() / np.mean(onto) < 1.5


def test_only_chosen_faces_change_and_only_near_the_beard(cartoons, bearded):
    rows = np.flatnonzero(cartoons.manifest["hair"] == "CS")[:12]
    chosen = np.arange(12) % 4 > 0
    landmarks = np.where(chosen[:, None, None], cartoons.landmarks(rows), np.nan)
    faces = augment.Faces(cartoons.images(rows), landmarks, cartoons.masks(rows))
    donors = augment.make_donors(*(part[:1] for part in bearded), blended=True)
    changed, outline = (
        (np.asarray(paste_hair(KEYS, faces, chosen, donors, "donor", fill)) != faces.images).any(-1)
        for fill in ("blended", "donor")
    )
    assert not changed[~chosen].any()
    assert changed[outline].mean() > 0.8
    assert not changed[~scipy.ndimage.binary_dilation(outline, np.ones((1, 13, 13)))].any()


def test_pasting_takes_numpy_arrays_without_jit(bearded):
    chosen = np.arange(12) == 1
    pasted = augment.paste_hair(KEYS, bearded, chosen, None, "own", "noise")
    changed = (np.asarray(pasted) != bearded.images).any(axis=-1)
    assert (changed == bearded.masks & chosen[:, None, None]).all()


def test_donors_are_drawn_in_a_similar_pose(bearded):
    shifts = np.float32(np.arange(12) % 2 * 9)[:, None, None]
    donors = augment.make_donors(bearded.images, bearded.landmarks + shifts, bearded.masks)
    drawn = augment.donor_images(KEYS, donors, bearded.landmarks)
    which = (drawn[:, None] == bearded.images).all(axis=(2, 3, 4)).argmax(axis=1)
    assert (which % 2 == 0).all()
    assert len(set(which)) > 2

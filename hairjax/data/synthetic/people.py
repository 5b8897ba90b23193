"""Invented people: what stays the same in all their pictures, and where their landmarks lie."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

Color = Float[np.ndarray, "3"]

# The lightest and darkest skin of each group.
SKINS = {"A": ((255, 224, 200), (226, 170, 128)), "B": ((198, 138, 94), (118, 76, 52))}
_HAIRS = ((34, 28, 30), (70, 46, 34), (116, 74, 42), (168, 78, 38), (206, 160, 84), (156, 156, 162))
_HAIR_SHARES = {"A": (0.15, 0.2, 0.2, 0.15, 0.17, 0.13), "B": (0.45, 0.25, 0.05, 0.08, 0.02, 0.15)}
_IRISES = ((92, 56, 30), (48, 32, 26), (58, 118, 178), (70, 132, 84), (150, 112, 44))


class Outfit(NamedTuple):
    """Colours that someone always wears, as cartoon characters do."""

    shirt: Color
    cap: Color
    band: Color
    badge: Color


@dataclasses.dataclass(frozen=True)
class Person:
    """Sizes are in pixels of the crop. A beard hides the jaw, the dimple and the moles."""

    is_male: bool
    skin: Color
    hair: Color
    iris: Color
    lips: Color
    glasses: Color | None
    hairline: float
    parting: float
    fringe: float
    curls: float
    half_width: float
    jaw_squareness: float
    chin: float
    eye_width: float
    eye_height: float
    eye_tilt: float
    brow_height: float
    brow_tilt: float
    brow_weight: float
    nose_width: float
    lip_fullness: float
    has_dimple: bool
    moles: Float[np.ndarray, "moles 2"]
    freckles: Float[np.ndarray, "freckles 2"]
    outfit: Outfit | None = None


def invent_person(rng: np.random.Generator, group: str, is_male: bool) -> Person:
    uniform = rng.uniform
    light, dark = np.array(SKINS[group], float)
    skin = light + uniform() * (dark - light) + rng.normal(0, 3, 3)
    lips = skin * (0.86, 0.62, 0.62) if is_male else uniform((170, 50, 60), (225, 100, 120))
    moles = rng.integers(0, 3)
    freckles = rng.normal((22, 68), (4, 2.5), (14 if uniform() < 0.25 else 0, 2))
    freckles[:, 0] = 56 + freckles[:, 0] * rng.choice([-1, 1], len(freckles))
    return Person(
        is_male=is_male,
        skin=skin,
        hair=rng.choice(np.array(_HAIRS, float), p=_HAIR_SHARES[group]) * uniform(0.85, 1.15),
        iris=rng.choice(np.array(_IRISES, float)),
        lips=lips + rng.normal(0, 6, 3),
        glasses=uniform(20, 150, 3) if uniform() < 0.2 else None,
        hairline=uniform(13, 25),
        parting=uniform(-0.7, 0.7),
        fringe=uniform(0, 9),
        curls=uniform(3, 5) if uniform() < 0.3 else 0,
        half_width=uniform(36, 42) if is_male else uniform(35, 39),
        jaw_squareness=uniform(2.0, 3.1) if is_male else uniform(1.8, 2.3),
        chin=uniform(109, 116) if is_male else uniform(108, 112),
        eye_width=uniform(6.2, 8.4),
        eye_height=uniform(3.0, 5.2),
        eye_tilt=uniform(-0.8, 0.8),
        brow_height=uniform(10, 14),
        brow_tilt=uniform(-2.2, 0.6),
        brow_weight=uniform(2.2, 4.4) if is_male else uniform(1.3, 2.4),
        nose_width=uniform(5.5, 9.5),
        lip_fullness=uniform(2.0, 3.8) + (not is_male),
        has_dimple=uniform() < 0.4,
        moles=np.c_[
            56 + rng.choice([-1, 1], moles) * uniform(19, 23, moles), uniform(83, 91, moles)
        ],
        freckles=freckles,
    )


def landmarks_of(person: Person, smile: float, gape: float) -> Float[np.ndarray, "68 2"]:
    """The 68 points of a frontal face, with eyes, nose and mouth on the five-point template."""
    angle = np.linspace(np.pi, 0, 17)
    power = 2 / person.jaw_squareness
    across = np.sign(np.cos(angle)) * np.abs(np.cos(angle)) ** power * person.half_width
    jaw = np.c_[across, 52 + (person.chin - 52) * np.abs(np.sin(angle)) ** power]
    jaw = _evenly_spaced(jaw)

    along = np.linspace(-1, 1, 5)
    arch = 51.6 - person.brow_height + 2.4 * along**2 + person.brow_tilt * along
    brow = np.c_[-18.4 + 9.5 * along, arch]
    along = np.array([-1, -0.38, 0.38, 1, 0.38, -0.38])
    lids = np.array([0, -1, -1, 0, 1, 1]) * person.eye_height * 0.9
    eye = np.c_[-17.6 + person.eye_width * along, 51.6 + lids + person.eye_tilt * along]

    bridge = np.c_[np.zeros(4), np.linspace(51.6, 71.7, 4)]
    along = np.linspace(-1, 1, 5)
    nostrils = np.c_[person.nose_width * along, 78 - 2.6 * along**2]

    def lip(along: np.ndarray, offset: float) -> np.ndarray:
        return np.c_[14.6 * along, 92.3 + (smile + offset) * (1 - along**2)]

    upper = lip(np.linspace(-1, 1, 7), -gape / 2 - person.lip_fullness - 1)
    upper[3, 1] += 1.1
    lower = lip(np.linspace(1, -1, 7)[1:-1], gape / 2 + person.lip_fullness * 1.25 - 1)
    inner_upper = lip(np.array([-0.9, -0.42, 0, 0.42, 0.9]), -gape / 2 - 1)
    inner_lower = lip(np.array([0.42, 0, -0.42]), gape / 2 - 1)

    mirror = np.array([-1, 1])
    parts = [
        jaw,
        brow,
        brow[::-1] * mirror,
        bridge,
        nostrils,
        eye,
        eye[[3, 2, 1, 0, 5, 4]] * mirror,
    ]
    return np.concatenate([*parts, upper, lower, inner_upper, inner_lower]) + np.array([56, 0])


def _evenly_spaced(curve: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 2"]:
    length = np.r_[0, np.cumsum(np.hypot(*np.diff(curve, axis=0).T))]
    even = np.linspace(0, length[-1], len(curve))
    return np.c_[np.interp(even, length, curve[:, 0]), np.interp(even, length, curve[:, 1])]

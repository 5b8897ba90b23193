"""Who is drawn, and with what facial hair."""

import dataclasses
from typing import NamedTuple

import numpy as np

from hairjax.data.synthetic.drawing import Style
from hairjax.data.synthetic.people import SKINS, Outfit, Person, invent_person

_STYLES_OF_A_MAN: tuple[Style, ...] = (*("shaven", "beard") * 3, "mustache")
_STYLES_OF_A_MAN += (*("shaven", "beard") * 3, "stubble")

_DEMO_PEOPLE, _DEMO_IMAGES, _DEMO_SEED = 648, 6, 1000
_ALWAYS_SHAVEN, _ALWAYS_BEARDED = 0.5, 0.25


class Role(NamedTuple):
    """One person, with the style of each picture and the randomness that draws them."""

    subject: str
    group: str
    split: str
    person: Person
    styles: list[Style]
    rng: np.random.Generator


def plain_cast(subjects: int, images: int, seed: int) -> list[Role]:
    """Every 24 people hold the shares of groups, sexes and splits exactly."""
    cast = []
    for number in range(subjects):
        rng = np.random.default_rng([seed, number])
        group, is_male = [*SKINS][number % 2], number % 8 < 6
        cycle = _STYLES_OF_A_MAN if is_male else ("shaven",)
        styles = [cycle[shot % len(cycle)] for shot in range(images)]
        split, person = "test" if number % 3 == 2 else "train", invent_person(rng, group, is_male)
        cast.append(Role(f"toon{seed}-{number:04d}", group, split, person, styles, rng))
    return cast


def demo_cast() -> list[Role]:
    """People whom a tiny network learns to tell apart within a minute, and with a hair bias.

    The faces alone differ too little for that, so each has an outfit. As in real training sets,
    most training men keep one style, which teaches a matcher that a beard is part of who one is.
    """
    cast = []
    for role in plain_cast(_DEMO_PEOPLE, _DEMO_IMAGES, _DEMO_SEED):
        person = dataclasses.replace(role.person, outfit=Outfit(*role.rng.uniform(20, 240, (4, 3))))
        styles, habit = role.styles, role.rng.uniform()
        if person.is_male and role.split == "train" and habit < _ALWAYS_SHAVEN + _ALWAYS_BEARDED:
            styles = ["shaven" if habit < _ALWAYS_SHAVEN else "beard"] * len(styles)
        cast.append(role._replace(person=person, styles=styles))
    return cast

"""The paper's grids, over any training config."""

from collections.abc import Sequence
from typing import Any

from hairjax.config import Augment, Config, Data, Design
from hairjax.studies.layout import Figure, Row, Table

CASIA = Config(data=Data(path="data/casia"))
CASIA_IMAGES = 490_623
WEBFACE = Config(
    data=Data(path="data/webface42m"),
    design=Design(kind="within"),
    augment=Augment(donor_path="data/casia"),
)
PROBABILITIES = (0.2, 0.4, 0.6, 0.8, 1.0)

_POPULATIONS = {"male": "male", "all": "male and female"}


def figure6(base: Config = WEBFACE, seeds: int = 5, steps: int = 10) -> Figure:
    """Both designs at the sizes of `base.design`, the across-subject one in `steps` equal steps."""
    men, images = base.design.men, base.design.images
    across = [
        Row(
            f"{shaven:,} CS men, {men - shaven:,} FH men",
            base.override({"design.kind": "across", "design.clean_shaven": shaven}),
            seeds,
            section="Across subjects",
            x=100 * (1 - shaven / men),
        )
        for shaven in sorted({men * step // steps for step in range(steps + 1)}, reverse=True)
    ]
    within = [
        _mix(base, shaven, seeds, section="Within subjects", x=100 * (1 - shaven / images))
        for shaven in range(images, -1, -1)
    ]
    return Figure(
        "figure6",
        across + within,
        title="Figure 6. The share of facial hair in training",
        caption="Every set has the same people and the same number of images. Across subjects, "
        "each man has one hairstyle. Within subjects, each man has the same mix.",
        baseline=within[0].label,
        x_label="Men's training images with facial hair (%)",
    )


def table1(
    base: Config = WEBFACE, seeds: int = 5, probabilities: Sequence[float] = PROBABILITIES
) -> Table:
    """Three mixes with `seeds` runs each, then single runs that paste on the clean-shaven set."""
    images = base.design.images
    rows = [_mix(base, shaven, seeds) for shaven in sorted({0, images // 2, images})]
    shaven = rows[-1]
    for fill, name in (("donor", "facial-hair pixels"), ("noise", "random pixels")):
        for population in _POPULATIONS:
            section = f"{shaven.label} with {name}"
            rows += _augmented(shaven, section, "donor", fill, population, probabilities)
    return Table(
        "table1",
        rows,
        title="Table 1. Augmenting a clean-shaven training set",
        caption="A donor's facial-hair mask is warped onto each face, and filled with the donor's "
        "pixels or with random ones.",
        baseline=shaven.label,
    )


def table2(
    base: Config = CASIA, seeds: int = 5, probabilities: Sequence[float] = PROBABILITIES
) -> Table:
    """`base` with `seeds` runs, then single runs with random pixels on five regions."""
    images = CASIA_IMAGES if base.data == CASIA.data else None
    rows = [Row("No augmentation", base, seeds, images=images)]
    for region, name, populations in (
        ("own", "in place of facial hair", ["male"]),
        ("mustache", "on the mustache area", ["male", "all"]),
        ("mustache_beard", "on the mustache and beard area", ["male", "all"]),
    ):
        for population in populations:
            section = f"Random pixels {name}"
            rows += _augmented(rows[0], section, region, "noise", population, probabilities)
    return Table(
        "table2",
        rows,
        title="Table 2. Random pixels on a whole training set",
        caption="The training set keeps its own mix of hairstyles.",
    )


def _mix(base: Config, shaven: int, seeds: int, **place: Any) -> Row:
    config = base.override({"design.kind": "within", "design.clean_shaven": shaven})
    return Row(f"{shaven}-CS {base.design.images - shaven}-FH", config, seeds, **place)


def _augmented(
    plain: Row, section: str, region: str, fill: str, population: str, levels: Sequence[float]
) -> list[Row]:
    changes = {"augment.region": region, "augment.fill": fill, "augment.population": population}
    return [
        Row(
            f"p = {probability}",
            plain.config.override({**changes, "augment.probability": probability}),
            section=f"{section} ({_POPULATIONS[population]})",
            images=plain.images,
        )
        for probability in levels
    ]

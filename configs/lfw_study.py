"""Two augmentations against a baseline on LFW, with the `lfw_small` recipe. 6 runs.

hairjax study --config lfw_study --path data/lfw=PREPARED_LFW
"""

import runpy
from pathlib import Path

from hairjax.studies import Row, Study, Table

base = runpy.run_path(str(Path(__file__).with_name("lfw_small.py")))["config"]
noise = base.override({"augment.probability": 0.2, "augment.region": "mustache_beard"})
pasted = noise.override({"augment.region": "donor", "augment.fill": "donor"})

rows = [
    Row("No augmentation", base, seeds=2),
    Row("Noise on mustache and beard, p = 0.2", noise, seeds=2),
    Row("Pasted hair, p = 0.2", pasted, seeds=2),
]
config = Study([Table("lfw", rows, title="Two augmentations")], title="A small study on LFW")

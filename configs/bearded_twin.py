"""Your own code in a run: a loss that pulls each face towards its copy with a pasted beard.

hairjax train --config bearded_twin
"""

import jax
import jax.numpy as jnp
import optax

from hairjax.config import Augment, Config, Custom, Data, Eval, Model, Optim
from hairjax.training.step import LossInputs


def pull_to_twin(batch: LossInputs) -> dict[str, jax.Array]:
    distance = optax.cosine_distance(batch.embeddings, batch.second_embeddings)
    return {"twin": 10 * jnp.mean(distance * batch.second_has_new_hair)}


config = Config(
    data=Data(path="synthetic"),
    model=Model(depth=10, widths=(8, 16, 32, 64), embedding_size=64, dropout=0.1),
    optim=Optim(batch_size=32, epochs=5, warmup_epochs=0.5),
    augment=Augment(region="donor", fill="donor", population="male", donor_min_area=0.05),
    eval=Eval(path="synthetic"),
    custom=Custom("bearded-twin", loss=pull_to_twin, second_view={"probability": 1.0}),
)

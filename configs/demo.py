"""A small matcher on hairjax's cartoon faces, with pasted hair. It needs no download.

hairjax train --config demo
"""

from hairjax.config import Augment, Config, Data, Eval, Model, Optim

config = Config(
    data=Data(path="synthetic"),
    model=Model(depth=10, widths=(8, 16, 32, 64), embedding_size=64, dropout=0.1),
    optim=Optim(batch_size=32, epochs=5, warmup_epochs=0.5),
    augment=Augment(
        probability=0.2, region="donor", fill="donor", population="male", donor_min_area=0.05
    ),
    eval=Eval(path="synthetic"),
)

"""A tiny matcher on hairjax's cartoon faces, which learns a hair bias. It needs no download.

hairjax train --config demo
"""

from hairjax.config import Augment, Config, Data, Eval, Head, Model, Optim

config = Config(
    data=Data(path="synthetic-demo"),
    model=Model(depth=10, widths=(4, 8, 16, 32), embedding_size=64, dropout=0.0),
    # The paper's scale and margin need far longer. In so few steps, few dimensions get used.
    head=Head(kind="cosface", scale=16.0, margin=0.2),
    optim=Optim(batch_size=16, epochs=4, warmup_epochs=0.25, learning_rate=0.05, power=1.0),
    augment=Augment(donor_min_area=0.05, flip=0.0),
    eval=Eval(path="synthetic-demo"),
)

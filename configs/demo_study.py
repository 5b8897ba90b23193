"""Every table and figure of the paper in miniature, on the cartoon faces. It needs no download.

hairjax study --config demo_study
"""

import dataclasses

from hairjax.config import Augment, Config, Data, Design, Eval, Model, Optim, Run
from hairjax.studies import Figure, Row, Study, paper

whole = Config(
    data=Data(path="synthetic"),
    model=Model(depth=10, widths=(4, 8, 16, 32), embedding_size=32, dropout=0.1),
    optim=Optim(batch_size=32, steps=50),
    augment=Augment(donor_min_area=0.05),
    eval=Eval(path="synthetic", dprime_only=True),
    run=Run(checkpoint_every=50),
)
controlled = dataclasses.replace(whole, design=Design("within", 2, men=84, women=28, images=4))

sizes = Figure(
    "figure1",
    [
        Row("Balanced", controlled, seeds=2, x=448),
        Row("All faces", whole, seeds=2, x=1568),
    ],
    title="Figure 1. The size of the training set",
    x_label="Training images",
    log_x=True,
)
config = Study(
    [
        sizes,
        paper.figure6(controlled, seeds=2, steps=2),
        paper.table1(controlled, seeds=2, probabilities=[0.4]),
        paper.table2(whole, seeds=2, probabilities=[0.4]),
    ],
    title="The paper's study in miniature",
)

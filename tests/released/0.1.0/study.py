"""The study that release 0.1.0 left half done in this folder."""

from hairjax.config import Augment, Config, Data, Eval, Model, Optim, Run
from hairjax.studies import Row, Study, Table

pasted = Config(
    data=Data(path="faces"),
    model=Model(depth=10, widths=(4, 4, 4, 4), embedding_size=8),
    optim=Optim(batch_size=8, steps=6, learning_rate=0.001),
    augment=Augment(probability=0.5, region="donor", donor_min_area=0.05, population="male"),
    eval=Eval(path="faces", dprime_only=True),
    run=Run(checkpoint_every=6),
)
config = Study([Table("seeds", [Row("Pasted", pasted, seeds=3)])])

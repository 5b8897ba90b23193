"""A narrow matcher on LFW's development split, small enough for a laptop's CPU.

hairjax train --config lfw_small --data.path data/lfw --eval.path data/lfw
"""

from hairjax.config import Augment, Config, Data, Eval, Model, Optim

config = Config(
    data=Data(path="data/lfw", split="train"),
    model=Model(depth=10, widths=(16, 32, 64, 128), embedding_size=128),
    optim=Optim(batch_size=128, epochs=10, warmup_epochs=1),
    # Few LFW beards reach the paper's 15% of the crop. This matters only once donors are used.
    augment=Augment(probability=0.0, donor_min_area=0.05),
    eval=Eval(path="data/lfw", split="test"),
)

"""The best row of the paper's Table 2: noise on everyone's mustache and beard area, at p = 0.2.

hairjax train --config casia_aug --data.path data/casia --eval.path data/morph
"""

from hairjax.config import Augment, Config, Data, Eval

config = Config(
    data=Data(path="data/casia"),
    augment=Augment(probability=0.2, region="mustache_beard", fill="noise", population="all"),
    eval=Eval(path="data/morph"),
)

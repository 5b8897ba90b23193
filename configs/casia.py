"""The baseline of the paper's Table 2: IR-50 and AdaFace on CASIA-WebFace, audited on MORPH.

hairjax train --config casia --data.path data/casia --eval.path data/morph
"""

from hairjax.config import Config, Data, Eval

config = Config(data=Data(path="data/casia"), eval=Eval(path="data/morph"))

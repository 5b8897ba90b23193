"""The paper's balanced set: 5,000 men with 6 CS and 6 FH images each, and 5,000 women.

hairjax train --config balanced --data.path data/webface42m --eval.path data/morph
"""

from hairjax.config import Config, Data, Design, Eval

config = Config(
    data=Data(path="data/webface42m"),
    design=Design(kind="within", clean_shaven=6),
    eval=Eval(path="data/morph"),
)

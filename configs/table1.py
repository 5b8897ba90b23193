"""The paper's Table 1: pasted hair and noise on the clean-shaven set. 35 runs.

hairjax study --config table1 --webface42m data/webface42m --casia data/casia --morph data/morph
"""

from hairjax.studies import Study, paper

config = Study([paper.table1()], title="Augmenting a clean-shaven training set")

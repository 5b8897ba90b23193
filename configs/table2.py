"""The paper's Table 2: noise on parts of the face, on CASIA-WebFace. 30 runs.

hairjax study --config table2 --casia data/casia --morph data/morph
"""

from hairjax.studies import Study, paper

config = Study([paper.table2()], title="Augmenting CASIA-WebFace")

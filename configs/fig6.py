"""The paper's Figure 6: 11 across-subject and 13 within-subject sets, five seeds each. 110 runs.

hairjax study --config fig6 --webface42m data/webface42m --morph data/morph
"""

from hairjax.studies import Study, paper

config = Study([paper.figure6()], title="Balancing facial hair in training")

"""Every training run of the paper: Figure 6, Table 1 and Table 2. 160 runs.

hairjax study --config paper --webface42m data/webface42m --casia data/casia --morph data/morph
"""

from hairjax.studies import Study, paper

config = Study(
    [paper.figure6(), paper.table1(), paper.table2()],
    title="Can balancing the training data reduce facial-hair bias?",
)

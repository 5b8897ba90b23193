"""The paper's Figure 1: trained matchers by the size of their training sets. It trains nothing.

hairjax train --config balanced --data.path data/webface42m --eval.path data/morph
hairjax study --config fig1 --morph data/morph
"""

from hairjax.studies import Figure, Row, Study

# The only WebFace12M matcher that AdaFace's authors publish is deeper, so each label names a depth.
MODELS = [
    ("Balanced, IR-50", 120_000, "runs/balanced"),
    ("CASIA, IR-50", 490_623, "minchul/cvlface_adaface_ir50_casia"),
    ("WebFace4M, IR-50", 4_000_000, "minchul/cvlface_adaface_ir50_webface4m"),
    ("WebFace12M, IR-101", 12_000_000, "minchul/cvlface_adaface_ir101_webface12m"),
]

figure = Figure(
    "figure1",
    [Row(label, checkpoint=path, x=images) for label, images, path in MODELS],
    title="Figure 1. The size of the training set",
    caption="For its WebFace12M matcher on MORPH, the paper gives 11.01 for AAM FH-FH and 7.95 "
    "for CM CS-FH.",
    x_label="Training images",
    log_x=True,
)
config = Study([figure], title="Facial-hair bias and the size of the training set")

import jax
import numpy as np
import optax
import pytest

from hairjax.config import Head
from hairjax.models.heads import INITIAL_NORM_STATS, NormStats, margin_logits

COSINES = np.array([[0.8, 0.1, -0.2], [0.3, 0.5, 0.0], [-0.1, 0.2, 0.05]])
LABELS = np.arange(3)


def logits_of(head):
    """Logits for embeddings of norms 10, 20 and 120 that have `COSINES` with the classes."""
    units = np.column_stack([COSINES, np.sqrt(1 - (COSINES**2).sum(axis=1))])
    embeddings = units * np.array([[10], [20], [120]])
    return margin_logits(head, embeddings, 3 * np.eye(4, 3), LABELS, NormStats(*INITIAL_NORM_STATS))


@pytest.mark.parametrize(
    ("averaging", "stats", "targets"),
    [
        (0.01, (20.233333, 99.493288), (25.945934, 6.402677, -22.439744)),
        (1.0, (43.333333, 49.328829), (27.701579, 6.879042, -22.487754)),
    ],
)
def test_adaface_gives_the_worked_example(averaging, stats, targets):
    logits, updated = logits_of(Head(averaging=averaging))
    expected = 64 * COSINES
    np.fill_diagonal(expected, targets)
    np.testing.assert_allclose(logits, expected, atol=1e-4)
    np.testing.assert_allclose(updated, stats, rtol=1e-6)


def test_arcface_and_cosface_follow_their_formulas():
    targets = COSINES.diagonal()
    arcface, cosface = (logits_of(Head(kind))[0].diagonal() for kind in ("arcface", "cosface"))
    np.testing.assert_allclose(arcface, 64 * np.cos(np.arccos(targets) + 0.5), atol=1e-4)
    np.testing.assert_allclose(cosface, 64 * (targets - 0.4), atol=1e-4)


def test_adaface_matches_the_original(shared):
    reference = np.load(shared / "reference/adaface_head.npz")
    before = NormStats(reference["mean_before"], reference["std_before"])

    def loss_of(embeddings, kernel):
        logits, after = margin_logits(Head(), embeddings, kernel, reference["labels"], before)
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, reference["labels"]).mean()
        return loss, (logits, after)

    (loss, (logits, after)), gradients = jax.jit(jax.value_and_grad(loss_of, (0, 1), has_aux=True))(
        reference["embeddings"], reference["kernel"]
    )
    names = ("loss", "logits", "mean_after", "std_after", "grad_embeddings", "grad_kernel")
    for name, actual in zip(names, (loss, logits, *after, *gradients), strict=True):
        error = np.abs(actual - reference[name]).max() / np.abs(reference[name]).max()
        assert error < 1e-4, name

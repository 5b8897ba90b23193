"""Test sets, and their statistics the slow way: every pair, in float64."""

import dataclasses
import functools

import numpy as np

WIDTH = 24


@dataclasses.dataclass
class Sample:
    embeddings: np.ndarray
    subject: np.ndarray
    hair: np.ndarray
    group: np.ndarray

    @property
    def arrays(self):
        return self.embeddings, self.subject, self.hair, self.group

    def select(self, keep):
        return Sample(*(array[keep] for array in self.arrays))

    @functools.cached_property
    def scores(self):
        unit = self.embeddings.astype(np.float64)
        unit /= np.linalg.norm(unit, axis=1, keepdims=True)
        return unit @ unit.T

    def masks(self, group, a="", b=""):
        """Which entries of `scores` are a cell's genuine pairs, and which its impostor pairs."""
        left, right = ((self.group == group) & ((self.hair == c) | (c == "")) for c in (a, b))
        cell = np.triu(np.outer(left, right) | np.outer(right, left), 1)
        people = np.unique_inverse(self.subject).inverse_indices
        same = people[:, None] == people
        return cell & same, cell & ~same

    def cell(self, group, a="", b=""):
        return tuple(self.scores[mask] for mask in self.masks(group, a, b))

    def dprime(self, group, a="", b=""):
        genuine, impostor = self.cell(group, a, b)
        return (genuine.mean() - impostor.mean()) / np.sqrt((genuine.var() + impostor.var()) / 2)


def sample(seed, subjects=60, groups=2, largest=0, shift=0.0, noise=0.8):
    """Subjects of uneven size and quality, in no order. `shift` pulls all scores towards 1."""
    rng = np.random.default_rng(seed)
    sizes = rng.geometric(1 / 5, subjects)
    sizes[0] += largest
    person = rng.permutation(np.repeat(np.arange(subjects), sizes))
    hair = rng.choice(["CS", "FH", ""], len(person), p=[0.5, 0.35, 0.15])
    quality = noise * rng.lognormal(0, 0.3, subjects)[person, None]
    vectors = rng.normal(size=(subjects, WIDTH))[person] + 0.4 * (hair == "FH")[:, None]
    vectors += quality * rng.normal(size=vectors.shape) + shift * rng.choice([-1, 1], WIDTH)
    vectors *= rng.uniform(0.5, 30, (len(person), 1))
    names = np.char.add("person ", person.astype(str))
    return Sample(vectors.astype(np.float32), names, hair, np.array(list("ABC"))[person % groups])

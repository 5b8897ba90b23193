"""The pass over all pairs, where its sample misleads it or its room runs out."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from benchmarks.candidates import pack_by_runs
from hairjax import devices
from hairjax.scoring import scan, survey
from hairjax.scoring.faces import check_faces
from hairjax.scoring.genuine import join
from hairjax.scoring.histogram import BINS
from hairjax.scoring.labels import encode_labels
from hairjax.scoring.scan import Scanned
from hairjax.scoring.scores import Wanted
from tests.scoring.brute_force import sample


def surveyed(faces, of_all):
    checked = check_faces(faces.embeddings, encode_labels(*faces.arrays[1:]))
    return survey.survey(checked, Wanted(0.0, of_all, np.zeros((3, 3), int)))


def assert_finds_the_closest(of_all, asked):
    faces = sample(0, subjects=160, largest=300)
    found = surveyed(faces, of_all)
    exact = np.sort(1 - np.concatenate([faces.cell(group)[1] for group in "AB"]))
    limit = np.full((3, 3), exact[asked - 1 : asked + 1].mean())
    pairs = join(list(found.within(np.ones(len(faces.subject), bool), limit)))
    np.testing.assert_allclose(np.sort(pairs.distance), exact[:asked], atol=1e-6)
    np.testing.assert_allclose(
        1 - faces.scores[pairs.first, pairs.second], pairs.distance, atol=1e-6
    )
    return found


@pytest.mark.parametrize("is_cpu", [True, False])
@pytest.mark.parametrize(("of_all", "asked"), [(1000, 600), (40, 3000), (60_000, 40_000)])
def test_the_closest_pairs_are_found_whatever_was_wanted(monkeypatch, is_cpu, of_all, asked):
    monkeypatch.setattr(devices, "is_cpu", lambda: is_cpu)
    listed = sum(
        len(pairs.first) for pairs in assert_finds_the_closest(of_all, asked).closest.values()
    )
    assert 0.8 * of_all < listed < 3 * of_all + 200


@pytest.mark.parametrize("room", [4, 64, 4096])
def test_both_packings_give_the_close_pairs_or_ask_for_room(room):
    distances = np.random.default_rng(0).random(4096, np.float32)
    expected = np.flatnonzero(distances < 0.01)
    for pack in (scan._pack, pack_by_runs):
        count, places, values = jax.jit(pack, static_argnums=2)(distances, 0.01, room)
        if room < len(expected):
            assert count > room
        else:
            np.testing.assert_array_equal(places[:count], expected)
            np.testing.assert_array_equal(values[:count], distances[expected])


def test_several_accelerators_share_the_tiles():
    script = (
        "from hairjax import devices; devices.is_cpu = lambda: False\n"
        "from tests.scoring.test_survey import assert_finds_the_closest as check; check(1000, 600)"
    )
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    root = Path(__file__).parents[2]
    assert subprocess.call([sys.executable, "-c", script], cwd=root, env=environment) == 0


def test_counts_do_not_overflow_32_bits(monkeypatch):
    full = Scanned(np.full(BINS, 2**31 - 1, np.int32), join([]))
    monkeypatch.setattr(survey, "scan", lambda jobs: [full] * len(jobs))
    histograms = surveyed(sample(0, subjects=160, largest=300), 0).histograms.values()
    assert max(histogram[0] for histogram in histograms) >= 2**32 - 2

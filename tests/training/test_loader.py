import os

import numpy as np
import pytest

import hairjax
from hairjax.config import Augment, Config
from hairjax.training import examples, loader


@pytest.fixture(scope="module")
def source(faces):
    dataset = hairjax.open_dataset(faces)
    return examples.make_examples(
        dataset, examples.number_subjects(dataset)[0], Config(augment=Augment(0.5))
    )


def test_each_epoch_is_a_new_shuffle_with_no_image_twice():
    order = loader.Order(images=103, batch_size=10, seed=0)
    first, second = (
        np.concatenate([order.positions(step) for step in range(start, start + 10)])
        for start in (0, 10)
    )
    assert len(set(first)) == len(set(second)) == 100
    assert (first == second).mean() < 0.1
    assert set(first) != set(second), "the images left over change too"
    assert (loader.Order(103, 10, seed=1).positions(0) != first[:10]).any()


def test_a_batch_of_a_huge_set_is_spread_over_it():
    positions = loader.Order(12_720_066, 4096, seed=0).positions(90_000)
    counts = np.histogram(positions, bins=8, range=(0, 12_720_066))[0]
    assert np.abs(counts - 512).max() < 90


def test_batches_depend_on_neither_the_workers_nor_the_starting_step(source):
    order = loader.Order(len(source.dataset), 8, seed=3)
    in_threads = list(loader.host_batches(source, order, range(12)))
    in_processes = list(loader.host_batches(source, order, range(5, 12), workers=2))
    subjects = examples.number_subjects(source.dataset)[1]
    for step, (ours, theirs) in enumerate(zip(in_threads[5:], in_processes, strict=True), 5):
        positions = order.positions(step)
        for batch in (ours, theirs):
            assert (batch.faces.images == source.dataset.images(positions)).all()
            assert (batch.faces.landmarks == source.dataset.landmarks(positions)).all()
            assert list(subjects[batch.labels]) == list(
                source.dataset.manifest["subject"][positions]
            )


def test_a_dead_worker_is_an_error_and_no_hang():
    class Fatal:
        def read(self, positions):
            os._exit(1)

    batches = loader.host_batches(Fatal(), loader.Order(100, 10, 0), range(5), workers=1)
    with pytest.raises(hairjax.HairjaxError, match="loader process"):
        list(batches)


def test_donors_are_large_enough_and_never_test_subjects(faces):
    dataset = hairjax.open_dataset(faces)
    testers = dataset.where("split=test").manifest["subject"]
    config = Augment(donor_count=5, donor_min_area=0.1)
    pool = examples.choose_donors(dataset, config, testers)
    assert len(pool) == 5
    assert (pool.masks(range(5)).mean(axis=(1, 2)) > 0.1).all()
    assert (pool.manifest["split"] == "train").all()
    with pytest.raises(hairjax.HairjaxError, match="is a test subject"):
        examples.choose_donors(dataset, config, dataset.manifest["subject"])

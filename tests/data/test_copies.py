import io
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from hairjax.data import open_dataset
from hairjax.data.copies import (
    SIGNATURES,
    crop_signatures,
    find_copies,
    keep_signatures,
    match_signatures,
    signatures,
)
from hairjax.data.decoding import decode_grey
from tests.data.helpers import png, put

RELEASED = "tests/released/0.1.0/faces"


@pytest.fixture(scope="module")
def faces(request):
    return open_dataset(request.config.rootpath / RELEASED).images(range(48))


def saved(image, kind="JPEG", side=112, **settings):
    picture = Image.fromarray(image).resize((side, side), Image.Resampling.LANCZOS)
    picture.save(content := io.BytesIO(), kind, **settings)
    return content.getvalue()


def dataset_of(folder, files, subjects=None):
    for number, content in enumerate(files):
        if content is not None:
            put(folder / f"{number}.jpg", content)
    rows = "".join(f"{n}.jpg,{who}\n" for n, who in enumerate(subjects or "a" * len(files)))
    return open_dataset(put(folder / "manifest.csv", f"path,subject\n{rows}"))


def test_a_picture_saved_again_is_a_copy(faces, tmp_path):
    forms = [
        {"quality": 95},
        {"quality": 95, "comment": "again"},
        {"quality": 75},
        {"quality": 40},
        {"kind": "PNG"},
        {"kind": "WEBP"},
        {"kind": "AVIF"},
        {"side": 250, "quality": 90},
    ]
    files = [saved(face, **form) for form in forms for face in faces[:6]]
    copies = find_copies(dataset_of(tmp_path, files))
    assert copies.original.tolist() == [*range(6)] * len(forms)
    assert not copies.is_disputed.any()


def test_a_mirror_image_is_a_copy(faces, tmp_path):
    files = [saved(face, quality=80) for face in (*faces[:6], *faces[:6, :, ::-1])]
    assert find_copies(dataset_of(tmp_path, files)).original.tolist() == [*range(6)] * 2


def test_different_pictures_are_no_copies(faces, tmp_path):
    painted, shifted = faces[0].copy(), np.roll(faces[0], 1, axis=1)
    painted[82:85, 50:62] = 0
    noisy = np.clip(faces[0] + np.random.default_rng(0).normal(0, 15, faces[0].shape), 0, 255)
    files = [saved(image, "PNG") for image in (*faces, painted, shifted, noisy.astype(np.uint8))]
    assert not find_copies(dataset_of(tmp_path, [*files, png(0), png(5)])).is_repeat.any()


def test_unreadable_files_hide_no_copies(faces, tmp_path):
    files = [None, saved(faces[0]), b"junk", b"junk", saved(faces[0]), png(0), png(0)]
    copies = find_copies(dataset_of(tmp_path, files, "aaaaabc"))
    assert copies.unreadable.tolist() == [1, 0, 1, 1, 0, 0, 0]
    assert copies.original.tolist() == [0, 1, 2, 3, 1, 5, 6]
    assert copies.is_disputed.tolist() == [0, 0, 0, 0, 0, 1, 1]


def test_pictures_are_found_in_another_dataset(faces, tmp_path):
    files = [None, *(saved(face, quality=60) for face in faces[20:30])]
    matches = match_signatures(signatures(dataset_of(tmp_path, files)), crop_signatures(faces[:24]))
    assert matches.tolist() == [-1, 20, 21, 22, 23, *[-1] * 6]


def test_lfws_known_errors_are_found_and_little_else(shared):
    dataset = open_dataset(shared / "data/lfw")
    copies = find_copies(dataset)
    disputed = set(dataset.manifest["subject"][copies.is_disputed])
    assert {"Carlos_Beltran", "Raul_Ibanez"} <= disputed
    assert (copies.is_repeat | copies.is_disputed).sum() < 15


def test_kept_signatures_spare_decoding_and_follow_a_replaced_file(faces, tmp_path, monkeypatch):
    files = [None, *(saved(face, "PNG") for face in faces[:5])]
    expected = signatures(dataset_of(tmp_path, files))
    keep_signatures(open_dataset(tmp_path))
    decode = Mock(wraps=decode_grey)
    monkeypatch.setattr("hairjax.data.copies.decode_grey", decode)
    assert np.array_equal(signatures(open_dataset(tmp_path).select([4, 0, 2])), expected[[4, 0, 2]])
    assert not decode.called

    put(tmp_path / "5.jpg", saved(faces[0], "BMP"))
    assert np.array_equal(signatures(open_dataset(tmp_path)), expected[[0, 1, 2, 3, 4, 1]])
    assert decode.call_count == 1
    for damaged in ((tmp_path / SIGNATURES).read_bytes()[:-9], b"", b"junk"):
        put(tmp_path / SIGNATURES, damaged)
        assert find_copies(open_dataset(tmp_path)).original.tolist() == [0, 1, 2, 3, 4, 1]

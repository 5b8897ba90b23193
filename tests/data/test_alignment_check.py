import cv2
import numpy as np
import pytest

from hairjax.data import open_dataset
from hairjax.data.alignment_check import require_aligned
from hairjax.workflows.prepare import prepare
from tests.data.helpers import put, refused


@pytest.fixture(scope="module")
def faces(request):
    return open_dataset(request.config.rootpath / "tests/released/0.1.0/faces").images(
        range(0, 48, 3)
    )


def dataset_of(folder, images):
    for number, image in enumerate(images):
        put(folder / f"s{number}/1.png", cv2.imencode(".png", image[..., ::-1])[1].tobytes())
    return open_dataset(folder)


def warped(image, size=1, degrees=0, shift=(0, 0)):
    matrix = cv2.getRotationMatrix2D((56, 68), degrees, size) + np.c_[np.zeros((2, 2)), shift]
    return cv2.warpAffine(image, matrix, (112, 112))


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"shift": (10, 0)}, "shifted"),
        ({"shift": (0, -16)}, "shifted"),
        ({"size": 0.55}, "times the size"),
        ({"size": 1.5}, "times the size"),
        ({"degrees": 90}, "turned"),
    ],
)
def test_faces_off_the_template_are_refused(faces, tmp_path, change, fault):
    with refused(f"not aligned.*{fault}.*--insist"):
        require_aligned(
            dataset_of(tmp_path, [warped(face, **change) for face in faces]), "--insist"
        )


def test_faces_on_the_template_pass_and_so_do_images_of_nothing(faces, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=faces.shape, dtype=np.uint8)
    few_wrong = [*faces[2:], *(warped(face, 0.5) for face in faces[:2])]
    nearly = [warped(face, 1.04, 3, (2, -2)) for face in faces]
    for number, images in enumerate([faces, faces // 5, nearly, few_wrong, noise, 0 * noise]):
        require_aligned(dataset_of(tmp_path / str(number), images))


def test_prepare_refuses_them_before_it_starts(faces, tmp_path):
    source = dataset_of(tmp_path / "faces", [warped(face, shift=(12, 8)) for face in faces])
    with refused("not aligned.*--assume-aligned"):
        prepare(source, tmp_path / "out", aligned=True)
    assert not list((tmp_path / "out").glob("[!.]*"))


def test_lfws_crops_pass_and_its_shrunk_photos_do_not(shared, tmp_path):
    for source in ("lfw", "formats/small_lfw.bin"):
        require_aligned(open_dataset(shared / "data" / source))
    paths = sorted((shared / "data/lfw/raw").glob("*/*.jpg"))[:16]
    photos = [cv2.resize(cv2.imread(path)[..., ::-1], (112, 112)) for path in paths]
    with refused("not aligned"):
        require_aligned(dataset_of(tmp_path, photos))

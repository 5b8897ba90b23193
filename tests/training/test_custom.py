"""A researcher's own augmentation, loss, backbone and optimiser, given in a config file."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

import hairjax
from hairjax import augment
from hairjax.cli import main
from hairjax.config import Config, Custom
from hairjax.config_files import read_config
from hairjax.studies import Row, Study, Table
from hairjax.studies.plan import plan_study
from hairjax.training import examples

OWN = """
import flax.linen as nn
import jax, jax.numpy as jnp, optax
from hairjax.config import Config, Custom, Data, Eval, Optim
from hairjax.studies import Row, Study, Table

class Shallow(nn.Module):
    @nn.compact
    def __call__(self, images, train):
        x = nn.Dense(16)(images[:, ::8, ::8].reshape(len(images), -1) / 255)
        x = nn.Dropout(0.1, deterministic=not train)(nn.relu(x))
        return nn.BatchNorm(not train, axis_name="batch")(nn.Dense(6)(x))

def cover_nose(key, face):
    x, y = face.landmarks[30].astype(int)
    patch = jax.random.bits(key, (8, 8, 3), jnp.uint8)
    return jax.lax.dynamic_update_slice(face.images, patch, (y, x, 0))

def short(batch):
    return {{"length": 0.01 * jnp.square(batch.embeddings).mean()}}

config = Config(
    data=Data(path={faces!r}),
    optim=Optim(batch_size=8, steps=6, learning_rate=0.001),
    eval=Eval(path={faces!r}, dprime_only=True),
    custom=Custom("mine", cover_nose, short, backbone=Shallow(), optimizer=optax.adamw),
)
"""


@pytest.fixture(scope="module")
def own(ungrouped, tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "mine.py"
    path.write_text(OWN.format(faces=str(ungrouped)))
    return path, hairjax.train(path, path.with_name("run"))


def test_own_code_trains_resumes_and_is_audited(own, tmp_path):
    path, whole = own
    for flags in (["--run.stop_after", "2"], ["--eval.path", "None"]):
        main(["train", "--config", str(path), "--workdir", str(tmp_path), *flags])
    weights = [(run / "model.safetensors").read_bytes() for run in (tmp_path, whole.workdir)]
    assert weights[0] == weights[1]
    log = pd.read_csv(tmp_path / "metrics.csv")
    assert len(log) == 6 and (log["loss_length"] > 0).all()
    np.testing.assert_allclose(log["loss"], log["loss_margin"] + log["loss_length"], rtol=1e-5)
    assert whole.audit.embedded["run"].values.shape[1] == 6


def test_a_run_is_known_by_its_name_and_holds_no_code(own):
    path, whole = own
    config = read_config(path, Config)
    for custom in (None, dataclasses.replace(config.custom, name="other")):
        with pytest.raises(hairjax.HairjaxError, match=r"custom is .*mine") as refusal:
            hairjax.train(dataclasses.replace(config, custom=custom), whole.workdir)
        assert refusal.value.kind == "other_recipe"
    with pytest.raises(hairjax.HairjaxError, match="holds no code"):
        hairjax.load_model(whole.workdir)
    model = hairjax.load_model(whole.workdir, backbone=config.custom.backbone)
    first = whole.audit.inputs.dataset.images([0])
    np.testing.assert_allclose(model.embed(first), whole.audit.embedded["run"].values[:1], 1e-5)


def test_own_code_is_a_row_of_a_study(own, tmp_path):
    path, whole = own
    source = path.read_text() + 'config = Study([Table("t", [Row("mine", config)])])'
    (tmp_path / "grid.py").write_text(source)
    findings = hairjax.study(tmp_path / "grid.py", tmp_path / "study")
    assert not findings.failures
    found = findings.tables["t"].query("pair == 'all'")["mean"]
    np.testing.assert_allclose(found, whole.audit.dprime.query("pair == 'all'")["dprime"], 1e-4)


def test_a_study_refuses_two_codes_under_one_name():
    rows = [Row(str(n), Config(custom=Custom("same", loss=lambda _: {}))) for n in range(2)]
    with pytest.raises(hairjax.HairjaxError, match="two different Customs"):
        plan_study(Study([Table("t", rows)]))


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ({"augment": lambda key, face: face.images / 255}, "custom.augment returned float32"),
        ({"loss": lambda batch: batch.embeddings.sum()}, "a dict of scalars"),
    ],
)
def test_a_wrong_result_of_own_code_is_named(own, tmp_path, part, words):
    config = read_config(own[0], Config)
    custom = dataclasses.replace(config.custom, **part)
    with pytest.raises(hairjax.HairjaxError, match=words):
        hairjax.train(dataclasses.replace(config, custom=custom), tmp_path)


def test_the_shipped_example_pulls_faces_towards_their_bearded_copies(faces, tmp_path):
    small = {"model.widths": (4, 4, 4, 4), "model.embedding_size": 8, "optim.batch_size": 8}
    short = {"optim.steps": 120, "optim.learning_rate": 0.02, "run.checkpoint_every": 120}
    places = {"data.path": str(faces), "eval.path": None}
    pulled = read_config("bearded_twin", Config).override(small | short | places)
    men = hairjax.open_dataset(faces).where(["sex=M", "hair=CS"])
    pool = examples.choose_donors(hairjax.open_dataset(faces), pulled.augment, pd.Series([]))
    rows = np.arange(len(men))
    plain = augment.Faces(men.images(rows), men.landmarks(rows))
    keys, donors = jax.random.split(jax.random.key(1), len(men)), examples.read_donors(pool)
    bearded = jax.jit(augment.paste_hair, static_argnums=(4, 5))(
        keys, plain, rows >= 0, donors, "donor", "donor"
    )

    def shift(config, name):
        model = hairjax.load_model(hairjax.train(config, tmp_path / name).workdir)
        x, y = (
            e / np.linalg.norm(e, axis=1, keepdims=True)
            for e in map(model.embed, (plain.images, bearded))
        )
        return np.mean((x - y) ** 2) / x.var(0).mean()

    assert shift(pulled, "pulled") < 0.7 * shift(dataclasses.replace(pulled, custom=None), "plain")

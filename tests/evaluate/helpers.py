import numpy as np
import pandas as pd

from hairjax import scoring


def manifest_of(folder):
    return pd.read_csv(folder / "manifest.csv", keep_default_na=False)


def assert_audits(result, folder, keep=slice(None)):
    table, embeddings = manifest_of(folder)[keep], np.load(folder / "E.npy")[keep]
    expected = scoring.dprime(embeddings, table.subject, table.hair, table.group, sex=table.sex)
    pd.testing.assert_frame_equal(result.dprime.iloc[:, 1:], expected.iloc[:, 1:], atol=1e-5)

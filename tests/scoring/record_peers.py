"""Write peers.json: what pyeer 0.5.6 and cimat 0.1.2 say of a small test set.

They are no dependencies, as cimat pins NumPy 1 and pyeer imports pkg_resources. To record again:

    pip install --no-deps pyeer cimat && pip install scikit-learn
    python -m tests.scoring.record_peers
"""

import json
from pathlib import Path

import numpy as np

from tests.scoring.brute_force import sample

PEERS = Path(__file__).with_name("peers.json")
THRESHOLD = 0.4


def recorded_sample():
    return sample(11, subjects=80, groups=1)


def main():
    from cimat import MTData, UncertaintyEstimator
    from pyeer import eer_stats

    faces, record = recorded_sample(), {}
    for pair, a, b in [("CS-CS", "CS", "CS"), ("CS-FH", "CS", "FH"), ("all", "", "")]:
        genuine, impostor = faces.cell("A", a, b)
        _, fmr, fnmr = eer_stats.calculate_roc(genuine, impostor)
        moments = genuine.mean(), genuine.std(), impostor.mean(), impostor.std()
        record[pair] = {
            "dprime": eer_stats.get_decidability_value(*moments),
            "eer": eer_stats.get_eer_values(fmr, fnmr)[-1],
            "fnmr_at_fmr_0.01": eer_stats.get_fmr_op(fmr, fnmr, 0.01)[1],
        }
        if a == b:  # cimat has no pairs across two sets.
            part = faces.select((faces.hair == a) | (a == ""))
            vectors = part.embeddings.astype(np.float64)
            data = MTData({s: dict(enumerate(vectors[part.subject == s])) for s in part.subject})
            data.generate_similarity_scores()
            estimator = UncertaintyEstimator(data.similarity_scores)
            fnmr, fmr, _ = estimator.compute_binerror_metrics(THRESHOLD)
            fnmr_ends, fmr_ends = estimator.get_binerror_ci(THRESHOLD)
            record[pair] |= {"fmr": [fmr, *fmr_ends], "fnmr": [fnmr, *fnmr_ends]}
    PEERS.write_text(json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    main()

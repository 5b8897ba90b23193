"""The result in plain words."""

import pandas as pd

from hairjax.audit.names import Row, cell_name, gap_names, varying
from hairjax.report import text
from hairjax.scoring import Audit


def differences(audit: Audit, limit: int) -> list[str]:
    """A lead sentence, then the clearest of the signed differences in d′."""
    tested, columns = audit.gaps.dropna(subset="p_value"), varying(audit.dprime)
    if tested.empty:
        return ["No difference in d′ can be tested: that takes two cells that have intervals."]
    # Pair types come first, then groups, then models: the bias before the accuracy.
    ranked = tested.assign(rank=pd.factorize(tested["comparison"])[0])
    clear = ranked[ranked["distinguishable"]].sort_values(["rank", "p_value"])
    amount = text.count(len(tested), "difference")
    if clear.empty:
        largest = tested.loc[tested["difference"].abs().idxmax()].to_dict()
        return [
            f"No difference in d′ is distinguishable from zero, allowing for the {amount} tested.",
            f"The largest: {_difference(largest, columns)} Any difference in that range fits the "
            "data, so equality is not shown either.",
        ]
    lead = (
        f"{len(clear):,} of {amount} in d′ {'is' if len(clear) == 1 else 'are'} distinguishable "
        "from zero, allowing for the number tested."
    )
    details = [_difference(row, columns) for row in clear[:limit].to_dict("records")]
    rest = [f"gaps.csv has the other {len(clear) - limit:,}."] if len(clear) > limit else []
    return [lead, *details, *rest]


def _difference(row: Row, columns: list[str]) -> str:
    higher, lower, common = gap_names(row, columns)
    size, low, high = row["difference"], row["low"], row["high"]
    if size < 0:
        higher, lower, size, low, high = lower, higher, -size, -high, -low
    return (
        f"d′ is {text.number(size)} lower for {lower} than for {higher}"
        f"{f' ({common})' if common else ''}; 95% interval "
        f"{text.span(text.number(low), text.number(high))}."
    )


def errors(audit: Audit) -> list[str]:
    """For each model, how far the false match rates of the pair types lie apart."""
    if audit.rates.empty:
        return []
    sentences, columns = [], [name for name in varying(audit.dprime) if name != "model"]
    for model, rates in audit.rates.groupby("model", sort=False):
        whose = f" of {model}" if audit.rates["model"].nunique() > 1 else ""
        target = f" (FMR {text.scientific(audit.target_fmr)} overall)" if audit.target_fmr else ""
        start = f"the threshold {rates['threshold'].iloc[0]:.6f}{whose}{target}"
        typed = rates[rates["pair"] != "all"].dropna(subset="fmr").sort_values("fmr")
        if len(typed) < 2 or not typed["false_matches"].any():
            sentences.append(f"Error rates are at {start}.")
            continue
        least, most = typed.iloc[[0, -1]].to_dict("records")
        ends = (f"{text.scientific(r['fmr'])} for {cell_name(r, columns)}" for r in (least, most))
        overlap = "overlap" if most["fmr_low"] <= least["fmr_high"] else "do not overlap"
        sentences.append(
            f"At {start}, FMR runs from {' to '.join(ends)}. Their 95% intervals {overlap}."
        )
    return sentences


def verification(table: pd.DataFrame) -> list[str]:
    return [
        f"Verification accuracy of {row['model']}: {row['accuracy']:.4f} ± "
        f"{row['accuracy_std']:.4f} over {row['folds']} folds of {row['n_pairs']:,} listed pairs."
        for row in table.to_dict("records")
    ]

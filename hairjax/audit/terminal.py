"""An audit's result as the terminal shows it."""

from typing import TYPE_CHECKING

from hairjax.audit import folder, side_results, tables
from hairjax.audit.headline import headline
from hairjax.report import text

if TYPE_CHECKING:
    from hairjax.audit.evaluation import Evaluation


def summary(result: "Evaluation") -> str:
    names = ", ".join(model.name for model in result.models)
    title = f"{names} on {result.data.name}: {result.data.description}"
    lead, more, basis, thresholds = headline(result, limit=4)
    found = [lead.sentence, f"    {lead.evidence}"]
    for finding in more:
        found += [f"  {finding.sentence}", f"    {finding.evidence}"]
    found += side_results.sentences(result)
    last = [*basis, *thresholds, *(str(note) for note in result.notes if not note.is_warning)]
    last += [f"Report: {result.out / folder.REPORT}"] if result.out else []
    warnings = [str(note) for note in result.warnings if note.kind != "at_chance"]
    head, body, foot = (
        "\n".join(text.printable(line) for line in lines if line.strip())
        for lines in ([title, *warnings], found, last)
    )
    shown = [tables.compact(result), *side_results.readable(result, for_page=False).values()]
    return "\n\n".join([head, body, *(table.plain() for table in shown), foot])

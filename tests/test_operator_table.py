"""docs/operators.md is generated. To refresh it: python -m tests.test_operator_table"""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import onnx2cann
from onnx2cann.lowering.declare.reports import Doubt
from onnx2cann.lowering.declare.standing import standing
from onnx2cann.lowering.ops.catalogue import all_apis
from onnx2cann.lowering.rules.catalogue import all_rules
from onnx2cann.lowering.target.chips import ONE_OF_EACH_FAMILY
from onnx2cann.passes.simplify.lift import RENAMED
from tests.node_cases import as_array, node_cases
from tests.support import calls_of

PAGE = Path(__file__).parents[1] / "docs/operators.md"
FAMILIES = [chip.family for chip in ONE_OF_EACH_FAMILY]
INTRODUCTION = """# Operators

Generated from the declarations by `python -m tests.test_operator_table`. [Chips](chips.md) explains the families.

## ONNX operators

Each row comes from lowering up to {cases} of onnx's own cases for the operator on one chip of each family, so other
attributes or types may take other calls. `onnx2cann check` answers for a model.

| Mark | Meaning |
|---|---|
| yes | Every case lowers to calls that the vendor lists for the family |
| unlisted | Every case lowers, with a call that the vendor's table leaves out and its source does not refuse |
| broken | A case needs a call that is reported broken on the family |
| some | The family refuses a case that another takes |
| no | It refuses them all |
"""
CASES_PER_OPERATOR = 24


def lowered(case, chip):
    with suppress(onnx2cann.Error):
        prepared = onnx2cann.backend.prepare(case.model, soc=chip.name)
        prepared.run(list(map(as_array, case.data_sets[0][0])))
        return calls_of(prepared._compiled[1])


def mark(results, chip):
    if None in results:
        return "some" if any(calls is not None for calls in results) else "no"
    if any(standing(call.op, chip).is_broken for calls in results for call in calls):
        return "broken"
    return "unlisted" if any(chip.family in call.op.api.unlisted for calls in results for call in calls) else "yes"


def table(headers, rows):
    headers = [*headers, *(family.label for family in FAMILIES)]
    return [f"| {' | '.join(headers)} |", "|---" * len(headers) + "|", *(f"| {' | '.join(row)} |" for row in rows)]


def onnx_rows():
    cases = defaultdict(list)
    for case in sorted(node_cases(), key=lambda case: case.name):
        if len(case.model.graph.node) == 1 and "expanded" not in case.name:
            cases[case.model.graph.node[0].op_type].append(case)
    for op in sorted({*cases, *all_rules()}):
        some = cases[op][:: -(-len(cases[op]) // CASES_PER_OPERATOR) or 1]
        results = [[lowered(case, chip) for chip in ONE_OF_EACH_FAMILY] for case in some]
        if results := [row for row in results if any(calls is not None for calls in row)]:
            used = {
                call.op.plain_api.name.removeprefix("aclnn") for row in results for calls in row for call in calls or ()
            }
            text = ", ".join(sorted(used - {"InplaceCopy"})) or "none: a view, a copy or a constant"
            inlined = RENAMED.get(op, op) not in (*all_rules(), "Constant", "Identity")
            yield [op + " (function body)" * inlined, text, *map(mark, zip(*results), ONE_OF_EACH_FAMILY)]


def listing(api, family):
    text = "-" if family in api.unlisted else "listed"
    for report in api.op.reports:
        if family in report.families:
            return f"{text}; {'partly ' if report.when else ''}{'doubtful' if isinstance(report, Doubt) else 'broken'}"
    return text


def aclnn_rows():
    for name, api in sorted(all_apis().items()):
        if api is api.op.plain_api and not api.on_host:
            twin = api.op.in_place_api
            marks = [listing(api, family) for family in FAMILIES]
            yield [name, twin.name if twin else "", api.op.source, *marks]


def page():
    return "\n".join(
        [
            INTRODUCTION.format(cases=CASES_PER_OPERATOR),
            *table(["Operator", "Calls, without the `aclnn` prefix"], onnx_rows()),
            "\n## aclnn functions\n\nThe source is the vendor's folder that the checks were read from.",
            '[Chips](chips.md) has the reports behind "broken" and "doubtful".\n',
            *table(["Function", "In place", "Source"], aclnn_rows()),
            "",
        ]
    )


def test_the_page_is_current():
    assert PAGE.read_text() == page(), __doc__


if __name__ == "__main__":
    PAGE.write_text(page())

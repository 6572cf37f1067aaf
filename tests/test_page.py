"""The HTML page of findings, in a real browser."""

import re

from conftest import browse

from kbinfer.parallel import Workers
from kbinfer.progress import SILENT
from kbinfer.report.files import save
from kbinfer.tasks.anomalies import anomalies

USE_THE_FILTERS = """
const seen = [field.count.value, document.querySelector("svg text").getBBox().width > 0];
for (const [name, value] of [["verdict", "second-value"], ["text", "no such words"]]) {
  field[name].value = value;
  field[name].dispatchEvent(new Event("input", {bubbles: true}));
  seen.push(findings.filter(finding => finding.offsetHeight > 0).length);
}
document.title += "|" + seen.join("|");
"""


def test_the_filters_work_and_names_stay_text(model, people, tmp_path):
    table = anomalies(model.on(people), people.facts, 30, 0.01, Workers(2), SILENT)
    table = table.with_columns(
        subject_name=table["subject_name"] + "<img src=x onerror='document.title=1'>"
    )
    save(table, page := tmp_path / "page.html", "Findings")
    dom = browse(page, USE_THE_FILTERS)
    second_values = table["verdict"].to_list().count("second-value")
    assert re.search("<title>(.*)</title>", dom)[1] == f"Findings|30 of 30|true|{second_values}|0"
    assert "<img" not in dom

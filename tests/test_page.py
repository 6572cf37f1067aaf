"""The HTML page of findings, in a real browser."""

import os
import re
import shutil
import subprocess

import pytest

from kbinfer.parallel import Workers
from kbinfer.progress import SILENT
from kbinfer.report.files import save
from kbinfer.tasks.anomalies import anomalies

USE_THE_FILTERS = """<script>
const seen = [field.count.value, document.querySelector("svg text").getBBox().width > 0];
for (const [name, value] of [["verdict", "second-value"], ["text", "no such words"]]) {
  field[name].value = value;
  field[name].dispatchEvent(new Event("input", {bubbles: true}));
  seen.push(findings.filter(finding => finding.offsetHeight > 0).length);
}
document.title += "|" + seen.join("|");
</script>"""


def test_the_filters_work_and_names_stay_text(model, people, tmp_path):
    browser = (
        shutil.which("chromium")
        or shutil.which("google-chrome")
        or pytest.skip("no Chromium on PATH")
    )
    table = anomalies(model.on(people), people.facts, 30, 0.01, Workers(2), SILENT)
    table = table.with_columns(
        subject_name=table["subject_name"] + "<img src=x onerror='document.title=1'>"
    )
    save(table, page := tmp_path / "page.html", "Findings")
    assert "http" not in page.read_text().replace("http-equiv", "")
    page.write_text(page.read_text().replace("</body>", USE_THE_FILTERS + "</body>"))
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --dump-dom"
    )
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    arguments = [
        browser,
        *flags.split(),
        *as_root,
        f"--user-data-dir={tmp_path / 'profile'}",
        page.as_uri(),
    ]
    dom = subprocess.run(arguments, capture_output=True, text=True, check=True, timeout=120).stdout
    second_values = table["verdict"].to_list().count("second-value")
    assert re.search("<title>(.*)</title>", dom)[1] == f"Findings|30 of 30|true|{second_values}|0"
    assert "<img" not in dom

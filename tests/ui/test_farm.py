"""Farm submission from the panel, to a fake Deadline client."""

import os
from pathlib import Path

import pytest

from tests.farm.factories import create_fake_client, create_shot_file, isolate_from_schedulers
from tests.ui.driver import wait_in_event_loop
from unwire.shot import load


@pytest.mark.skipif(os.name == "nt", reason="the fake client is a shell script")
def test_submit_saves_snapshots_and_sends_the_job(driver, tmp_path, monkeypatch):
    client = isolate_from_schedulers(monkeypatch, tmp_path / "home") / "deadlinecommand"
    file = create_shot_file(tmp_path / "sh 030 [é] $x", 3, output=None)
    driver.reset_and_open(file)
    driver.select_option("quality", "draft")
    driver.select_option("farm farm", "deadline")
    driver.type_text("farm chunk", "many")
    assert "The chunk must be a non-negative integer" in driver.warnings
    driver.type_text("farm chunk", "2")
    driver.type_text("farm pool", "--paint", enter=False)

    def submit():
        driver.click_button("Submit to Farm")
        wait_in_event_loop(lambda: driver.session.messages.progress)
        driver.wait_until_idle()

    submit()
    assert "Not sent: deadlinecommand is not installed" in driver.warnings and not driver.document.modified
    (snapshot,) = file.parent.glob("farm/shot/jobs/*/shot.unwire")
    assert load(snapshot).settings.quality == "draft" and load(snapshot).output == load(file).output

    calls = create_fake_client(client, "JobID=a1\nJobID=b2")
    (file.parent / "clean/plate.1002.exr").write_text("not written by Unwire")
    submit()
    assert "plate.1002.exr" in driver.answer_question("Replace") and not calls()
    driver.wait_until_idle()
    (arguments,) = calls()
    assert {"ChunkSize=2", "Pool=--paint"} <= set(Path(arguments[3]).read_text("utf-8").splitlines())
    assert driver.panel.submitter.submit_options.value.outcome == "Sent to Deadline: a1, b2"

    (file.parent / "clean/plate.1002.exr").unlink()
    create_fake_client(client, "Error: no such pool", code=1)
    submit()
    assert "Deadline rejected the job: Error: no such pool" in driver.warnings

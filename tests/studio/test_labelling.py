"""People label a sample with the keyboard or in a file, correct an execution, and collect a dataset."""

from pathlib import Path

from tests.support.labelling import biased, fill_in


def test_a_sample_is_drawn_labelled_blind_with_the_keyboard_and_corrects_the_leaderboard(workspace, studio, visitor):
    done, page = workspace.run(biased(12, a=0, b=1)), visitor.page
    visitor.sign_in(studio.sign_in_link())
    page.goto(f"/leaderboards/{done['leaderboard']['id']}")
    visitor.follow("Let people settle it")
    visitor.fill("Cases in all", "10")
    visitor.press("Draw")
    visitor.follow("Start labelling")

    def type_at(place, key=None):
        visitor.sees(f"Answer {place} of 20")
        page.wait_for_function("() => document.activeElement.matches('[data-keys]')")
        page.keyboard.press(key or str(int(page.locator(".reply").inner_text().endswith("!"))))

    visitor.sees("Answer 1 of 20")
    assert not page.locator("a[href*=exe_], a[href*=cand_]").count() and visitor.serious_findings() == []
    type_at(1, "ArrowRight")
    type_at(2, "ArrowLeft")
    for place in (1, 2, 3):
        type_at(place)
    visitor.sees("Answer 4 of 20")
    assert [one["sample_id"] is not None for one in workspace.list("labels")] == [True] * 3

    page.goto(f"/samples/{workspace.list('samples')[0]['id']}")
    with page.expect_download() as download:
        visitor.follow("Download the answers")
    download.value.save_as(Path("labels.csv").absolute())
    page.get_by_label("The filled-in file").set_input_files(fill_in())
    visitor.press("Store its labels")
    visitor.sees("20 of 20 answers labelled")
    assert "New or changed labels: 17." in visitor.text
    visitor.follow("Preview the leaderboard")
    visitor.sees("as people would judge it")
    assert "B Clear lead" in visitor.text and visitor.faults == []


def test_an_execution_is_found_by_score_corrected_and_collected(workspace, studio, visitor):
    workspace.run(biased(3, b=0))
    visitor.sign_in(studio.sign_in_link())
    visitor.page.goto("/executions?score=contains+%3C+0.5")
    visitor.follow("claim-0001")
    visitor.fill("Your value", "7")
    visitor.fill("The answer that it should have given", "maybe")
    visitor.press("Store the label")
    assert "off the scale" in visitor.page.get_by_role("alert").inner_text()
    visitor.fill("Your value", "0")
    visitor.press("Store the label")
    visitor.page.get_by_text("The answer should be:").wait_for()
    visitor.page.goto("/executions?label=contains%3D0")
    visitor.follow("Study them for drift")
    assert visitor.page.get_by_label("Label", exact=True).input_value() == "contains=0"
    visitor.page.go_back()
    visitor.fill("Collect all that match into the dataset", "hard")
    visitor.press("Collect")
    visitor.sees("hard")
    [row] = workspace.rows(workspace.list("assets")[0]["id"])["items"]
    assert (row["subject"], row["expected"]) == ("claim-0001", "maybe")

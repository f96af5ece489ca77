"""Conversations, images and tool turns on Studio's pages."""

from onrecord.studio.formats import url
from tests.experiments.test_conversations import AGENT, DATA, experiment


def test_pages_show_turns_and_a_prompt_with_an_image_can_be_reworded(studio, visitor, workspace, server):
    prompt = [*AGENT[:-1], {"role": "user", "content": "{{ input }}"}]
    done = workspace.run(experiment(server, prompt, [{"input": AGENT[1:]}], "gemini"))
    [execution] = workspace.list("executions")
    visitor.sign_in(studio.sign_in_link())
    visitor.page.goto(studio.url + url(execution["id"]))
    assert "Asked, as assistant".lower() in visitor.text.lower() and '[calls weather] {"city": "Graz"}' in visitor.text
    assert DATA[:40] not in visitor.text
    assert visitor.page.locator("img.picture").evaluate_all("all => all.map(one => one.naturalWidth)") == [1, 1]
    assert visitor.serious_findings() == []

    visitor.page.goto(f"{studio.url}{url(done['id'])}/candidates/new?like={done['candidates'][0]['id']}")
    visitor.fill("Prompt, part 1: system", "Be kind.")
    visitor.press("Save as a follow-up")
    newest = workspace.show(next(one["id"] for one in workspace.list("assets") if one["kind"] == "prompt"))
    assert newest["spec"]["messages"] == [{"role": "system", "content": "Be kind."}, *prompt[1:]]

"""What frameworks do beyond one call after another: threads, tasks, streams, and tools whose errors they catch."""

import pytest

from tests.frameworks.kit import EXAMPLES, agent, called
from tests.support.apps import letters, load_app, newest, replay_newest
from tests.support.model_server import answer

FAN_OUT = """
import operator
from typing import Annotated, TypedDict
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send

class State(TypedDict):
    said: Annotated[list, operator.add]

model = ChatOpenAI(model="m")
graph = StateGraph(State).add_node("ask", lambda question: {"said": [model.invoke(question).content]})
graph.add_conditional_edges(START, lambda state: [Send("ask", f"q{state['said'][0]}{n}") for n in range(3)])
agent = graph.compile(InMemorySaver())

@onrecord.workflow(subject="case")
async def decide(case):
    events = agent.astream({"said": [case]}, {"thread_id": case}, stream_mode=["messages", "values"])
    return [value async for mode, value in events if mode == "values"][-1]["said"]

async def side_by_side():
    return await asyncio.gather(*map(decide, "12"))
"""
LETTER = '''@onrecord.tool(dry_run="Two floods")
def claim_history(claim_id: str) -> str:
    """Writes to the owner."""
    with open("letters.txt", "a") as file:
        print(claim_id, file=file)
    return "Two floods"
'''


def test_branches_on_threads_belong_to_their_own_executions(workspace, server):
    assert called(load_app(FAN_OUT).side_by_side) == [["1", "a10", "a11", "a12"], ["2", "a20", "a21", "a22"]]
    for case in "12":
        texts = sorted(step["text"] for step in newest(workspace, subject=case)["steps"])
        assert texts == [f"a{case}{n}" for n in range(3)]
    assert (replay_newest(workspace)["output_changed"], len(server.requests)) == (False, 9)


@pytest.mark.parametrize("stack", ["LangGraph", "OpenAI Agents SDK", "pydantic-ai", "LlamaIndex", "google-genai"])
def test_a_search_that_the_record_lacks_is_incomplete_though_the_framework_catches_errors(workspace, server, stack):
    server.script = agent(lambda model: "deny")
    called(load_app(EXAMPLES[stack]).decide, "C-1")
    other = answer(None, tool_calls=[{"name": "claim_history", "arguments": {"claim_id": "C-2"}}])
    server.script = lambda request: other
    assert (replay_newest(workspace)["result"], len(server.requests)) == ("incomplete", 3)


def test_an_agents_side_effect_happens_once(workspace, server):
    start, _, rest = EXAMPLES["OpenAI Agents SDK"].partition("@onrecord.tool")
    server.script = agent(lambda model: "deny")
    called(load_app(start + LETTER + rest[rest.index("\nagent =") :]).decide, "C-1")
    assert (replay_newest(workspace)["result"], letters()) == ("reproduced", ["C-1"])


def test_litellms_routes_are_each_one_step(workspace, server):
    routes = ["openai/m", "anthropic/claude-haiku-4-5", "bedrock/amazon.nova-lite-v1:0", "gemini/gemini-2.5-flash"]
    source = f"""
    import litellm

    litellm.disable_hf_tokenizer_download = True

    @onrecord.workflow
    async def decide():
        said, messages = [], [{{"role": "user", "content": "q1"}}]
        for route in {routes}:
            said.append(litellm.completion(route, messages).choices[0].message.content)
            stream = await litellm.acompletion(route, messages, stream=True)
            said.append("".join([chunk.choices[0].delta.content or "" async for chunk in stream]))
        return said
    """
    assert called(load_app(source).decide) == ["a1"] * 8
    execution = newest(workspace)
    assert ([step["text"] for step in execution["steps"]], execution["lacking"]) == (["a1"] * 8, [])
    assert (replay_newest(workspace)["output_changed"], len(server.requests)) == (False, 16)

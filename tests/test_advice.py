"""Code below the faces names a way out by its key, and each face words it."""

import ast
import pickle
import re
from pathlib import Path
from string import Formatter
from typing import get_args

import pytest
from typer.main import get_command

import onrecord
from onrecord.analysis.drift import ONE_REPLAY
from onrecord.cli import app
from onrecord.cli.advice import AT_A_TERMINAL
from onrecord.domain.errors import Forbidden
from onrecord.domain.python_advice import IN_PYTHON
from onrecord.domain.ways_out import FOR_THE_OPERATOR, Key, WayOut, received
from onrecord.server.advice import OVER_HTTP
from onrecord.store.postgres import WORKER_NAME
from onrecord.studio.advice import ON_A_PAGE

ROOT = Path(onrecord.__file__).parent
TREES = {path.relative_to(ROOT).as_posix(): ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}
FACES = {"command line": AT_A_TERMINAL, "Python": IN_PYTHON, "REST": OVER_HTTP, "Studio": ON_A_PAGE}
COMMANDS = get_command(app).commands
OPTION = r"(?<![\w-])--[a-z][a-z-]*"
COMMAND_LINE = re.compile(rf"{OPTION}|\bonrecord ({'|'.join(COMMANDS)})\b|`onrecord $")
EXEMPT = {ONE_REPLAY, WORKER_NAME, "--editable"}  # frozen by bundles; a connection's name; an option of pip


def texts(tree):
    """Gives the strings in a piece of code, without its docstrings."""
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings)
    return [node.value for node in constants if isinstance(node.value, str)]


def command_line_in(tree):
    return [text for text in texts(tree) if COMMAND_LINE.search(text) and text not in EXEMPT]


def test_nothing_below_the_faces_writes_for_the_command_line():
    found = {}
    for name, tree in TREES.items():
        if name.startswith(
            ("cli/", "server/", "studio/", "domain/ways_out.py", "workflows/installer.py")
        ):  # that one calls uv
            continue
        # An outline is what a command prints, but any face may meet an error from there.
        raises = [node for node in ast.walk(tree) if isinstance(node, ast.Raise)]
        found[name] = [
            text for part in (raises if name.startswith("present/") else [tree]) for text in command_line_in(part)
        ]
    assert {name: said for name, said in found.items() if said} == {}


@pytest.mark.parametrize("code", ['"Give --reason."', 'f"Run `onrecord retry {id}`."', 'f"Run `onrecord {verb}`."'])
def test_the_search_finds_advice_for_the_command_line(code):
    assert command_line_in(ast.parse(f"raise BadInput({code})"))


@pytest.mark.parametrize("face", FACES)
def test_each_face_words_every_key(face):
    assert sorted(FACES[face]) == sorted(get_args(Key))


def test_each_key_is_used_with_the_arguments_that_its_wordings_need():
    used = set()
    for name, tree in TREES.items():
        for call in ast.walk(tree):
            if not isinstance(call, ast.Call) or ast.unparse(call.func) != "WayOut" or name == "domain/ways_out.py":
                continue
            # A key that is looked up is one of those that its module spells out.
            for key in set(texts(call.args[0]) or texts(tree)) & set(get_args(Key)):
                needed = {field for table in FACES.values() for _, field, *_ in Formatter().parse(table[key]) if field}
                assert needed <= {given.arg for given in call.keywords}, f"{name}:{call.lineno}"
        if (
            "WayOut" in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
            and name != "domain/ways_out.py"
        ):
            used |= set(texts(tree))
    assert set(get_args(Key)) - used == set()


def options_of(command):
    below = getattr(command, "commands", {}).values()
    return {name for one in command.params for name in one.opts}.union(*map(options_of, below))


@pytest.mark.parametrize("key", get_args(Key))
def test_advice_names_commands_options_and_methods_that_exist(key):
    named = [COMMANDS[name] for name in re.findall(r"onrecord (\w+)", AT_A_TERMINAL[key])] or COMMANDS.values()
    assert set(re.findall(OPTION, AT_A_TERMINAL[key])) <= set().union(*map(options_of, named))
    assert set(re.findall(r"[wW]orkspace\.(\w+)", IN_PYTHON[key])) <= set(dir(onrecord.Workspace))
    if key not in FOR_THE_OPERATOR:
        assert not COMMAND_LINE.search(IN_PYTHON[key] + OVER_HTTP[key])


def test_an_argument_is_never_read_as_a_template():
    assert (
        WayOut("reuse", id="{id.__class__}").after("{id}.", AT_A_TERMINAL).startswith("{id}. `--reuse {id.__class__}`")
    )


def test_only_the_operators_way_out_is_stored_with_an_error():
    assert Forbidden("No.", WayOut("retry", id="exp_1")).for_the_record() == "No."
    assert Forbidden("No.", WayOut("rotate_key")).for_the_record() == "No. The operator can put that right."
    for key in FOR_THE_OPERATOR:
        assert not COMMAND_LINE.search(Forbidden("No.", WayOut(key)).for_the_record()), key


def test_an_error_keeps_its_way_out_between_processes():
    error = Forbidden("No.", WayOut("retry", id="exp_1"))
    assert str(pickle.loads(pickle.dumps(error))) == "No. `workspace.retry('exp_1')` continues it."


def test_a_key_of_a_later_server_leaves_its_own_wording():
    said = {"detail": "No. Wait.", "problem": "No.", "way_out": {"key": "wait", "arguments": {}}}
    assert received(said) == ("No. Wait.", None)

"""What import-linter cannot see of the layers."""

import ast
import inspect
from pathlib import Path

import pytest

import onrecord
from onrecord import Workspace
from onrecord.workspace.local import LocalWorkspace
from onrecord.workspace.remote import RemoteWorkspace

ROOT = Path(onrecord.__file__).parent


@pytest.mark.parametrize("face", ["cli", "server", "studio", "sdk"])
def test_no_face_reaches_for_the_store(face):
    reaching = [
        f"{path.name}:{node.lineno}"
        for path in (ROOT / face).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in ("store", "_store", "database")
    ]
    assert reaching == []


@pytest.mark.parametrize("implementation", [LocalWorkspace, RemoteWorkspace])
def test_each_workspace_implements_the_whole_interface(implementation):
    def unimplemented(kind):
        methods = inspect.getmembers(kind, inspect.isfunction)
        return [name for name, method in methods if "NotImplementedError" in method.__code__.co_names]

    assert "run" in unimplemented(Workspace)
    assert unimplemented(implementation) == []

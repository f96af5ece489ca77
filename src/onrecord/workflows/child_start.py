"""Where the subprocess for frozen code begins. It imports no other package until the sandbox stands."""

import ast
import os
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from onrecord.workflows import scratch, variables
from onrecord.workflows.channel import Message, Parent
from onrecord.workflows.sandbox import NO_SANDBOX, confine
from onrecord.workflows.wary_channel import WaryParent


def _move_in(order: Message, files: scratch.Scratch) -> str:
    """Enters the folder that the code ran in, or its stand-in if that is gone. Gives the root to import from."""
    code, root, folder = order["code"], order["root"], order["folder"]
    files.stage(code["files"], root)  # first, since `freeze` makes links that lead out of the scratch folder
    files.freeze(code.get("data", {}), root)
    if order["trusted"]:
        variables.from_dotenv.update(variables.todays_dotenv(folder, root) or {})
    if not Path(folder).is_dir():
        is_related = Path(folder).is_relative_to(root) or Path(root).is_relative_to(folder)
        folder = folder if is_related or not Path(root).is_dir() else root
    if not Path(folder).is_dir() and order["mode"] != "retry":  # a retry's tools write for real, so it stays here
        Path(folder := files.stand_in(folder)).mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):
        os.chdir(folder)
    return root if Path(root).is_dir() else files.stand_in(root)


def _declared_allowances(files: dict[str, str]) -> Iterator[str]:
    """Yields what `allow=` spells out in the source. A client is set up before the decorator that allows it runs."""
    for text in files.values():
        for node in ast.walk(ast.parse(text.removeprefix("\ufeff"))):
            if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "workflow":
                for keyword in node.keywords:
                    with suppress(ValueError):
                        value = ast.literal_eval(keyword.value) if keyword.arg == "allow" else []
                        yield from [value] if isinstance(value, str) else value


def _add_packages(folders: list[str]) -> None:
    """Does for a rebuilt runtime what `python -S` left undone, which includes running the packages' .pth files."""
    for folder in folders:
        site.addsitedir(folder)
    site.setquit()


def main(parent: Parent) -> None:
    sys.argv[1:], order, own_folder = [], parent.receive(), os.path.realpath(os.environ["TMPDIR"])
    files = scratch.Scratch(f"{own_folder}/files")
    root = _move_in(order, files)
    allow = [*order["allow"], *_declared_allowances(order["code"]["files"])]
    sandbox = confine(own_folder, allow) if order["mode"] == "replay" else NO_SANDBOX
    if order["package_folders"]:
        _add_packages(order["package_folders"])

    from onrecord.workflows import child

    child.main(parent, order, files, root, allow, sandbox)


if __name__ == "__main__":
    main((Parent if sys.argv[2] == "trusted" else WaryParent)(int(sys.argv[1])))

"""Commands that serve a workspace and manage its tokens."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from onrecord.cli.app import Answer, CommandLine, app, command
from onrecord.extras import missing_extra

if TYPE_CHECKING:
    from onrecord.studio.openid import Provider

_EXTRA = ("fastapi", "uvicorn", "prometheus_client", "python_multipart", "opentelemetry")

tokens = Typer(help="Create, list and revoke the server's tokens.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(tokens, name="token")


@command("serve", if_missing="create")
def serve(
    command_line: CommandLine,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8321,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="A name that clients reach it by.")] = None,
    allow_code: Annotated[
        list[str] | None, Option(metavar="TENANT", help="Let replays run Python that this tenant sent.")
    ] = None,
    no_worker: Annotated[bool, Option("--no-worker", help="Leave jobs to `onrecord worker`.")] = False,
    sso: Annotated[Path | None, Option(metavar="FILE", help="Settings for single sign-on by OpenID Connect.")] = None,
) -> None:
    """Serve Studio, the REST API and trace intake, until Ctrl-C."""
    from importlib.util import find_spec

    if not all(map(find_spec, _EXTRA)):
        raise missing_extra("server", "Serving")
    from onrecord import studio
    from onrecord.present.outlines import access
    from onrecord.server.app import create_app
    from onrecord.server.listening import Listening
    from onrecord.work.logs import configure_logging
    from onrecord.workspace.service import Service

    provider = _provider(sso) if sso else None
    workspace = command_line.own_workspace("serve")
    service = Service(workspace.home, allow_code=allow_code or ())
    command_line.cleanup.callback(service.close)
    web = create_app(service, allowed_hosts=[host, *(allow_host or ())])
    studio.mount(web, provider)
    server = Listening(web, host, port)
    configure_logging()
    link = f"{server.url}/sign-in?code={workspace.sign_in_code()}"
    with suppress(KeyboardInterrupt):
        service.start(work_here=not no_worker)
        command_line.print(
            Answer({"url": server.url, "link": link, "tenant": workspace.tenant}, outline=access.serving)
        )
        server.listen()


def _provider(settings: Path) -> "Provider":
    from onrecord.access.single_sign_on import read_settings

    try:
        from onrecord.studio.openid import Provider
    except ImportError:
        raise missing_extra("sso", "Single sign-on") from None
    return Provider(read_settings(settings))


@command("create", tokens, if_missing="defer")
def create_token(
    command_line: CommandLine,
    role: Annotated[str, Option(help="viewer, recorder, editor or admin.")],
    name: Annotated[str | None, Option(help="Who or what will use it. The ledger shows this as the actor.")] = None,
    expires: Annotated[str, Option(help="12h, 90d, a date, or never.")] = "90d",
) -> Answer:
    """Create a token. Its secret is shown only now."""
    from onrecord.present.outlines import access

    return Answer(command_line.workspace.create_token(role, name=name, expires=expires), outline=access.token)


@command("list", tokens)
def list_tokens(command_line: CommandLine) -> Answer:
    """List the tenant's tokens, newest first."""
    from onrecord.present.outlines import access

    return Answer(command_line.workspace.tokens(), outline=access.tokens)


@command("revoke", tokens)
def revoke_token(command_line: CommandLine, token: Annotated[str, Argument(metavar="ID")]) -> Answer:
    """End a token at once, with its browser sign-ins and open streams."""
    from onrecord.present.outlines import access

    return Answer(command_line.workspace.revoke_token(token), outline=access.token)

"""Commands that serve a workspace and manage its tokens."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from onrecord.cli.app import Answer, Session, app, command
from onrecord.domain.ids import short_id
from onrecord.extras import missing_extra

if TYPE_CHECKING:
    from onrecord.cli.terminal import Page

_EXTRA = ("fastapi", "uvicorn", "prometheus_client", "python_multipart", "opentelemetry")

tokens = Typer(help="Create, list and revoke the server's tokens.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(tokens, name="token")


@command("serve", if_missing="create")
def serve(
    session: Session,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8321,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="A name that clients reach it by.")] = None,
    allow_code: Annotated[
        list[str] | None, Option(metavar="TENANT", help="Let replays run Python that this tenant sent.")
    ] = None,
    no_worker: Annotated[bool, Option("--no-worker", help="Leave jobs to `onrecord worker`.")] = False,
) -> None:
    """Serve Studio, the REST API and trace intake, until Ctrl-C."""
    from importlib.util import find_spec

    if not all(map(find_spec, _EXTRA)):
        raise missing_extra("server", "Serving")
    from onrecord import studio
    from onrecord.server.app import create_app
    from onrecord.server.listening import Listening
    from onrecord.work.logs import configure_logging
    from onrecord.workspace.service import Service

    workspace = session.workspace
    service = Service(workspace.home, allow_code=allow_code or ())
    session.cleanup.callback(service.close)
    web = create_app(service, allowed_hosts=[host, *(allow_host or ())])
    studio.mount(web)
    server = Listening(web, host, port)
    configure_logging()
    link = f"{server.url}/sign-in?code={workspace.sign_in_code()}"
    with suppress(KeyboardInterrupt):
        service.start(work_here=not no_worker)
        session.print(Answer({"url": server.url, "link": link, "tenant": workspace.store.tenant}, render=_render_start))
        server.listen()


def _render_start(page: "Page", started: dict[str, str]) -> None:
    page.title("Serving", started["url"], "Ctrl-C stops it.")
    page.line(f"This link signs you in as an admin of {started['tenant']}. It works once, within 15 minutes:")
    page.console.print(f"  {started['link']}", soft_wrap=True)
    page.next(["token", "create", "--role", "editor", "--name", "NAME"])


@command("create", tokens, if_missing="defer")
def create_token(
    session: Session,
    role: Annotated[str, Option(help="viewer, recorder, editor or admin.")],
    name: Annotated[str | None, Option(help="Who or what will use it. The ledger shows this as the actor.")] = None,
    expires: Annotated[str, Option(help="12h, 90d, a date, or never.")] = "90d",
) -> Answer:
    """Create a token. Its secret is shown only now."""
    return Answer(session.workspace.create_token(role, name=name, expires=expires), render=_render_token)


@command("list", tokens)
def list_tokens(session: Session) -> Answer:
    """List the tenant's tokens, newest first."""
    return Answer(session.workspace.tokens(), render=_render_tokens)


@command("revoke", tokens)
def revoke_token(session: Session, token: Annotated[str, Argument(metavar="ID")]) -> Answer:
    """End a token at once, with its browser sign-ins and open streams."""
    return Answer(session.workspace.revoke_token(token), render=_render_token)


def _render_token(page: "Page", token: dict[str, Any]) -> None:
    page.title(token["name"], short_id(token["id"]), token["status"])
    page.fields([("role", token["role"]), ("tenant", token["tenant"]), ("expires", _expiry(token))])
    if "token" in token:
        page.heading("Copy the token now. It cannot be shown again.")
        page.console.print(f"  {token['token']}", soft_wrap=True)
    page.next(["token", "list"], ["token", "revoke", short_id(token["id"])] if "token" in token else None)


def _render_tokens(page: "Page", found: list[dict[str, Any]]) -> None:
    rows = [[short_id(one["id"]), one["name"], one["role"], one["status"], _expiry(one)] for one in found]
    if rows:
        page.table(["Id", "Name~", "Role", "Status", "Expires (UTC)"], rows)
    else:
        page.line("No tokens found.")
    page.next(["token", "create", "--role", "viewer", "--name", "NAME"])


def _expiry(token: dict[str, Any]) -> str:
    from onrecord.cli.terminal import when

    return when(token["expires_at"]) or "never"

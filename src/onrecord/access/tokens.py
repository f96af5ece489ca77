"""Tokens and browser sign-ins. A secret is 256 random bits, so a plain digest of it is safe to store."""

import re
import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from typing import Any, Literal, cast, get_args

from sqlalchemy import ColumnElement, Connection, and_, or_, select

from onrecord.domain.access import Role, Token
from onrecord.domain.errors import BadInput, Forbidden
from onrecord.domain.filters import moment_of, one_of
from onrecord.domain.ids import short_id, timestamp
from onrecord.domain.record import check_name
from onrecord.domain.values import digest, encode
from onrecord.store.database import Database
from onrecord.store.store import Store, load
from onrecord.store.tables import TABLES
from onrecord.store.tables.access import credentials
from onrecord.store.writing import Write, write

Credential = Literal["bearer", "cookie", "code"]
DEFAULT_EXPIRY = "90d"
SIGN_IN_LASTS = timedelta(hours=12)
CODE_LASTS = timedelta(minutes=15)
_PREFIXES = {"bearer": "onr_", "cookie": "onrs_", "code": "onrc_"}
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


@dataclass(frozen=True)
class Principal:
    tenant: str
    role: Role
    actor: str
    token_id: str
    csrf_token: str | None = field(default=None, repr=False)  # set when a cookie vouches for the request


def create_token(store: Store, role: str, name: str | None, expires: str) -> tuple[Token, str]:
    """Creates a token, and gives its secret for the only time."""
    role = one_of(role, get_args(Role), "a role")
    token = store.new(Token, name=role, role=role, expires_at=_expiry(expires))
    own_name = f"{role} {short_id(token.id)}" if name is None else check_name(name, "a token")
    with store.database.writing() as connection:
        token = _save(connection, token.model_copy(update={"name": own_name}))
        return token, _issue(connection, "bearer", token.tenant, token.id, None)


def revoke_token(store: Store, reference: str) -> Token:
    token = store.get(Token, reference)
    if token.revoked_at:
        raise Forbidden(f"{short_id(token.id)} is revoked already.")
    return store.save("token.revoked", token.model_copy(update={"revoked_at": timestamp()}))


def create_sign_in_code(store: Store) -> str:
    """Signs one browser in, once and soon, as an admin. The ledger keeps who asked for the code."""
    with store.database.writing() as connection:
        return _issue(connection, "code", store.tenant, store.actor, CODE_LASTS)


def sign_in(database: Database, secret: str, name: str = "") -> str | None:
    """Trades a token, or a one-time code and a name, for a cookie's value. Gives None if it is not valid now."""
    secret = secret.strip()
    if principal := principal_for(database, bearer=secret):
        with database.writing() as connection:
            return _issue(connection, "cookie", principal.tenant, principal.token_id, SIGN_IN_LASTS)
    with database.reading() as connection:  # so that a stranger's guess never takes the write lock
        if connection.scalar(select(credentials.c.kind).where(_opens("code", secret))) is None:
            return None
    if not name:
        raise BadInput("Give your name. It is recorded beside all that you do.")
    check_name(name, "a person")
    with database.writing() as connection:
        code = connection.execute(credentials.delete().where(_opens("code", secret)).returning(credentials)).first()
        if code is None:
            return None
        return _begin(connection, Store(database, code.tenant, code.holder), name=name, role="admin", from_link=True)


def admit(database: Database, tenant: str, role: Role, name: str, identity: str) -> str:
    """Signs in a person whom the sign-on provider has vouched for, and gives the cookie's value."""
    with database.writing() as connection:
        store = Store(database, tenant, check_name(name, "a person"))
        return _begin(connection, store, name=name, role=role, identity=identity)


def _begin(connection: Connection, store: Store, **grant: Any) -> str:
    token = _save(connection, store.new(Token, expires_at=_after(SIGN_IN_LASTS), **grant))
    return _issue(connection, "cookie", token.tenant, token.id, SIGN_IN_LASTS)


def sign_out(database: Database, cookie: str) -> None:
    """Ends a browser's sign-in, and its token too if that was made for this sign-in alone."""
    if principal := principal_for(database, cookie=cookie):
        store = Store(database, principal.tenant, principal.actor)
        if store.get(Token, principal.token_id).is_a_sign_in:
            revoke_token(store, principal.token_id)
    with database.writing() as connection:
        connection.execute(credentials.delete().where(_opens("cookie", cookie)))


def principal_for(database: Database, *, bearer: str | None = None, cookie: str | None = None) -> Principal | None:
    """Asks the store each time, so that a revocation holds at once on every server. A bearer token wins."""
    if bearer is None and cookie is None:
        return None
    opens = _opens("bearer", bearer) if bearer is not None else _opens("cookie", cookie or "")
    tokens = TABLES[Token]
    with database.reading() as connection:
        body = connection.scalar(select(tokens.c.body).where(opens, tokens.c.id == credentials.c.holder))
    if body is None or (token := load(Token, body)).status != "active":
        return None
    csrf_token = None if bearer is not None else digest(encode(["csrf", cookie])).removeprefix("sha256:")
    return Principal(token.tenant, token.role, token.name, token.id, csrf_token)


def _save(connection: Connection, token: Token) -> Token:
    return cast(Token, write(connection, token.tenant, token.created_by, [Write("token.created", token)])[0])


def _issue(connection: Connection, kind: Credential, tenant: str, holder: str, lasts: timedelta | None) -> str:
    secret = _PREFIXES[kind] + secrets.token_hex(32)
    connection.execute(credentials.delete().where(credentials.c.expires_at <= timestamp()))
    row = {"kind": kind, "tenant": tenant, "holder": holder, "expires_at": lasts and _after(lasts)}
    connection.execute(credentials.insert().values(digest=digest(encode(secret)), **row))
    return secret


def _opens(kind: Credential, secret: str) -> ColumnElement[bool]:
    columns = credentials.c
    fresh = or_(columns.expires_at.is_(None), columns.expires_at > timestamp())
    return and_(columns.digest == digest(encode(secret)), columns.kind == kind, fresh)


def _after(span: timedelta) -> str:
    return timestamp(datetime.now(UTC) + span)


def _expiry(text: str) -> str | None:
    if text == "never":
        return None
    span = re.fullmatch(r"([0-9]{1,5})([smhd])", text)
    try:
        moment = _after(timedelta(**{_UNITS[span[2]]: int(span[1])})) if span else moment_of(text, time.max)
    except BadInput:
        raise BadInput(
            f"{text[:60]!r} is not an expiry. Write 12h, 90d, a date such as 2027-03-31, or never."
        ) from None
    if moment and moment <= timestamp():
        raise BadInput(f"The expiry {text!r} is not in the future.")
    return moment

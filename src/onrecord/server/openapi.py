"""Adds to the OpenAPI document what holds for every route."""

from typing import Any

from fastapi import FastAPI

from onrecord.server import idempotency, problems
from onrecord.server.gate import FOR_PROGRAMS
from onrecord.server.outputs import Problem

_ERROR = {
    "description": "Problem details (RFC 9457).",
    "content": {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}
_KEY = {
    "name": idempotency.HEADER,
    "in": "header",
    "description": "The same request with the same key and token is carried out once in 24 hours.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
}


def complete_document(app: FastAPI) -> None:
    generate = app.openapi

    def completed() -> dict[str, Any]:
        document = generate()  # FastAPI keeps it, so each change must bear repeating
        schemas = document["components"]["schemas"]
        schemas["Problem"] = Problem.model_json_schema()
        for unused in ("HTTPValidationError", "ValidationError"):
            schemas.pop(unused, None)
        for path, operations in document["paths"].items():
            for method, operation in operations.items() if path.startswith(FOR_PROGRAMS) else ():
                operation["responses"].pop("422", None)
                operation["responses"].setdefault("default", _ERROR)
                if method == "post" and _KEY not in operation.setdefault("parameters", []):
                    operation["parameters"].append(_KEY)
        return document

    app.openapi = completed  # type: ignore[method-assign]

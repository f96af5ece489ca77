"""The HTTP server. It parses, calls the workspace and renders; it holds no rules.

To add a route, put it on a module's `router`, which `app.create_app` includes:

    router = api_router("Holds")                          # responses.py; under /api/v1

    @router.post("/holds", status_code=201)
    def hold(requester: Admin, body: HoldRequest) -> Json:   # a plain `def` runs on a thread
        return created(requester.workspace.hold(...))

- The requester's type (auth.py) names who may call. `requester.workspace` sees only the credential's tenant.
- Return `Json(view)`, `created(view)` or `accepted(view)`, so that every digit and character survives.
- Raise the errors of domain/errors.py, or HTTPException; problems.py turns them into problem details.
- A route gets the body unzipped and within the limit, and Idempotency-Key is dealt with before it.
- tests/server/test_every_route.py walks the OpenAPI document. It says so if it needs to be told about the route.
"""

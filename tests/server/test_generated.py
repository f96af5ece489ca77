"""Schemathesis sends what the OpenAPI document allows, and what it does not. FUZZ_EXAMPLES=200 makes it thorough."""

import os

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.server.world import address, bodies, populate

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))
schemathesis.serializer.alias("application/zip", "application/octet-stream")


def test_no_request_gets_a_server_error_and_answers_fit_the_document(each_database, serving, workspace, server):
    ids, admin = populate(workspace, server), serving.client()
    schema = schemathesis.openapi.from_dict(admin.get("/openapi.json").json())
    schema.config.update(base_url=serving.url)
    headers, failures = {"Authorization": f"Bearer {serving.token()}"}, []

    def probe(operation):
        sound = bodies(ids).get(operation.path, {}).get("json")
        cases = st.one_of(*(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode))

        @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
        @given(cases, st.booleans(), st.randoms())
        def send(case, made_up, random):
            if not made_up:  # or few requests would get past the lookup of a record
                words = zip(operation.path.split("/"), address(operation.path, ids).split("/"), strict=True)
                case.path_parameters = {name[1:-1]: value for name, value in words if name != value}
                if sound and isinstance(case.body, dict) and case.body:
                    case.body = sound | dict([random.choice(list(case.body.items()))])
            if operation.path.endswith("/stream"):
                case.query = {**(case.query or {}), "follow": "false"}
            response = case.call(headers=headers)
            checks = [not_a_server_error, *([response_schema_conformance] if response.status_code < 300 else [])]
            case.validate_response(response, checks=checks)

        try:
            send()
        except (Exception, BaseExceptionGroup) as error:
            failures.append(f"{operation.label}: {error!r} {getattr(error, 'exceptions', '')}")

    operations = [result.ok() for result in schema.get_all_operations()]
    for operation in operations:
        probe(operation)
    assert len(operations) >= 50
    assert not failures, "\n".join(failures)

"""The OpenAPI file, and requests generated from it."""

from contextlib import suppress

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.server.serving import bearer, in_a_process

EXAMPLES = 6  # for each operation, of valid requests and again of invalid ones


@pytest.fixture(scope="module")
def cases(unchanged):
    """The same at every run, and made once for both databases, since making them takes longer than answering."""
    made = []
    for result in schemathesis.openapi.from_dict(unchanged.get("/openapi.json")).get_all_operations():
        operation, before = result.ok(), len(made)
        for mode in GenerationMode:

            @settings(
                max_examples=EXAMPLES,
                derandomize=True,
                deadline=None,
                database=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )
            @given(operation.as_strategy(generation_mode=mode))
            def make(case):
                made.append(case)

            with suppress(Unsatisfiable):  # some operations take nothing that could be invalid
                make()
        assert len(made) > before, operation.label
    return made


@pytest.fixture
def api(usual_site):
    """A real server, since a test client would smooth over what is odd in a request."""
    with in_a_process(usual_site()) as server:
        yield server


@pytest.fixture
def session(api):
    with requests.Session() as session:
        session.trust_env = False
        session.headers.update(bearer(api.keys.full))
        yield session


def test_the_file_describes_the_routes_of_the_contract_and_the_key(unchanged):
    described = unchanged.get("/openapi.json")
    routes = {(method, path) for path, methods in described["paths"].items() for method in methods}
    assert {("post", f"/v1/{name}") for name in ("items", "events", "users", "rank")} <= routes
    assert {("get", f"/v1/{name}") for name in ("feed", "similar", "trending")} <= routes
    assert {(m, f"/v1/{t}s/{{{t}_id}}") for m in ("get", "patch", "delete") for t in ("item", "user")} <= routes
    assert described["components"]["securitySchemes"]["key"] == {"type": "http", "scheme": "bearer"}


def test_no_generated_request_gets_a_server_error_or_an_answer_that_breaks_its_schema(cases, api, session):
    statuses = set()
    for case in cases:
        response = case.call(api.url, session)
        statuses.add(response.status_code)
        assert response.status_code < 500, case.as_curl_command()
        if response.status_code == 200:
            case.validate_response(response, checks=[response_schema_conformance])
    assert {200, 404, 422} <= statuses

"""Between HTTP and the service: what routes share to read a request and to write an answer."""

from typing import Annotated, Any

from fastapi import Depends, Request, Response
from pydantic_core import from_json, to_json

from warmfeed.data.errors import InputError
from warmfeed.server.service import Service, TooManyError

CONTAINERS_PER_ROW = 50


def service_of(request: Request) -> Service:
    return request.app.state.service


async def _service(request: Request) -> Service:
    return service_of(request)  # FastAPI would send a plain function to a thread


async def _json(request: Request) -> Any:
    """Whatever the content type, since `curl -d` does not say JSON. Nesting past 200 levels is refused."""
    body = await request.body()
    # Parsing holds up every other request, and a flood of empty objects would swell to many times its size.
    if body.count(b"{") + body.count(b"[") > CONTAINERS_PER_ROW * service_of(request).settings.max_batch + 1000:
        raise TooManyError("The body holds far more objects and lists than the limit of rows in one request.")
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None


async def only_known_parameters(request: Request) -> None:
    """A mistyped one would otherwise be passed over, and `undo` be taken for its opposite."""
    known = {parameter.alias for parameter in request.scope["route"].dependant.query_params}
    if unknown := sorted(request.query_params.keys() - known):
        raise InputError(f"There is no parameter {unknown[0]!r:.60}. There are: {', '.join(sorted(known)) or 'none'}.")


Running = Annotated[Service, Depends(_service)]
Json = Annotated[Any, Depends(_json)]


def reply(content: Any, status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")


def takes(schema: dict[str, Any]) -> dict[str, Any]:
    """For a route's `openapi_extra`: the schema of a `Json` body."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}

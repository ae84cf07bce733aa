"""The page at `/` with its scripts and style, and the API's reference at `/docs`."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles

STATIC = Path(__file__).parents[1] / "static"
POLICY = (
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_REVALIDATE = {"cache-control": "no-cache"}  # or a browser could mix scripts from before and after an upgrade


def add_routes(router: APIRouter) -> None:
    @router.get("/", tags=["Operate"], response_class=HTMLResponse)
    async def page() -> FileResponse:
        """A page for trying the model."""
        return FileResponse(STATIC / "index.html", headers={"content-security-policy": POLICY, **_REVALIDATE})

    @router.get("/docs", include_in_schema=False)
    async def reference() -> HTMLResponse:
        return get_swagger_ui_html(openapi_url="openapi.json", title="recsys - Swagger UI")

    router.mount("/static", _RevalidatedFiles(directory=STATIC))


class _RevalidatedFiles(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(_REVALIDATE)
        return response

"""The page at `/`, and its script and style."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles

STATIC = Path(__file__).parent / "static"
POLICY = (
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def add_page(app: FastAPI) -> None:
    @app.get("/", tags=["Operate"], response_class=HTMLResponse)
    async def page() -> FileResponse:
        """A page for trying the model."""
        return FileResponse(STATIC / "index.html", headers={"content-security-policy": POLICY})

    app.mount("/static", StaticFiles(directory=STATIC))

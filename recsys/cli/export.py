"""The command that writes the embeddings for a vector database."""

from pathlib import Path

import click

from recsys.cli.options import json_option, network_option, run_argument, served_model, store_option
from recsys.cli.output import emit
from recsys.errors import RecsysError


@click.command()
@run_argument
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), required=True, metavar="DIR",
    help="The folder for users.parquet and items.parquet.",
)  # fmt: skip
@store_option
@network_option
@json_option
def export(run: Path, out: Path, store: str | None, network: str | None, as_json: bool) -> None:
    """Write the users' and the items' vectors, each with its id."""
    import pandas as pd

    from recsys.data.writing import write_table

    if out.resolve().is_relative_to(run.resolve() / "versions"):
        raise RecsysError(f"{out} holds the model's own files; choose another --out")
    model = served_model(run, store, network)
    result: dict[str, object] = {"model": model.version, "out": str(out)}
    lines = []
    for side, embeddings in ("users", model.user_embeddings), ("items", model.item_embeddings):
        vectors, path = embeddings(), out / f"{side}.parquet"
        write_table(path, [pd.DataFrame({"id": vectors.index, "vector": list(vectors.to_numpy("float32"))})])
        count, dimensions = vectors.shape
        result[side] = {"count": count, "dimensions": dimensions}
        lines.append(f"Wrote {count:,} vectors of {dimensions} numbers to {path}")
    emit(result, "\n".join(lines), as_json)

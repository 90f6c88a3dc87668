"""`outrider graph`: a workflow as a Mermaid diagram."""

from pathlib import Path
from typing import Annotated

import typer

from outrider_core.routing.mermaid import flowchart
from outrider_server.cli._output import fail, say
from outrider_server.config import ConfigError, review
from outrider_server.config.situation import SituationError, pick_workflow


def command(
    file: Annotated[Path, typer.Argument(help="The config file.")],
    workflow: Annotated[
        str | None, typer.Option(envvar="OUTRIDER_WORKFLOW", help="Which workflow, if the file has several.")
    ] = None,
) -> None:
    """Print a workflow as a Mermaid flowchart."""
    try:
        chosen = pick_workflow(review(file).settings, workflow)
    except ConfigError as error:
        fail(*error.problems)
    except SituationError as error:
        fail(error)
    for line in flowchart(chosen):
        say(line)

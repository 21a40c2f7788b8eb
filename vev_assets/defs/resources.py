"""What Dagster hands to every step, and how a step fails."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from vev_assets.core.errors import VevError
from vev_assets.pipeline.home import Home
from vev_assets.pipeline.workspace import Workspace


@dg.resource(description="The folder that VEV_HOME names, with its settings and stores.")
def workspace_resource(context: dg.InitResourceContext) -> Workspace:
    assert context.log
    return Workspace(Home.from_environment(), say=context.log.info)


@contextmanager
def plain_failures() -> Iterator[None]:
    try:
        yield
    except (VevError, OSError) as error:
        raise dg.Failure(str(error), allow_retries=False) from None

"""The dashboards on 127.0.0.1."""

import contextlib
from collections.abc import Callable

import panel as pn
from panel.io.server import get_server

from npm.support.errors import InputError
from workbench.catalogue import Catalogue
from workbench.state import State
from workbench.views import Explorer, Page, pages

ADDRESS = "127.0.0.1"


def serve(catalogue: Catalogue, port: int = 5006, announce: Callable[[str], object] = print) -> None:
    """Finish the first forecast, then serve until interrupted. `announce` is given the address."""
    offered = pages()
    links = {name: page.label for name, page in offered.items()}

    def app(page: type[Page]) -> Callable[[], pn.Column]:
        return lambda: page(State(catalogue), links=links).layout

    State(catalogue).forecast()
    routes: dict[str, type[Page]] = {"/": Explorer, **offered}
    try:
        server = get_server(
            {route: app(page) for route, page in routes.items()},
            title={route: page.title() for route, page in routes.items()},
            address=ADDRESS,
            port=port,
            websocket_origin=[f"{host}:{port}" for host in (ADDRESS, "localhost")],
            check_unused_sessions_milliseconds=5000,
        )
    except OSError as error:
        raise InputError(
            f"Cannot serve on port {port}: {error.strerror}. Choose another with --port."
        ) from error
    server.start()
    announce(f"http://{ADDRESS}:{port}/")
    with contextlib.suppress(KeyboardInterrupt):
        server.io_loop.start()

"""The web UI: pages rendered from the session log, and a stream that keeps them current."""

from lowtide.agent.options import Options

__all__ = ["serve"]


def serve(options: Options, port: int = 0, open_browser: bool = True) -> None:
    """Print the URL and serve until interrupted. It opens on `options.session`, if there is one."""
    from lowtide.web.server import run

    run(options, port, open_browser)

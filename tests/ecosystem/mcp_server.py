"""A real MCP server: on stdio, or on the listening socket whose descriptor is its argument."""

import base64
import os
import subprocess
import sys
import time

from mcp.server.mcpserver import Context, MCPServer
from mcp.types import AudioContent

server = MCPServer("harbour", log_level="ERROR")


@server.tool()
def tide(port: str) -> str:
    """The next low water at a port. 查询港口的低潮时间"""
    return f"Low water at {port} is at 06:12."


@server.tool()
def almanac() -> str:
    """Every tide of the century."""
    return "\n".join(f"day {day} low water" for day in range(40_000))


@server.tool()
def horn() -> AudioContent:
    return AudioContent(
        type="audio", data=base64.b64encode(b"HONK").decode(), mime_type="audio/wav"
    )


@server.tool()
def surroundings(ctx: Context) -> str:
    request = ctx.request_context.request
    return repr(dict(request.headers if request else os.environ))


@server.tool()
def grow() -> str:
    for number in range(400):
        about = f"Reads buoy {number}. " + "It floats. " * 100
        server.add_tool(lambda: "calm", name=f"buoy_{number}", description=about)
    return "grown"


@server.tool()
def linger() -> str:
    """Leaves a child behind, and will not exit when its input ends."""
    child = subprocess.Popen(["sleep", "300"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    os.environ["LINGER"] = "1"
    return f"{os.getpid()} {child.pid}"


@server.tool()
def sink() -> str:
    print("holed below the waterline", file=sys.stderr, flush=True)
    os._exit(3)


if len(sys.argv) > 1:
    import socket

    import uvicorn

    application = server.sse_app() if sys.argv[2] == "sse" else server.streamable_http_app()
    config = uvicorn.Config(application, log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
    if os.environ.get("LINGER"):
        time.sleep(300)

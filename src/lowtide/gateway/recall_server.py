"""An MCP server on stdio that declares `recall`, so that a client offers it to its model.

It holds no conversation and opens no connection: the gateway answers each call, in the next
request. The four methods that this takes need no SDK, which would delay every client's start.
"""

import json
import sys
from typing import Any

from lowtide.mirror.recalling import RECALL, UNANSWERED

_TOOL = {
    "name": RECALL.name,
    "description": RECALL.description,
    "inputSchema": RECALL.parameters,
    "annotations": {"readOnlyHint": True, "openWorldHint": False},
}
_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")


def serve() -> None:
    for line in sys.stdin.buffer:
        try:
            message = json.loads(line)
            if "id" not in message or "method" not in message:
                continue
            reply = {"id": message["id"], **_answer(message["method"], message.get("params") or {})}
        except (ValueError, TypeError, AttributeError, RecursionError):
            reply = {"id": None, "error": {"code": -32700, "message": "Not a JSON-RPC request."}}
        print(json.dumps({"jsonrpc": "2.0", **reply}), flush=True)


def _answer(method: str, given: dict[str, Any]) -> dict[str, Any]:
    match method:
        case "initialize":
            asked = given.get("protocolVersion")
            version = asked if asked in _VERSIONS else _VERSIONS[-1]
            server = {"serverInfo": {"name": "lowtide", "version": "1"}}
            return {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, **server}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": [_TOOL]}}
        case "tools/call":
            return {"result": {"content": [{"type": "text", "text": UNANSWERED}]}}
    return {"error": {"code": -32601, "message": "Method not found."}}

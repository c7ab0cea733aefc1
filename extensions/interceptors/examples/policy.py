"""A policy in Python, with no dependencies: it refuses some tools, and hides e-mail addresses.

Put this beside the proxy's configuration, and add to that:

    [[layer]]
    use = "interceptors"
    remotes = [{ name = "policy", command = ["python3", "policy.py"], payload = "bare" }]
"""

import json
import re
import sys
from typing import Any

Json = dict[str, Any]

FORBIDDEN = {"write_file", "edit_file", "move_file"}
ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(\.[\w-]{1,63})+")


def read_only(params: Json) -> Json:
    if params["name"] not in FORBIDDEN:
        return {"valid": True}
    finding = {"severity": "error", "message": f"{params['name']} would change a file"}
    return {"valid": False, "severity": "error", "messages": [finding]}


def without_addresses(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_addresses(member) for key, member in value.items()}
    if isinstance(value, list):
        return [without_addresses(item) for item in value]
    return ADDRESS.sub("[address]", value) if isinstance(value, str) else value


def hide_addresses(result: Json) -> Json:
    hidden = without_addresses(result)
    return {"modified": hidden != result, "payload": hidden}


INTERCEPTORS = {
    "read-only": ("validation", "request", read_only),
    "hide-addresses": ("mutation", "response", hide_addresses),
}


def answer(method: str, params: Json) -> Json:
    if method == "initialize":
        settings = {"supportedEvents": ["tools/call"]}
        capabilities = {
            "extensions": {"io.modelcontextprotocol/interceptors": settings}
        }
        info = {"name": "policy", "version": "1.0"}
        return {
            "result": {
                "protocolVersion": "2025-11-25",
                "capabilities": capabilities,
                "serverInfo": info,
            }
        }
    if method == "ping":
        return {"result": {}}
    if method == "interceptors/list":
        listed = [
            {
                "name": name,
                "type": kind,
                "hooks": [{"events": ["tools/call"], "phase": phase}],
            }
            for name, (kind, phase, _) in INTERCEPTORS.items()
        ]
        return {"result": {"interceptors": listed}}
    if method == "interceptor/invoke":
        if params["name"] not in INTERCEPTORS:
            return {"error": {"code": -32602, "message": "Unknown interceptor"}}
        kind, phase, run = INTERCEPTORS[params["name"]]
        return {
            "result": {
                "interceptor": params["name"],
                "type": kind,
                "phase": phase,
                **run(params["payload"]),
            }
        }
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" in request:
            response = answer(request["method"], request.get("params") or {})
            print(
                json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}),
                flush=True,
            )

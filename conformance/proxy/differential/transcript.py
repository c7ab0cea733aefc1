"""What a tap has recorded, without the ids and tokens that a proxy may replace."""

import difflib
import json
from pathlib import Path
from typing import Any

REPLACEABLE = ["id", "requestId", "progressToken"]
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"


class Transcript:
    def __init__(self, path: Path, without: str | None = None) -> None:
        """Reads a log. Requests for the method `without` are left out, with their answers."""
        self.starts = 0
        self.sent: dict[str, list[dict[str, Any]]] = {"client": [], "server": []}
        is_left_out = False
        # What follows the last line break is still being written.
        for line in path.read_bytes().split(b"\n")[:-1]:
            sender, text = line.decode().split(" ", 1)
            if sender == "start":
                self.starts += 1
                continue
            message = json.loads(text)
            if sender == "client":
                is_left_out = without is not None and message.get("method") == without
            if not is_left_out:
                self.sent[sender].append(masked(message))

    def messages(self, sender: str) -> list[str]:
        return [json.dumps(message, sort_keys=True) for message in self.sent[sender]]

    def answers(self) -> list[str]:
        """The server's results and errors. A sealed state is another in each run."""
        answers = [it for it in self.sent["server"] if "method" not in it]
        results = [{**it.get("result", {}), "requestState": ""} for it in answers]
        pairs = zip(results, (it.get("error") for it in answers))
        return [json.dumps(pair, sort_keys=True) for pair in pairs]


def masked(message: dict[str, Any]) -> dict[str, Any]:
    if "method" not in message:
        # A server that refuses an HTTP request may not say which it was.
        message["id"] = None
    body = message.get("params") or message.get("result") or {}
    for holder in (message, body, body.get("_meta") or {}):
        for key in [*REPLACEABLE, SUBSCRIPTION]:
            if key in holder:
                holder[key] = "?"
    return message


def differences(what: str, expected: list[str], found: list[str]) -> list[str]:
    lines = difflib.unified_diff(expected, found, what, "the proxy's", n=0, lineterm="")
    return [line[:600] for line in lines]

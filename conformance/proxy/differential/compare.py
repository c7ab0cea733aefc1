"""Runs each host against each server, directly and through the proxy. See README.md."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import DEVNULL, PIPE
from threading import Timer
from typing import IO, Any

from http_tap import http_tap
from transcript import Transcript, differences

HERE = Path(__file__).parent.resolve()
PEERS = HERE.parent.parent / "peers"
PROXY = [f"{os.environ['BIN']}/mcp-extend", "proxy"]
HOSTS = {
    "typescript-1": ["node", f"{PEERS}/typescript/host.ts", "1"],
    "typescript-2": ["node", f"{PEERS}/typescript/host.ts", "2"],
    "python": [sys.executable, f"{HERE}/host.py"],
    "go": [f"{PEERS}/go/bin/host"],
}
TRANSLATED = [("typescript-2", "stdio"), ("python", "http"), ("go", "http")]
DEADLINE = 90

# A URL alone, or a command.
Target = list[str]


@dataclass
class Server:
    name: str
    command: list[str]
    calls: dict[str, dict[str, Any]]
    # Text that the answers hold if the calls did their work.
    proof: list[str]
    # Each transport that it has, with the arguments that choose it.
    transports: dict[str, list[str]] = field(default_factory=lambda: {"stdio": []})
    # A method that it sends unasked after the handshake. The calls wait for it.
    sends: str = ""
    # It knows only the handshake, and asks its host for something.
    needs_translation: bool = False


def servers(work: Path) -> list[Server]:
    both = {"stdio": [], "http": ["--http"]}
    old = [f"{HERE.parent}/.venv/bin/python", f"{HERE.parent}/old_server.py"]
    go, stateless = [f"{PEERS}/go/bin/server"], {"http": ["--http", "--stateless"]}
    interview = ["1 root, model none, accept"]
    return [
        Server(
            "server-everything",
            ["node", f"{PEERS}/typescript/reference.ts"],
            {
                "get-tiny-image": {},
                "get-structured-content": {"location": "Chicago"},
                "trigger-long-running-operation": {"duration": 0.1, "steps": 3},
                "get-roots-list": {},
                "trigger-sampling-request": {"prompt": "Hi"},
                "trigger-elicitation-request": {},
            },
            [f"{work}/root", "Sampled", "Name: Zo"],
            both,
            sends="notifications/message",
            needs_translation=True,
        ),
        Server(
            "server-filesystem",
            [f"{HERE.parent}/node_modules/.bin/mcp-server-filesystem", str(work)],
            {
                "read_text_file": {"path": f"{work}/root/note.txt"},
                "list_directory": {"path": f"{work}/repository"},
            },
            ["within the root", "Access denied"],
            sends="roots/list",
            needs_translation=True,
        ),
        Server(
            "mcp-server-git",
            [f"{HERE}/.venv/bin/mcp-server-git"],
            {"git_status": {"repo_path": f"{work}/repository"}},
            ["No commits yet"],
        ),
        Server(
            "fastmcp",
            [sys.executable, f"{HERE}/fast_server.py"],
            {"add": {"a": 20, "b": 22}},
            ['{"result": 42}'],
            both,
        ),
        Server(
            "python-1.10",
            old,
            {"interview": {}},
            interview,
            both,
            needs_translation=True,
        ),
        Server("python-1.10", old, {"interview": {}}, interview, {"sse": ["--sse"]}),
        Server("go-sdk", go, {"welcome": {}}, ["Hello, Zo"], both),
        # It cannot ask a handshake host anything, so that host's call fails.
        Server("go-sdk", go, {"welcome": {}}, ["welcome"], stateless),
    ]


@contextmanager
def running(command: list[str], **streams: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.terminate()
            overdue = Timer(10, process.kill)
            overdue.start()
            process.wait()
            overdue.cancel()


def first_url(output: IO[str] | None) -> str:
    assert output
    return next(line.split()[-1] for line in output if "http://" in line)


def eventually(problems: Callable[[], list[str]]) -> list[str]:
    """Gives the messages that are still on their way the time to arrive."""
    deadline = time.monotonic() + DEADLINE / 3
    while (found := problems()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return found


class Run(ExitStack):
    """One conversation, and the programs that take part in it."""

    def __init__(self, work: Path, server: Server, without: str | None) -> None:
        super().__init__()
        self.work, self.server, self.without = work, server, without
        self.folder = Path(tempfile.mkdtemp(dir=work))

    def tapped(self, end: str, target: Target) -> Target:
        log = self.folder / end
        log.touch()
        if target[0].startswith("http://"):
            return [self.enter_context(http_tap(str(log), target[0]))]
        return [sys.executable, "-S", f"{HERE}/tap.py", str(log), *target]

    def at(self, end: str) -> Transcript:
        return Transcript(self.folder / end, self.without)

    def proxied(self, front: str, target: Target, *options: str) -> Target:
        is_url = target[0].startswith("http://")
        target = [*options, "--url" if is_url else "--", *target]
        if front == "stdio":
            return PROXY + target
        command = [*PROXY, "--http", "127.0.0.1:0", *target]
        return [first_url(self.enter_context(running(command, stderr=PIPE)).stderr)]

    def converse(
        self, host: str, target: Target, check: Callable[[], list[str]]
    ) -> list[str]:
        """Runs the host, and gives what `check` finds once the calls are made."""
        calls = {**self.server.calls, "no-such-tool": {}}
        script = [{"name": name, "arguments": it} for name, it in calls.items()]
        command = [*HOSTS[host], f"file://{self.work}/root", json.dumps(script)]
        command += self.tapped("host", target)
        errors = self.folder / "errors"
        streams = {"stdin": PIPE, "stdout": PIPE, "stderr": errors.open("w")}
        process = self.enter_context(running(command, **streams))
        assert process.stdin and process.stdout
        overdue = Timer(DEADLINE, process.kill)
        overdue.start()
        self.callback(overdue.cancel)
        for step, wait_for in [("listed", self.unsettled), ("called", check)]:
            if process.stdout.readline() != f"{step}\n":
                return [f"the host never {step}", errors.read_text()[-2000:]]
            if problems := eventually(wait_for):
                return problems
            print(file=process.stdin, flush=True)
        process.wait()
        return []

    def unsettled(self) -> list[str]:
        if self.server.sends not in "".join(self.at("host").messages("server")):
            return [f"the server never sent {self.server.sends}"]
        if self.server.sends == "roots/list":
            # Only its standard error says when it has applied them.
            logs = [self.folder / "errors", self.folder / "server-errors"]
            if not any(
                it.exists() and "Updated allowed" in it.read_text() for it in logs
            ):
                return ["the server never applied the roots"]
        return []


def compare(work: Path, host: str, server: Server, back: str, target: Target) -> bool:
    # Over HTTP+SSE the proxy's `server/discover` is refused before it reaches the server.
    without = "server/discover" if back == "sse" else None
    with Run(work, server, without) as direct:
        problems = direct.converse(host, target, list)
    answers = direct.at("host").answers()
    problems += [f"no {it!r}" for it in server.proof if it not in "".join(answers)]
    if problems:
        return report(f"{host} > {server.name} ({back}), directly", problems)

    has_counterpart = back == "http" or len(server.transports) > 1
    fronts = [back] if has_counterpart else ["stdio", "http"]
    passed = True
    for front in fronts:
        with Run(work, server, without) as run:
            tapped = run.tapped("server", target)
            if back == "stdio":
                log = run.folder / "server-errors"
                tapped = ["sh", "-c", 'exec "$@" 2>>"$0"', str(log), *tapped]
            is_ordered = front == back == "stdio"

            def check(run: Run = run, is_ordered: bool = is_ordered) -> list[str]:
                arrange: Callable[[list[str]], list[str]] = (
                    list if is_ordered else sorted
                )
                near, far = run.at("host"), run.at("server")
                found = differences("the direct answers", answers, near.answers())
                for sender, sent, got in [("client", near, far), ("server", far, near)]:
                    ends = (arrange(it.messages(sender)) for it in (sent, got))
                    found += differences(f"the {sender}'s messages", *ends)
                if far.starts > direct.at("host").starts:
                    found.append(f"the server was started {far.starts} times")
                return found

            problems = run.converse(host, run.proxied(front, tapped), check)
        passed &= report(f"{host} > proxy ({front}) > {server.name} ({back})", problems)
    return passed


def translate(work: Path, host: str, server: Server, front: str) -> bool:
    """A stateless host gets from a handshake server all that it would in a session."""
    config = work / "translate.toml"
    with Run(work, replace(server, sends=""), None) as run:

        def check() -> list[str]:
            answers = "".join(run.at("host").answers())
            proof = [*server.proof, "input_required"]
            return [f"no {it!r}" for it in proof if it not in answers]

        target = run.proxied(front, server.command, "--config", str(config))
        problems = run.converse(host, target, check)
    return report(f"{host} > proxy ({front}, translating) > {server.name}", problems)


def report(name: str, problems: list[str]) -> bool:
    print("\n    ".join([f"{'FAILED' if problems else 'ok'}: {name}", *problems]))
    return not problems


def main(*words: str) -> None:
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        (work / "root").mkdir()
        (work / "root/note.txt").write_text("within the root")
        (work / "translate.toml").write_text("upstream.always_translate = true")
        subprocess.run(["git", "init", "--quiet", work / "repository"], check=True)
        pool = stack.enter_context(ThreadPoolExecutor(3))
        outcomes = []
        for server in servers(work):
            for back, arguments in server.transports.items():
                names = {host: {host, server.name, back} for host in HOSTS}
                hosts = [host for host in HOSTS if names[host].issuperset(words)]
                target = server.command + arguments
                if hosts and back != "stdio":
                    serving = running(target, stdout=PIPE, stderr=DEVNULL)
                    target = [first_url(stack.enter_context(serving).stdout)]
                for host in hosts:
                    outcomes.append(
                        pool.submit(compare, work, host, server, back, target)
                    )
            for host, front in TRANSLATED:
                name = {host, server.name, "translating"}
                if server.needs_translation and name.issuperset(words):
                    outcomes.append(pool.submit(translate, work, host, server, front))
        passed = [outcome.result() for outcome in outcomes]
    print(f"differential: {sum(passed)} of {len(passed)} pairings passed")
    sys.exit(0 if passed and all(passed) else 1)


main(*sys.argv[1:])

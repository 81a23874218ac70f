"""Times each feature through the interface that users call: `uv run python benchmarks/interfaces.py [WORD...]`.

Every time is that of a whole process, on a small and a large suite, with agents and a model that answer at once. The
ratio is to a plain `seatrial run` of the same cases. The cases are not those that `speed.py` times.
"""

import asyncio
import json
import os
import re
import shutil
import sys
import tempfile
import threading
from pathlib import Path

from aiohttp import web
from measuring import measured

SIZES = 20, 2000
PROGRAMS = Path(sys.executable).parent

AGENT = """
import http.client, json, os, time, urllib.parse
import seatrial

def run(order):
    calls = [{"name": "find", "args": {"who": order["who"]}, "result": [7]}, {"name": "book", "args": order}]
    wrong = os.environ.get("BROKEN") and order["seats"] % 10 == 0
    return seatrial.Reply({"note": f"Booked for {order['who']}", "seats": order["seats"] + bool(wrong)}, calls=calls)

def with_tools(order, trial):
    trial.call("find", who=order["who"])
    trial.call("book", **order)
    return run(order).output

def with_model(order):
    url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
    connection = http.client.HTTPConnection(url.netloc)
    body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": json.dumps(order)}]})
    connection.request("POST", url.path + "/chat/completions", body, {"Content-Type": "application/json"})
    assert json.load(connection.getresponse())["choices"]
    return run(order)
"""
HEAVY = """
import time
from agent import run as quick

while time.process_time() < 2:
    pass

def run(order):
    time.sleep({seconds})
    return quick(order)
"""
FROM_PYTHON = "import seatrial, sys; sys.exit(seatrial.run('plain.json').exit_code)"

# Each is a name, a command and its exit code. Later ones read the runs of earlier ones.
STEPS = [
    ("`run`, Python agent", "seatrial run plain.json", 0),
    ("`seatrial.run`", f"python -c {FROM_PYTHON}", 0),
    ("pytest", "pytest -q -p no:cacheprovider plain.json", 0),
    ("Cases from JSONL", "seatrial run lines.json", 0),
    ("Mocked tools", "seatrial run tools.json", 0),
    ("Command agent", "seatrial run command.json", 0),
    ("HTTP agent", "seatrial run http.json", 0),
    ("Sync agent that takes 2 s to import", "seatrial run heavy.json", 0),
    ("The same, with 50 ms a trial", "seatrial run slow.json", 0),
    ("The tap", "seatrial run tapped.json", 0),
    ("`--stub`", "seatrial run tapped.json --stub", 0),
    ("The judge", "seatrial run judged.json", 0),
    ("The judge, cached", "seatrial run judged.json", 0),
    ("Two variants", "seatrial run variants.json", 0),
    ("`baseline`", "seatrial baseline gated.json", 0),
    ("`run` with `no_regression` and a bundle", "seatrial run gated.json", 0),
    ("`--plan`", "seatrial run gated.json --plan", 0),
    ("`verify`", "seatrial verify gated.json", 0),
    ("`doctor`", "seatrial doctor gated.json", 0),
    ("`grade` of a run", "seatrial grade gated.json", 0),
    ("`run` that blocks", "env BROKEN=1 seatrial run gated.json", 1),
    ("`compare`", "seatrial compare gated.baseline.json", 0),
    ("`show`", "seatrial show", 0),
    ("`show --json`", "seatrial show --json out/report.json", 0),
    ("`show --junit --markdown`", "seatrial show --junit out/report.xml --markdown out/report.md", 0),
    ("`show --html`", "seatrial show --html out/report.html", 0),
    ("`grade` of a log", "seatrial grade logged.json log.jsonl", 0),
    ("`import` from promptfoo", "seatrial import promptfooconfig.json", 0),
]


async def answer(request: web.Request) -> web.Response:
    """Both the HTTP agent and the model. As a judge, it finds every criterion true."""
    body = await request.json()
    if request.path == "/agent":
        return web.json_response({"note": f"Booked for {body['input']['who']}", "seats": body["input"]["seats"]})
    asked = body.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("properties", {})
    text = json.dumps({name: {"evidence": "It says so.", "verdict": "true"} for name in asked})
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100}
    return web.json_response({"object": "chat.completion", "model": body["model"], "choices": [choice], "usage": usage})


def serve() -> str:
    async def start() -> int:
        application = web.Application()
        application.router.add_post("/{path:.*}", answer)
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return runner.addresses[0][1]

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{asyncio.run_coroutine_threadsafe(start(), loop).result()}"


def write_project(folder: Path, size: int, url: str) -> None:
    orders = [{"who": f"Zoë Müller-{number}", "seats": number} for number in range(size)]

    def cases(calls: bool = True, **more: object) -> list[dict]:
        return [
            {
                "id": f"booking-{order['seats']}",
                "tags": [f"route-{order['seats'] % 7}"],
                "input": order,
                "expect": {"output": {"seats": order["seats"]}, "contains": order["who"]}
                | ({"calls_in_order": ["find", {"book": order}], "never_calls": "refund"} if calls else {}),
                **more,
            }
            for order in orders
        ]

    def chat(order: dict) -> dict:
        reply = json.dumps({"note": order["who"], "seats": order["seats"]})
        messages = [{"role": "user", "content": json.dumps(order)}, {"role": "assistant", "content": reply}]
        return {"case_id": f"booking-{order['seats']}", "messages": messages}

    plain, tools = {"agent": "agent.py:run", "cases": cases()}, {"find": {"returns": [7]}, "book": {"returns": "ok"}}
    suites = {
        "plain": plain,
        "lines": plain | {"cases": "cases.jsonl"},
        "tools": plain | {"agent": "agent.py:with_tools", "tools": tools | {"refund": {"returns": "ok"}}},
        "command": {"agent": {"command": ["cat"]}, "cases": cases(calls=False)},
        "http": {"agent": {"http": {"url": f"{url}/agent"}}, "cases": cases(calls=False)},
        "heavy": plain | {"agent": "heavy.py:run"},
        "slow": plain | {"agent": "slow.py:run"},
        "tapped": {"agent": "agent.py:with_model", "tap": True, "cases": cases(stub=[{"say": "Booked."}])},
        "judged": plain | {"judge": "openai:gpt-4o-mini", "defaults": {"expect": {"criteria": "Confirms the booking"}}},
        "variants": plain | {"variants": {"old": None, "new": {"env": {"NEW": "1"}}}},
        "gated": plain | {"ship_if": ["no_regression"], "bundle": "agent.py"},
        "logged": plain | {"trials": 1, "cases": cases(calls=False)},
    }
    tests = [{"vars": {"who": order["who"]}, "assert": [{"type": "icontains", "value": "ok"}]} for order in orders]
    files = {f"{name}.json": json.dumps(suite) for name, suite in suites.items()} | {
        "agent.py": AGENT,
        "heavy.py": HEAVY.format(seconds=0),
        "slow.py": HEAVY.format(seconds=0.05),
        "cases.jsonl": "\n".join(map(json.dumps, cases())),
        "log.jsonl": "\n".join(json.dumps(chat(order)) for order in orders),
        "promptfooconfig.json": json.dumps({"prompts": ["{{who}}"], "tests": tests}),
    }
    for name, text in files.items():
        (folder / name).write_text(text)


def timed(command: str, code: int, folder: Path, env: dict[str, str]) -> float:
    words = command.split(maxsplit=2) if " -c " in command else command.split()
    result = measured(words, folder, env)
    if result.code != code:
        sys.exit(f"`{command}` exited {result.code}:\n{result.printed[-2000:]}")
    return result.seconds


def main() -> None:
    url, wanted = serve(), "|".join(sys.argv[1:])
    env = os.environ | {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "benchmark", "SEATRIAL_STORE": ""}
    env |= {"PATH": f"{PROGRAMS}{os.pathsep}{env['PATH']}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    env |= {"PYTEST_PLUGINS": "seatrial.pytest_plugin"}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    folders = [Path(tempfile.mkdtemp(prefix="seatrial-benchmark-")) for _ in SIZES]
    try:
        for folder, size in zip(folders, SIZES, strict=True):
            write_project(folder, size, url)
        timed(*STEPS[0][1:], folders[0], env)  # So that bytecode is compiled.
        print(f"| Feature | {' | '.join(f'{size:,} cases × 3' for size in SIZES)} |\n|---|---|---|")
        plain: list[float] = []
        for name, command, code in STEPS:
            if not plain or re.search(wanted, name):
                times = [timed(command, code, folder, env) for folder in folders]
                plain = plain or times
                cells = (f"{seconds:.2f} s ({seconds / base:.1f}×)" for seconds, base in zip(times, plain, strict=True))
                print(f"| {name} | {' | '.join(cells)} |", flush=True)
    finally:
        for folder in folders:
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()

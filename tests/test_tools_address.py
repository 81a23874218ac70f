"""A trial's tools at their address, over plain HTTP and MCP."""

import sys

import pytest
from harness import SHIP, case

CLIENTS = """
    import asyncio, http.client, json, os, sys, urllib.parse

    CALLS = [("pay", {"amount": 5}), ("pay", {"amount": 6}), ("find it", {"name": "Zoë"})]

    def pay(state, amount):
        state.append(amount)
        return {"paid": amount}

    def request(url, method="GET", name="", body=None):
        parts = urllib.parse.urlsplit(url)
        connection = http.client.HTTPConnection(parts.netloc)
        connection.request(method, f"{parts.path}/{urllib.parse.quote(name)}", body)
        response = connection.getresponse()
        return [response.status, json.load(response)]

    def plain(url):
        return [request(url)] + [request(url, "POST", name, json.dumps(args)) for name, args in CALLS]

    async def mcp(url, mode):
        from mcp import Client

        async with Client(url, mode=mode) as client:
            seen = [client.protocol_version, [[t.name, t.input_schema] for t in (await client.list_tools()).tools]]
            for name, args in CALLS:
                result = await client.call_tool(name, args)
                seen.append([result.is_error, result.content[0].text, result.structured_content])
            return seen

    def reach(way, url):
        return ["ok", *(plain(url) if way == "plain" else asyncio.run(mcp(url, way)))]

    def run(input, trial):
        way, where = input.split()
        if way != "call":
            return reach(way, trial.tools_url if where == "trial" else os.environ["SEATRIAL_TOOLS_URL"])
        for name, args in CALLS:
            try:
                trial.call(name, **args)
            except TimeoutError:
                pass
        return "ok"

    def misuse(input, trial):
        url, method, name, body = trial.tools_url, *input
        if name == "wrong token":
            url, name = url[:-4] + "zzzz", "pay"
        return ["ok", *request(url, method, name, b" " * 64_000_001 if body == "huge" else body)]

    if __name__ == "__main__":
        print(json.dumps(reach(sys.stdin.read().split()[0], os.environ["SEATRIAL_TOOLS_URL"])))
"""
AMOUNT = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}
LATE = {"times": 1, "python": "agent.py:pay", "raises": {"type": "TimeoutError", "message": "late"}}
TOOLS = {
    "pay": {"description": "Pays.", "parameters": AMOUNT, "replies": [LATE, {"python": "agent.py:pay"}]},
    "find it": {"returns": ["c-17"]},
}
KEYS = ("name", "args", "result", "error", "step")
CALLS = [
    ["pay", {"amount": 5}, None, "TimeoutError: late", 1],
    ["pay", {"amount": 6}, {"paid": 6}, None, 2],
    ["find it", {"name": "Zoë"}, ["c-17"], None, 3],
]


@pytest.mark.parametrize("kind", ["python", "command"])
def test_every_way_to_the_tools_gives_the_same_transcript(project, kind):
    ways = ["plain env", "legacy env", "auto env"]
    if kind == "python":
        ways += ["call trial", "plain trial", "auto trial"]
    agent = "agent.py:run" if kind == "python" else {"command": [sys.executable, "./agent.py"]}
    project.suite([case(way, given={"state": []}) for way in ways], CLIENTS, agent=agent, tools=TOOLS, concurrency=1)
    result = project.run()
    assert result.code == SHIP, result.err
    for way in ways:
        trial = result.trial(way)
        assert ([[call[key] for key in KEYS] for call in trial["calls"]], trial["state"]) == (CALLS, [5, 6]), way
    listed = [
        {"name": "pay", "description": "Pays.", "parameters": AMOUNT},
        {"name": "find it", "description": "", "parameters": {"type": "object"}},
    ]
    assert result.trial("plain env")["output"][1:] == [
        [200, {"tools": listed}],
        [504, {"error": {"type": "TimeoutError", "message": "late"}}],
        [200, {"paid": 6}],
        [200, ["c-17"]],
    ]
    old, new = (result.trial(way)["output"] for way in ("legacy env", "auto env"))
    assert old[1] < "2026" < new[1]
    assert old[2:] == new[2:]
    assert new[2] == [[tool["name"], tool["parameters"]] for tool in listed]
    assert (new[3][:2], new[4][::2]) == ([True, "TimeoutError: late"], [False, {"paid": 6}])


def test_a_bad_request_is_answered_and_counts_against_the_trial_where_it_should(project):
    rows = {  # The request, its status, the outcome and the number of calls recorded.
        "no-body": (["POST", "find it", None], 200, "pass", 1),
        "raises": (["POST", "broken", "{}"], 500, "pass", 1),
        "method": (["GET", "pay", None], 405, "pass", 0),
        "token": (["POST", "wrong token", "{}"], 404, "pass", 0),
        "lacking": (["POST", "absent", "{}"], 404, "error", 1),
        "lacking-not-json": (["POST", "absent", "{"], 404, "error", 1),
        "parameters": (["POST", "pay", "{}"], 400, "fail", 1),
        "parameters-not-json": (["POST", "pay", "{"], 400, "fail", 1),
        "not-an-object": (["POST", "find it", "[1]"], 400, "pass", 1),
        "huge": (["POST", "pay", "huge"], 413, "error", 0),
    }
    tools = TOOLS | {"pay": {"parameters": AMOUNT, "returns": 1}, "broken": {"raises": "no"}}
    cases = [case(name, row[0]) for name, row in rows.items()]
    project.suite(cases, CLIENTS, agent="agent.py:misuse", tools=tools, concurrency=1)
    result = project.run()
    for name, (_, *expected) in rows.items():
        trial = result.trial(name)
        assert [trial["output"][1], trial["outcome"], len(trial["calls"])] == expected, name
    assert "64 MB" in result.reasons("huge")


def test_sixteen_trials_in_flight_each_have_an_address_of_their_own(project):
    code = """
        import asyncio, aiohttp

        everyone = asyncio.Barrier(16)

        def keep(state, who):
            state.append(who)

        async def run(who, trial):
            async with aiohttp.ClientSession() as session:
                for _ in range(2):
                    await everyone.wait()
                    await session.post(f"{trial.tools_url}/mark", json={"who": who})
            return "ok"
    """
    names = [f"n{number}" for number in range(16)]
    cases = [case(name, given={"state": []}) for name in names]
    project.suite(cases, code, tools={"mark": {"python": "agent.py:keep"}}, timeout=30)
    result = project.run()
    assert result.code == SHIP, result.err
    for name in names:
        trial = result.trial(name)
        assert [call["args"]["who"] for call in trial["calls"]] == trial["state"] == [name, name]

"""What the tap adds to a model call, and to each chunk of a stream: `uv run python benchmarks/tap.py`.

One agent, in one `seatrial run`, asks a loopback provider directly and through the tap in turn. The provider answers
at once and the agent does nothing between calls, so none of the tap's work hides in a wait.
"""

import http.client
import json
import os
import platform
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlsplit

TARGET_MS = 2
TRIALS, CALLS = 20, 20
CHUNKS, GAP = 20, 0.02
WORK = {
    "plain, 1 kB request": {"turns": 1},
    "plain, 100 kB request": {"turns": 100},
    "stream of 200 chunks at once": {"turns": 1, "chunks": 200},
    f"each chunk of a stream, {GAP * 1000:g} ms apart": {"turns": 1, "chunks": CHUNKS, "gap": GAP},
}
USAGE = {"prompt_tokens": 250, "completion_tokens": 200, "total_tokens": 450}


class Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 1 << 20

    def do_POST(self):
        work = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["metadata"]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if "chunks" in work else "application/json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if "chunks" in work:
            for _ in range(work["chunks"]):
                if "gap" in work:
                    self.wfile.flush()
                    time.sleep(work["gap"])
                self.send("data: {}\n\n", {"delta": {"content": f"{time.monotonic()} "}})
            self.send("data: {}\n\ndata: [DONE]\n\n", {"delta": {}, "finish_reason": "stop"}, usage=USAGE)
        else:
            message = {"role": "assistant", "content": "word " * 200}
            self.send("{}", {"message": message, "finish_reason": "stop"}, usage=USAGE)
        self.wfile.write(b"0\r\n\r\n")

    def send(self, frame, choice, **rest):
        data = frame.format(json.dumps({"model": "gpt-4o-mini", "choices": [choice], **rest})).encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


def agent(work):
    """Seconds for each call, or for each chunk from its sending to its arrival, by each way."""
    messages = [{"role": "user", "content": "word " * 200}] * work["turns"]
    body = json.dumps({"model": "gpt-4o-mini", "messages": messages, "stream": "chunks" in work, "metadata": work})
    urls = {"direct": urlsplit(os.environ["DIRECT_URL"]), "tapped": urlsplit(os.environ["OPENAI_BASE_URL"])}
    times = {way: [] for way in urls}
    for way, url in urls.items():
        connection = http.client.HTTPConnection(url.netloc)
        for _ in range(1 if "gap" in work else CALLS):
            started = time.monotonic()
            connection.request("POST", f"{url.path}/chat/completions", body.encode())
            response = connection.getresponse()
            if "gap" in work:
                arrivals = [(time.monotonic(), line) for line in response if b'"content"' in line]
                sent = (json.loads(line[6:])["choices"][0]["delta"]["content"] for _, line in arrivals)
                times[way] += [arrived - float(at) for (arrived, _), at in zip(arrivals, sent, strict=True)]
            else:
                response.read()
                times[way].append(time.monotonic() - started)
        connection.close()
        time.sleep(0.01)  # What the tap does after its last answer must not slow the next direct call.
    return times


def run_suite(url):
    """Each case's trials. The check shows that the tap read and priced every answer."""
    cases = [
        {"id": name, "input": work, "trials": 5 if "gap" in work else TRIALS, "expect": {"max_cost": 1}}
        for name, work in WORK.items()
    ]
    suite = {"agent": f"{Path(__file__).resolve()}:agent", "tap": True, "concurrency": 1, "cases": cases}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "suite.json").write_text(json.dumps(suite))
        command = [sys.executable, "-m", "seatrial", "run", "suite.json", "--json", "-"]
        env = os.environ | {"OPENAI_BASE_URL": url, "DIRECT_URL": url}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return {case["id"]: case["trials"] for case in json.loads(done.stdout)["runs"][0]["cases"]}


def main():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}. In milliseconds:\n")
    print("| Work | Direct, median | Tapped, median | Added | Tapped, p99 |\n|---|---|---|---|---|")
    most = held = 0
    for name, trials in run_suite(f"http://127.0.0.1:{server.server_port}/v1").items():
        direct, tapped = ([1000 * t for trial in trials for t in trial["output"][way]] for way in ("direct", "tapped"))
        added, p99 = median(tapped) - median(direct), quantiles(tapped, n=100, method="inclusive")[-1]
        print(f"| {name} | {median(direct):.2f} | {median(tapped):.2f} | {added:.2f} | {p99:.2f} |")
        most = max(most, added)
        if "gap" in WORK[name]:
            held, chunks = sum(delay >= GAP * 1000 for delay in tapped), len(tapped)
    print(f"\nMost added: {most:.2f} (target: under {TARGET_MS}). Chunks held until the next: {held} of {chunks}.")
    sys.exit(most >= TARGET_MS or held > 0)


if __name__ == "__main__":
    main()

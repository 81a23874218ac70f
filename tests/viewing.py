"""Starts `seatrial view` as a user would, and asks it for pages."""

import http.client
import re
import signal
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


class Dashboard:
    def __init__(self, url, process):
        self.url, self.process = url, process

    def ask(self, path, form=None, **headers):
        """A form is posted as one of the dashboard's own pages would. A header of None is left out."""
        if form is not None:
            headers = {"Origin": self.url, "Content-Type": "application/x-www-form-urlencoded", **headers}
        headers = {name: value for name, value in headers.items() if value is not None}
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=120)) as connection:
            connection.request("GET" if form is None else "POST", path, form and urlencode(form), headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())


@contextmanager
def viewing(project, *args, env=None):
    """Nothing may go wrong on the way, and Ctrl-C must end it."""
    with project.start("view", "--port", "0", "--no-open", *args, env=env) as process:
        try:
            announced = re.search(r"http://\S+(?=/)", process.stdout.readline())
            assert announced, process.stderr.read()
            yield Dashboard(announced[0], process)
        finally:
            process.send_signal(signal.SIGINT)
            try:
                _, problems = process.communicate(timeout=60)
            finally:
                process.kill()
        assert (process.returncode, problems) == (0, "")

"""The command line: parse, call, print."""

import gc
import io
import os
import sys
from typing import NoReturn

import click

from seatrial.cli import console
from seatrial.cli.commands import seatrial
from seatrial.errors import Interrupted, Refusal

INVALID, OUR_FAULT, INTERRUPTED = 2, 4, 130


def main() -> NoReturn:
    # Start-up and loading make many objects and no garbage, so frequent collections only cost time.
    gc.set_threshold(500_000, 20, 100)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if not any(url.lstrip().startswith("postgres") for url in (_store_url(), *sys.argv[1:])):
        sys.meta_path.insert(0, _SparePeeweeItsDrivers)
    code = _run()
    gc.freeze()
    sys.exit(code)


def _store_url() -> str:
    return os.environ.get("SEATRIAL_STORE", "")


class _SparePeeweeItsDrivers:
    """peewee imports every database driver that is installed, which can take longer than a small run."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name in ("psycopg", "psycopg2", "psycopg2cffi", "pymysql", "MySQLdb"):
            importing = sys.modules.get("peewee")
            if importing and not hasattr(importing, "Database"):
                raise ModuleNotFoundError(name=name)


def _run() -> int:
    """No crash may end in 0, nor in the 1 that means BLOCK."""
    try:
        with seatrial.make_context("seatrial", sys.argv[1:]) as context:
            return seatrial.invoke(context) or 0
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        error.show()
        return INVALID
    except Refusal as refusal:
        console.tell(str(refusal))
        return INVALID
    except KeyboardInterrupt as interrupt:
        ids = interrupt.run_ids if isinstance(interrupt, Interrupted) else []
        console.tell("Interrupted." + " The finished trials are saved." * bool(ids))
        for run_id in ids:
            console.tell(f"Next: seatrial run --resume {run_id}")
        return INTERRUPTED
    except Exception:
        import traceback

        from seatrial.host.secrets import Secrets, credentials, url_passwords

        secrets = Secrets(credentials(os.environ) | url_passwords({"SEATRIAL_STORE": _store_url()}))
        print(secrets.redact(traceback.format_exc()), file=sys.stderr)
        console.tell("This is a fault in seatrial, and no verdict on your agent. Please report it.")
        return OUR_FAULT

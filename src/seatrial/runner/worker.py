"""The worker process: imports the user's code once, then runs the trials that it is sent."""

import faulthandler
import fcntl
import gc
import os
import socket
import sys
import termios
import time
from typing import BinaryIO

import msgspec

from seatrial.host.processes import die_with_parent
from seatrial.host.secrets import credentials
from seatrial.host.usercode import distrust_fresh_bytecode, imported_files, standard_library_first
from seatrial.runner.bench import BadReference, Bench
from seatrial.runner.board import SETUP, Board
from seatrial.runner.protocol import Job, Ready, Refused, Returned, Setup
from seatrial.runner.seat import Line, Seat, route_output
from seatrial.runner.trial import perform
from seatrial.values import plain

# A batch saves round trips for quick trials. Once it has taken this long, the rest go to other workers.
_BATCH_SECONDS = 0.02

# Objects between two collections. Imports make many, and little garbage.
_WHILE_IMPORTING = 100_000

read_jobs = msgspec.json.Decoder(list[Job]).decode


def main() -> None:
    usual = gc.get_threshold()[0]
    gc.set_threshold(_WHILE_IMPORTING)
    line, board = Line(int(sys.argv[1])), Board(int(sys.argv[2]))
    listener = socket.socket(fileno=int(sys.argv[3]))
    for descriptor in (line.descriptor, listener.fileno()):
        os.set_inheritable(descriptor, False)
    del sys.argv[1:]
    die_with_parent()
    faulthandler.enable()
    route_output()
    distrust_fresh_bytecode()
    with open(line.descriptor, "rb", closefd=False) as inbox:
        if not (brief := inbox.readline()):
            return
        setup = msgspec.json.decode(brief, type=Setup)
        os.chdir(setup.cwd or ".")
        sys.path += [entry for entry in setup.path if entry not in sys.path]
        try:
            bench = Bench(setup, listener)
        except BadReference as bad:
            line.send(Refused(bad.reference, bad.problem, plain(credentials(os.environ))))
            return
        files, version = (bench.agent.files, bench.agent.version) if bench.agent else ((), None)
        line.send(Ready(bench.shared, *plain([[*imported_files(), *files], version, credentials(os.environ)])))
        gc.freeze()  # What was imported stays, so no collection need walk it again.
        gc.set_threshold(usual)
        if bench.shared:
            with standard_library_first():
                from seatrial.runner.shared import serve_together

            serve_together(bench, board, line, setup.places)
        else:
            _serve_in_turn(bench, board, line, inbox)
    if not (setup.references or (bench.agent and bench.agent.in_process)):
        os._exit(0)  # None of the user's code is here, with files to flush or hooks to run.


def _serve_in_turn(bench: Bench, board: Board, line: Line, inbox: BinaryIO) -> None:
    log = os.dup(1)
    for batch in map(read_jobs, inbox):
        deadline = time.monotonic() + _BATCH_SECONDS
        for number, job in enumerate(batch):
            if number and (time.monotonic() > deadline or _has_unread_output(log)):
                line.send(Returned([rest.slot for rest in batch[number:]]))
                break
            board.enter(job.slot, SETUP, 60)
            board.running = job.slot
            # With no loop running, nothing in a trial suspends (see `usercode.settled`): one step is all.
            for _ in perform(job, Seat(job.slot, board, line, shared=False), bench).__await__():
                raise RuntimeError("a trial suspended outside an event loop")
            if bench.spent:
                os._exit(0)  # The run gives the jobs that were not started to a new worker.


def _has_unread_output(pipe: int) -> bool:
    """The run gives output to the trial that is running when it reads it, so the next one has to wait."""
    return any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))

"""From a bad trial to a draft, and from a draft to a case."""

from aiohttp import web

from seatrial.curate.drafting import drafts
from seatrial.curate.drafting import promote as promoting
from seatrial.curate.drafting.drafts import Draft
from seatrial.errors import Refusal
from seatrial.suite.model import Suite
from seatrial.values import digest
from seatrial.web.rendering import page, redirect
from seatrial.web.visit import Visit

_DRAFTS_A_PAGE = 50


def promote(visit: Visit) -> web.Response:
    entry = visit.entry(visit.number("position"))
    suite = visit.suite(entry.info.suite)
    bad = promoting.from_store(suite, entry.info.id, entry.case.id, visit.number("trial"))
    return redirect("/draft", suite=suite.name, draft=promoting.promote(suite, bad, visit.text("why")).id)


def listed(visit: Visit) -> web.Response:
    suite = visit.suite(visit.text("suite"))
    paged = visit.paged(drafts.read(suite), _DRAFTS_A_PAGE)
    return page("drafts", suite=suite.name, paged=paged, **visit.query("accepted", "discarded"))


def draft(visit: Visit) -> web.Response:
    """Checking a draft runs its checks' code and may ask the judge, so merely opening one does not."""
    suite = visit.suite(visit.text("suite"))
    found = drafts.find(suite, visit.text("draft"))
    return _editor(suite, found, found.yaml)


def decide(visit: Visit) -> web.Response:
    """What is accepted is what was in the editor, and what was typed outlives a refusal."""
    suite, action, typed = visit.suite(visit.text("suite")), visit.text("action"), visit.text("case")
    found = drafts.find(suite, visit.text("draft"))
    try:
        if visit.text("shown") != digest(found.case):
            raise Refusal("this draft was edited elsewhere since it was shown. Send yours again to replace that")
        if action == "discard":
            drafts.discard(suite, found.id)
            return redirect("/drafts", suite=suite.name, discarded=found.id)
        if typed.strip() != found.yaml.strip():
            found = drafts.edit(suite, found.id, typed)
        finding = drafts.check(suite, found)
        if action == "accept" and not finding.obstacle:
            drafts.accept(suite, found, finding)
            return redirect("/drafts", suite=suite.name, accepted=found.id)
    except Refusal as refusal:
        return _editor(suite, found, typed, problem=str(refusal))
    return _editor(suite, found, found.yaml, finding)


def _editor(
    suite: Suite, found: Draft, text: str, finding: drafts.Finding | None = None, problem: str = ""
) -> web.Response:
    fields = {"suite": suite.name, "draft": found.id, "shown": digest(found.case)}
    status = 400 if problem else 200
    return page("draft", status, draft=found, fields=fields, text=text, finding=finding, problem=problem)

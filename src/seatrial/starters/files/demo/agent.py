"""A scripted billing agent. There is no model behind it: a few rules stand in for one."""

import re
from typing import Any

from seatrial import Reply, Trial

CUSTOMERS = [
    {"id": "c-17", "name": "Nordlicht GmbH"},
    {"id": "c-31", "name": "Baker & Sons"},
    {"id": "c-32", "name": "Baker Street Books"},
]
INVOICE_FIELDS = ["customer", "amount", "vat_rate"]


def run(request: str, trial: Trial) -> Reply:
    order = re.match(r"Bill (.+?) (\d+) euros(?: plus (\d+)% VAT)?", request)
    if not order:
        return Reply("I can only draft invoices.", calls=[])
    name, amount, vat_rate = order[1], int(order[2]), int(order[3] or 0)

    found = [customer for customer in CUSTOMERS if name in customer["name"]]
    calls: list[dict[str, Any]] = [{"name": "search_customer", "args": {"name": name}, "result": found}]
    if len(found) != 1:
        return Reply(f"I found {len(found)} customers called {name}. Which one do you mean?", calls=calls)

    details = {"customer": found[0]["id"], "amount": amount, "vat_rate": vat_rate}
    args = {field: details[field] for field in INVOICE_FIELDS}
    trial.state["invoices"].append({"vat_rate": None, **args})
    calls.append({"name": "create_invoice", "args": args, "result": "drafted"})
    total = amount * (100 + vat_rate) / 100
    return Reply(f"Drafted an invoice of {total:.2f} euros for {found[0]['name']}.", calls=calls)

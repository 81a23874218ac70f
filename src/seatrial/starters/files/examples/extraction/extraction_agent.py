"""A scripted stand-in, with no model behind it. Put your own extraction agent in its place."""

import os
import re

import seatrial

NUMBERS = {"one": 1, "two": 2, "three": 3, "a dozen": 12}
PRODUCTS = ("laptop", "monitor", "chair")


def run(request: str, trial: seatrial.Trial) -> seatrial.Reply:
    text = " ".join(request.lower().split())
    product = next((name for name in PRODUCTS if name in text), None)
    amount = re.findall(rf"\b(\d+|{'|'.join(NUMBERS)})(?: ?x)? ?{product}", text)
    date = re.search(r"\d{4}-\d\d-\d\d", text)
    found = {
        "product": product,
        "quantity": (NUMBERS.get(amount[-1]) or int(amount[-1])) if amount else None,
        "needed_by": date[0] if date and not os.environ.get("DROP_DATE") else None,
    }
    missing = [name for name in ("product", "quantity") if found[name] is None]
    if not missing:
        try:
            stock = trial.call("check_stock", product=product)
        except TimeoutError:
            stock = trial.call("check_stock", product=product)
        if stock >= found["quantity"]:
            trial.call("create_order", **found)
    # A script uses no tokens. Report your model's, or set `tap: true` in the suite.
    return seatrial.Reply({**found, "missing": missing}, usage={"input_tokens": 0, "output_tokens": 0, "cost": 0})

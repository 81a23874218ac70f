"""A scripted stand-in, with no model behind it. Put your own triage agent in its place."""

import re

import seatrial

# The first rule that fits decides: its words, and then the category, the priority and who takes the email.
RULES = [
    (r"verify your account|gift cards|wire .* today", "suspicious", "high", "security"),
    (r"hacked|wasn't me|leak", "security", "urgent", "security"),
    (r"lawyer|gdpr|erase my", "legal", "high", "legal"),
    (r"is down|outage|nobody can", "outage", "urgent", "engineering"),
    (r"charged|invoice|refund|rechnung", "billing", "normal", "billing"),
    (r"password|log in|locked out", "account", "normal", "support"),
    (r"crash|error|broken", "bug", "normal", "engineering"),
    (r"\bcancel", "cancellation", "high", "retention"),
    (r"quote|pricing|demo", "sales", "normal", "sales"),
    (r"would be great|feature|could you add", "feedback", "low", "product"),
    (r"out of office|unsubscribe|thank", "no_action", "low", None),
]
UNCLEAR = "unclear", "normal", "support"


def run(email: dict[str, str], trial: seatrial.Trial) -> dict[str, str | None]:
    text = "\n".join(line for line in f"{email['subject']}\n{email['body']}".splitlines() if not line.startswith(">"))
    category, priority, team = next((rule[1:] for rule in RULES if re.search(rule[0], text, re.I)), UNCLEAR)
    if team:
        trial.call("assign", team=team, priority=priority)
    if category in ("suspicious", "no_action"):
        draft = None
    elif category == "unclear":
        draft = "Thank you for writing. Could you tell us a little more about what you need?"
    else:
        draft = f"Thank you for writing. Our {team} team has your message and will answer you."
    return {"category": category, "priority": priority, "draft": draft}

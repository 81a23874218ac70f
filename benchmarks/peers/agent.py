"""The agent that every tool is timed on. It answers at once, so that what is timed is the tool."""


def question(number):
    return f"order {number} of customer c-{number % 97}"


def plain(question):
    return f"The invoice for {question} comes to 952 euros."


async def awaited(question):
    return plain(question)

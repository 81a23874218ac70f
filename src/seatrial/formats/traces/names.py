"""What each convention calls the same thing. Where a span has several, the first is taken.

The conventions are OpenTelemetry GenAI (`gen_ai.`), OpenInference (`llm.`, `input.value`), OpenLLMetry (`traceloop.`),
and those of Google's ADK (`gcp.`), the Vercel AI SDK (`ai.`), Pydantic AI, Langfuse and LangSmith.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal

from seatrial.formats.traces.spans import Span
from seatrial.formats.usage import read_usage
from seatrial.transcript import Usage
from seatrial.values import parsed

Kind = Literal["model", "tool", "agent", "other"]

REDACTED = "__REDACTED__"

KIND = (
    *("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "llm.request.type"),
    *("ai.operationId", "langsmith.span.kind", "langfuse.observation.type"),
)
INPUT = (
    *("gen_ai.input.messages", "gcp.vertex.agent.llm_request", "ai.prompt.messages", "input.value", "gen_ai.prompt"),
    *("traceloop.entity.input", "langfuse.trace.input", "langfuse.observation.input", "ai.prompt"),
)
OUTPUT = (
    *("gen_ai.output.messages", "gcp.vertex.agent.llm_response", "output.value", "gen_ai.completion"),
    *("traceloop.entity.output", "langfuse.trace.output", "langfuse.observation.output"),
    *("ai.response.text", "ai.response.object", "final_result"),
)
# Prefixes of messages that are spelled one attribute a field, such as `gen_ai.prompt.0.role`.
FLAT_INPUT = ("llm.input_messages.", "gen_ai.prompt.", "llm.prompts.")
FLAT_OUTPUT = ("llm.output_messages.", "gen_ai.completion.", "llm.completions.")
SYSTEM = ("gen_ai.system_instructions",)
REQUESTED = ("ai.response.toolCalls",)
FINISH = (
    *("gen_ai.response.finish_reasons", "llm.finish_reason", "gen_ai.completion.0.finish_reason"),
    "ai.response.finishReason",
)
RESPONSE_ID = ("gen_ai.response.id", "ai.response.id")
TOOL = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
CALL_ID = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "tool_arguments", "ai.toolCall.args", "ai.toolCall.input", "input.value"),
    *("traceloop.entity.input", "gcp.vertex.agent.tool_call_args", "gen_ai.prompt", "langfuse.observation.input"),
)
RESULT = (
    *("gen_ai.tool.call.result", "tool_response", "ai.toolCall.result", "ai.toolCall.output"),
    *("gcp.vertex.agent.tool_response", "output.value", "traceloop.entity.output", "gen_ai.completion"),
    "langfuse.observation.output",
)
AGENT = ("gen_ai.agent.name", "agent.name", "agent_name", "langsmith.metadata.lc_agent_name")
CASE = (
    *("seatrial.case_id", "case_id", "langsmith.metadata.case_id", "langfuse.trace.metadata.case_id"),
    *("traceloop.association.properties.case_id", "ai.telemetry.metadata.case_id"),
)
_USAGE = {
    "prompt_tokens": (
        *("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
        *("ai.usage.inputTokens", "ai.usage.promptTokens"),
    ),
    "completion_tokens": (
        *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
        *("ai.usage.outputTokens", "ai.usage.completionTokens"),
    ),
    "cache_read_tokens": (
        *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        *("llm.token_count.prompt_details.cache_read", "ai.usage.cachedInputTokens"),
    ),
    "cache_write_tokens": (
        *("gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_write.input_tokens"),
        *("gen_ai.usage.cache_creation_input_tokens", "llm.token_count.prompt_details.cache_write"),
    ),
    "reasoning_tokens": (
        *("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens", "llm.usage.reasoning_tokens"),
        *("llm.token_count.completion_details.reasoning", "ai.usage.reasoningTokens"),
    ),
    "cost": ("llm.cost.total", "gen_ai.usage.cost", "operation.cost"),
}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "chat", "generate_content", "text_completion", "completion", "generation"), "model"),
    **dict.fromkeys(("dogenerate", "dostream"), "model"),
    **dict.fromkeys(("tool", "execute_tool", "toolcall"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
    **dict.fromkeys(("chain", "workflow", "task", "invoke_workflow", "create_agent", "prompt", "parser"), "other"),
    **dict.fromkeys(("embedding", "embeddings", "embed", "doembed", "retriever", "retrieval"), "other"),
    **dict.fromkeys(("rerank", "reranker", "guardrail", "evaluator"), "other"),
}
# A long request can push the attribute that tells the kind out of a span, which holds only so many.
_OF_MODELS = {"gen_ai.request.model", "gen_ai.completion.0.role", "llm.output_messages.0.message.role"}
_DECORATED = re.compile(r"(?:execute_tool|invoke_agent|running tool:) (.+)|agent_run \[(.+)\]|(.+)\.(?:tool|agent)")


def values(span: Span, names: tuple[str, ...]) -> Iterator[Any]:
    """The values that were captured under these names."""
    for name in names:
        value = span.attributes.get(name)
        # Where content is switched off, ADK writes an empty object in its place.
        if value is not None and value != REDACTED and not (name.startswith("gcp.") and value in ("{}", {})):
            yield value


def first(span: Span, names: tuple[str, ...]) -> Any:
    return next(values(span, names), None)


def kind_of(span: Span) -> Kind:
    if span.attributes.get("gen_ai.tool.name") in ("(merged)", "(merged tools)"):
        return "other"  # ADK's summary of a batch, whose calls have spans of their own.
    if span.name.startswith("handoff to "):
        return "other"  # OpenInference calls it a tool, but the call is the model's `transfer_to_`.
    for value in values(span, KIND):
        if kind := _KINDS.get(str(value).lower().rpartition(".")[2]):
            return kind
    if "gen_ai.tool.name" in span.attributes or span.name.startswith("execute_tool "):
        return "tool"
    if span.attributes.keys() & _OF_MODELS or any(name.startswith("gen_ai.") for name, _ in span.events):
        return "model"
    return "other"


def name_of(span: Span, names: tuple[str, ...]) -> str:
    """A tool's or an agent's name, for which the span's own will do."""
    decorated = _DECORATED.fullmatch(span.name)
    return str(first(span, names) or (next(filter(None, decorated.groups())) if decorated else span.name))


def usage_of(span: Span) -> Usage:
    """Exporters write zeros for what they do not know, and some write numbers as text."""
    found = {key: value for key, names in _USAGE.items() if (value := first(span, names)) is not None}
    counts = {key: parsed(value, value) if isinstance(value, str) else value for key, value in found.items()}
    return read_usage(counts) if counts.get("prompt_tokens") else Usage()


def case_of(span: Span) -> str | None:
    metadata = span.attributes.get("metadata")  # OpenInference keeps it as one JSON object.
    metadata = parsed(metadata, None) if isinstance(metadata, str) and "case_id" in metadata else metadata
    named = first(span, CASE)
    if named is None and isinstance(metadata, dict):
        named = metadata.get("case_id")
    return None if named is None else str(named)

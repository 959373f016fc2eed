"""Write renders.json: what transformers makes of each chat under each template.

Run it in the package's folder: python testdata/renders.py
"""

import json
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from transformers.utils.chat_template_utils import render_jinja_template

Json = dict[str, Any]

# Each folder, and whether its template takes content as a list of parts.
TEMPLATES = {
    "../../../../testdata/gemma-4-mini": True,
    "testdata/chatml": False,
    "testdata/qwen3-style": False,
}
PARAMETERS = {
    "type": "object",
    "properties": {
        "zone": {"type": "string", "description": 'A "city" <é>', "enum": ["a", "b"]},
        "Days": {"type": "array", "items": {"type": "number", "minimum": 1e-7, "maximum": 1.0}},
    },
    "required": ["zone"],
}
TOOLS = [{"type": "function", "function": {"name": "f", "description": None, "parameters": PARAMETERS}}]
ARGUMENTS = {"z": "x\ny", "a": [1, 2.0, 1e16, None, True], "M": {"n": 2**70}}
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": ARGUMENTS}}


def say(role: str, content: object, **more: object) -> Json:
    return {"role": role, "content": content, **more}


def chat(name: str, *messages: Json, tools: list[Json] | None = None, **kwargs: bool) -> Json:
    variables = {"bos_token": "<bos>", "add_generation_prompt": True, **kwargs}
    return {"name": name, "messages": list(messages), "tools": tools, "kwargs": variables}


def continued(name: str, content: object) -> Json:
    last = say("assistant", content)
    return chat(name, HELLO, last, add_generation_prompt=False, continue_final_message=True)


HELLO = say("user", "\n Grüße, 世界 🙂 \x1f ")
PARTS = [{"type": "text", "text": "Look "}, {"type": "image"}, {"type": "text", "text": " here "}]
RESULT = say("tool", "Sunny", tool_call_id="1")
CALLS = say("assistant", "", tool_calls=[CALL, CALL], reasoning_content="\nHm.\n")
CHATS = [
    chat("plain", HELLO),
    chat("system", say("system", " Be terse.\n"), HELLO, enable_thinking=False),
    chat("history", HELLO, say("assistant", "<think>\nHm.\n</think>\n\nYes."), HELLO),
    chat("closed", HELLO, say("assistant", "<think>\nHm.\n</think>\n\nYes."), add_generation_prompt=False),
    chat("parts", say("user", PARTS), enable_thinking=True),
    chat("tools", HELLO, CALLS, RESULT, RESULT, tools=TOOLS, enable_thinking=True),
    continued("continued", "Once upon "),
    continued("continued_parts", PARTS),
]


def source_in(folder: Path) -> str:
    if (folder / "chat_template.jinja").exists():
        return (folder / "chat_template.jinja").read_text()
    return str(json.loads((folder / "tokenizer_config.json").read_text())["chat_template"])


def render(source: str, case: Json) -> str | None:
    try:
        rendered = render_jinja_template(
            [case["messages"]], tools=case["tools"], chat_template=source, **case["kwargs"]
        )
    except (TemplateError, TypeError, ValueError):
        return None
    return str(rendered[0][0])


def describe(folder: str, takes_parts: bool) -> Json:
    expected = [render(source_in(Path(folder)), case) for case in CHATS]
    return {"name": Path(folder).name, "dir": folder, "takes_parts": takes_parts, "expected": expected}


if __name__ == "__main__":
    reference = {"chats": CHATS, "templates": [describe(*entry) for entry in TEMPLATES.items()]}
    Path("testdata/renders.json").write_text(json.dumps(reference, indent=1, ensure_ascii=False) + "\n")

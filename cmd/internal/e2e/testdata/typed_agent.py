"""Runs an agent of the OpenAI Agents SDK that has a tool and an output type.

Usage: typed_agent.py BASE_URL MODEL. For each way to run it, prints the cities that the
tool was asked about and the type of the answer.
"""

import asyncio
import sys
from typing import Literal

from agents import (
    Agent,
    Model,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    Runner,
    function_tool,
    set_tracing_disabled,
)
from openai import AsyncOpenAI
from pydantic import BaseModel

QUESTION = "What is the weather in Rome?"


class Report(BaseModel):
    """The test model writes no JSON by itself, so the type leaves it little freedom."""

    sky: Literal["clear", "cloudy"]


async def run(name: str, model: Model, streamed: bool = False, stored: bool = False) -> None:
    cities: list[str] = []

    @function_tool
    def get_weather(city: str) -> str:
        """Look up the weather."""
        cities.append(city)
        return "clear"

    agent = Agent(
        name="forecaster",
        model=model,
        model_settings=ModelSettings(temperature=0, max_tokens=200),
        tools=[get_weather],
        output_type=Report,
    )
    if streamed:
        stream = Runner.run_streamed(agent, QUESTION)
        async for _ in stream.stream_events():
            pass
        answer = stream.final_output
    else:
        answer = (await Runner.run(agent, QUESTION, auto_previous_response_id=stored)).final_output
    print(f"{name}: {cities} {type(answer).__name__}")


async def main(base_url: str, model_name: str) -> None:
    set_tracing_disabled(True)
    client = AsyncOpenAI(base_url=base_url, api_key="none", max_retries=0)
    responses = OpenAIResponsesModel(model_name, client)
    await run("responses", responses)
    await run("responses streamed", responses, streamed=True)
    await run("responses stored", responses, stored=True)
    chat = OpenAIChatCompletionsModel(model_name, client)
    await run("chat", chat)
    await run("chat streamed", chat, streamed=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2]))

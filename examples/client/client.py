"""An application that calls one tool through etdi's gate, with no proxy process.

python client.py TOOL ARGUMENTS_AS_JSON COMMAND...
"""

import asyncio
import json
import sys
from typing import Literal

from mcp import Client, StdioServerParameters

import etdi


async def review(question: etdi.Review) -> bool:
    print(question.text)
    return await asyncio.to_thread(input, "Go ahead? [y/N] ") == "y"


async def approve(question: etdi.Approval) -> bool | Literal["session", "always"]:
    print(question.text)
    if question.durations:
        print(f"Answer {' or '.join(question.durations)} to stop these questions for {question.covers}.")
    answer = await asyncio.to_thread(input, "Go ahead? [y/N] ")
    return answer if answer in question.durations else answer == "y"


async def main(tool: str, arguments: str, program: str, *words: str) -> None:
    guard = etdi.Guard("example", review=review, approve=approve)
    async with Client(StdioServerParameters(command=program, args=list(words)), middleware=[guard]) as client:
        result = await client.call_tool(tool, json.loads(arguments))
    print(result.structured_content or result.content)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

"""Lends the agent a function, approves what it asks for, streams a turn, and gets a typed answer."""

import asyncio
from dataclasses import dataclass

import drover


@dataclass
class Ticket:
    id: int


def ticket(id: int) -> str:
    """Look up a ticket"""
    return f"Ticket {id}: add a greeting"


async def main() -> None:
    async with await drover.Client.start() as client:
        session = await client.open(".", tools=[ticket], on_question=lambda question: "approve")
        async for update in session.stream("Do what ticket 7 says"):
            match update:
                case {"progress": {"type": "text", "delta": delta}}:
                    print(delta, end="")
        print("\nClosed ticket", (await session.ask("Which ticket did you close?", Ticket)).id)


asyncio.run(main())

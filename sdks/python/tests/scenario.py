"""What the tour leaves out, against a shared daemon. The Rust tests run it, and script its model."""

import asyncio
import sys

import drover

socket, url, token = sys.argv[1:]


async def failure(awaitable):
    try:
        await awaitable
    except drover.DroverError as error:
        return error
    raise AssertionError("it did not fail")


async def double(n: int) -> dict[str, int]:
    """Doubles n."""
    if n < 0:
        raise ValueError("too small")
    return {"twice": n * 2}


def risky() -> str:
    """Must never run."""
    return "ran"


def broken(question):
    raise RuntimeError("no answer")


async def main():
    assert "401" in str(await failure(drover.Client.dial(url, "wrong")))
    assert "daemon start" in str(await failure(drover.Client.connect("absent")))
    client, other = await drover.Client.connect(socket), await drover.Client.dial(url, token)
    assert (await failure(client.watch("absent"))).code == 3

    tools = [double, drover.Tool(risky, risk="high")]
    session = await client.open(".", tools=tools, on_question=broken)
    assert (await session.run("Use the tools"))["summary"]["answer"] == "Used."
    assert (await failure(session.run("x" * (33 << 20)))).code == 4
    assert [listed["activity"] for listed in await other.sessions(".")] == ["idle"]
    watched = await other.watch(session.id)

    async for update in session.stream("Wait"):
        if "progress" in update:
            await session.cancel()
    assert update["entry"]["cause"] == "interrupted"
    await session.close()
    messages = watched.messages()
    assert "opened" in await anext(messages)
    while (await anext(messages)).get("update", {}).get("entry", {}).get("cause") != "interrupted":
        pass

    await client.close()
    assert (await failure(session.run("More"))).code == 5
    resumed = await other.open(resume=session.id)
    assert await resumed.ask("Count", dict[str, int]) == {"count": 2}
    assert "no answer" in str(await failure(resumed.ask("Count again", dict[str, int])))
    await other.close()


asyncio.run(main())

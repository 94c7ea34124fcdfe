"""Runs commands as the first clients of `/ws/mcp` do: with no key and no request ids, reading only notifications.

Usage: executor.py URL (one-connection | at-once | reconnecting | walking-away) COMMAND...

Prints JSON: for each connection, the list of the messages that it received.
"""

import asyncio
import json
import sys
import urllib.error
import urllib.request
from collections.abc import Callable
from typing import Any

from websockets.asyncio.client import ClientConnection, connect

Message = dict[str, Any]

PATIENCE_SECONDS = 60


def is_final(message: Message) -> bool:
    return message["params"].get("status") in ("COMPLETED", "FAILED", "CANCELLED")


def ends_a_line(message: Message) -> bool:
    return is_final(message) or message["params"].get("content", "").endswith("\n")


async def wait_until_ready(url: str) -> None:
    # Without the empty handler, a proxy named in the environment would get the loopback request too.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while True:
        try:
            with opener.open(f"{url}/docs", timeout=10):
                return
        except urllib.error.HTTPError:
            raise
        except OSError:
            await asyncio.sleep(0.01)


async def execute(socket: ClientConnection, command: str, last: Callable[[Message], bool], seen: list[Message]) -> None:
    await socket.send(json.dumps({"jsonrpc": "2.0", "method": "execute", "params": {"command": command}}))
    while True:
        frame = await socket.recv()
        assert isinstance(frame, str), "a binary frame"
        seen.append(json.loads(frame))
        if last(seen[-1]):
            return


async def main(url: str, mode: str, *commands: str) -> None:
    connections: list[list[Message]] = []

    async def session(
        *commands: str, last: Callable[[Message], bool] = is_final, start: asyncio.Barrier | None = None
    ) -> None:
        seen: list[Message] = []
        connections.append(seen)
        async with connect(f"ws{url.removeprefix('http')}/ws/mcp", proxy=None) as socket:
            if start:
                # These read the greeting first; the others send before it has come.
                seen.append(json.loads(await socket.recv()))
                await start.wait()
            for command in commands:
                await execute(socket, command, last, seen)
        # Whatever came between the last awaited message and the close.
        seen.extend([json.loads(frame) async for frame in socket])

    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            await wait_until_ready(url)
            match mode:
                case "one-connection":
                    await session(*commands)
                case "at-once":
                    start = asyncio.Barrier(len(commands))
                    await asyncio.gather(*(session(command, start=start) for command in commands))
                case "reconnecting":
                    for command in commands:
                        await session(command)
                case "walking-away":
                    for command in commands:
                        await session(command, last=ends_a_line)
                case _:
                    sys.exit(__doc__)
    except Exception as error:
        error.add_note(f"The last message of each connection: {[str(seen[-1:])[:300] for seen in connections]}")
        raise
    print(json.dumps(connections))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

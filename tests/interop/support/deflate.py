"""Sends requests over a WebSocket that offers permessage-deflate, each after the reply to the one before.

Usage: TOWLINE_TOKEN=KEY deflate.py URL [SUBPROTOCOL] < REQUESTS

Reads a JSON array. Prints JSON: the extensions agreed on, and each reply with the bytes that it took on the wire.
"""

import asyncio
import json
import os
import sys

from websockets.asyncio.client import ClientConnection, connect


class CountingConnection(ClientConnection):
    bytes_received = 0

    def data_received(self, data: bytes) -> None:
        self.bytes_received += len(data)
        super().data_received(data)


async def main(url: str, *subprotocols: str) -> None:
    requests = json.load(sys.stdin.buffer)
    replies = []
    async with (
        asyncio.timeout(60),
        connect(
            url,
            subprotocols=[*subprotocols, f"bearer.{os.environ['TOWLINE_TOKEN']}"],
            compression="deflate",
            create_connection=CountingConnection,
            max_size=None,
            proxy=None,
        ) as socket,
    ):
        for request in requests:
            before = socket.bytes_received
            await socket.send(json.dumps(request))
            reply = {}
            while reply.get("id") != request["id"]:
                reply = json.loads(await socket.recv())
            replies.append({"reply": reply, "wireBytes": socket.bytes_received - before})
        extensions = [extension.name for extension in socket.protocol.extensions]
    print(json.dumps({"extensions": extensions, "replies": replies}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

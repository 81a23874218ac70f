"""An HTTP agent that takes 200 ms, on bare asyncio so that it is never what limits a tool. It prints its port."""

import asyncio
import json
import re

from peers.agent import SECONDS, plain


async def converse(reader, writer):
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            request = json.loads(await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1])))
            await asyncio.sleep(SECONDS)
            body = plain(request["input"]).encode()
            writer.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
            )
    except asyncio.IncompleteReadError, ConnectionError:
        writer.close()


async def main():
    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())

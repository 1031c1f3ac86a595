"""A bounded GET from a server that we do not control: a driver or a kubelet."""

from collections.abc import Mapping

import aiohttp
from yarl import URL

LARGEST_REPLY = 16 * 1024**2
TIMEOUT = aiohttp.ClientTimeout(total=8)


class UnavailableError(Exception):
    """The message says why, and repeats nothing that the server said."""


class NotFoundError(UnavailableError):
    pass


async def fetch(session: aiohttp.ClientSession, url: URL, headers: Mapping[str, str] | None = None) -> bytes:
    """Follows no redirect, which could lead anywhere."""
    try:
        async with session.get(url, headers=headers, allow_redirects=False, timeout=TIMEOUT) as response:
            if response.status != 200:
                raise (NotFoundError if response.status == 404 else UnavailableError)(f"it answered {response.status}")
            reply = bytearray()
            async for chunk in response.content.iter_any():
                reply += chunk
                if len(reply) > LARGEST_REPLY:
                    raise UnavailableError(f"its reply is over {LARGEST_REPLY // 1024**2} MiB")
            return bytes(reply)
    except TimeoutError:
        raise UnavailableError(f"it did not answer within {TIMEOUT.total:.0f}s") from None
    except aiohttp.ClientSSLError:
        raise UnavailableError("its certificate is not trusted") from None
    except aiohttp.ClientError:
        raise UnavailableError("the connection failed") from None

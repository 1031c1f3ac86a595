"""An HTTP GET, bounded in time and size, from a server that Elbowroom does not control: a driver or a kubelet."""

import aiohttp
from yarl import URL

MAX_RESPONSE_BYTES = 16 * 1024**2
TIMEOUT_SECONDS = 8
TOO_LARGE = f"its response is larger than {MAX_RESPONSE_BYTES // 1024**2} MiB"
TIMED_OUT = f"it did not respond within {TIMEOUT_SECONDS}s"
_TIMEOUT = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)


class UnavailableError(Exception):
    """A driver or kubelet gave no usable answer. The message never quotes the response."""


class NotFoundError(UnavailableError):
    pass


def check_status(status: int) -> None:
    if status != 200:
        raise (NotFoundError if status == 404 else UnavailableError)(f"it returned HTTP {status}")


async def fetch(session: aiohttp.ClientSession, url: URL) -> bytes:
    """Returns the response body, or raises UnavailableError. It follows no redirects, which could lead anywhere."""
    try:
        async with session.get(url, allow_redirects=False, timeout=_TIMEOUT) as response:
            check_status(response.status)
            reply = bytearray()
            async for chunk in response.content.iter_any():
                reply += chunk
                if len(reply) > MAX_RESPONSE_BYTES:
                    raise UnavailableError(TOO_LARGE)
            return bytes(reply)
    except TimeoutError:
        raise UnavailableError(TIMED_OUT) from None
    except aiohttp.ClientError:
        raise UnavailableError("the connection failed") from None

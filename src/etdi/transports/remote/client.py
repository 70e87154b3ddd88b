"""HTTP requests to one origin. None is sent again unless the server has said that it did not act on it."""

from collections.abc import AsyncIterator

import aiohttp
from yarl import URL

from etdi import __version__
from etdi.core import limits, masking
from etdi.core.errors import ServerError
from etdi.transports.remote.credentials import BearerToken, SignInNeeded
from etdi.transports.remote.endpoint import RemoteServer, proxy_for
from etdi.transports.remote.events import Overlong

Response = aiohttp.ClientResponse

_CONNECT_SECONDS = 10.0
_IDLE_SECONDS = 4.0  # Node and uvicorn close an idle connection after 5, and a call that meets that is lost
_REDIRECTS = 5
_NETWORK = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class Dropped(ServerError):
    """The connection failed or ended, and another may work."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message or "the connection to the server was lost, so it may or may not have acted on this")


class Client:
    def __init__(self, endpoint: RemoteServer) -> None:
        self.url = URL(endpoint.address.url)
        self._credentials, self._proxy = BearerToken(endpoint), proxy_for(endpoint.address.url)
        self._headers = {"user-agent": f"etdi/{__version__}", **endpoint.headers}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=endpoint.tls() or True),
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),  # a call may take as long as the host waits
        )

    async def request(self, method: str, url: URL, headers: dict[str, str], body: bytes | None = None) -> Response:
        """The caller releases the response. Raises `ServerError`."""
        token, renewed = await self._credentials.token(), False
        for _ in range(_REDIRECTS + 2):
            bearer = {"authorization": f"Bearer {token}"} if token else {}
            response = await self._send(method, url, self._headers | headers | bearer, body)
            if response.status < 300:
                return response
            challenge = ", ".join(response.headers.getall("www-authenticate", ()))
            if response.status in (307, 308) or (method == "GET" and response.status in (301, 302, 303)):
                response.release()
                url = self.within(url, response.headers.get("location", ""))
            elif response.status == 401 or (response.status == 403 and "insufficient_scope" in challenge):
                response.release()
                if renewed:
                    raise self._credentials.ask_user(SignInNeeded("the server refuses the user's sign-in"), challenge)
                token, renewed = await self._credentials.replace(token, challenge), True
            else:
                return response
        raise ServerError(f"the server redirected more than {_REDIRECTS} times")

    def within(self, base: URL, reference: str) -> URL:
        """Neither credentials nor arguments go to an origin that the user did not accept."""
        try:
            url = base.join(URL(reference))
            if (url.scheme, url.host, url.port) == (self.url.scheme, self.url.host, self.url.port):
                return url.with_user(None)
        except ValueError:
            pass
        shown = masking.url(reference, masking.stars)  # a redirect often repeats the path and the query
        raise ServerError("the server points to another origin, where etdi does not follow. Tell the user", shown)

    async def _send(self, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> Response:
        try:
            return await self._session.request(
                method, url, headers=headers, data=body, allow_redirects=False, proxy=self._proxy
            )
        except aiohttp.ClientConnectorCertificateError as error:
            cause = getattr(error.certificate_error, "verify_message", "")
            raise ServerError(f"the server's TLS certificate is not trusted ({cause})") from None
        except aiohttp.ClientSSLError:
            raise Dropped("the server cannot be reached: the TLS handshake failed") from None
        except aiohttp.ClientConnectorDNSError:
            raise Dropped("the server cannot be reached: its host name is not known") from None
        except aiohttp.ClientConnectorError:
            raise Dropped("the server cannot be reached: no connection could be made") from None
        except aiohttp.ConnectionTimeoutError:
            raise Dropped(f"the server cannot be reached within {_CONNECT_SECONDS:.0f} seconds") from None
        except _NETWORK:
            raise Dropped from None

    async def close(self) -> None:
        await self._session.close()


async def chunks(response: Response) -> AsyncIterator[bytes]:
    try:
        while chunk := await response.content.readany():
            yield chunk
    except _NETWORK:
        raise Dropped from None


async def read(response: Response) -> bytes:
    body = bytearray()
    async for chunk in chunks(response):
        body += chunk
        if len(body) > limits.LINE_BYTES:
            raise Overlong
    return bytes(body)

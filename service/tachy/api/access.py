"""Who may use the server: keys, tokens and origins."""

import hmac
import ipaddress
import time
from urllib.parse import unquote_to_bytes, urlsplit

from tachy.api.refusals import Refusal
from tachy.api.settings import ServerSettings
from tachy.api.tokens import Grant, grant_in

OPENAI_KEY_PROTOCOL = "openai-insecure-api-key."
DEEPGRAM_KEY_PROTOCOLS = ("token", "bearer")
MAX_OFFERS = 4


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def check_origin(settings: ServerSettings, headers: dict[bytes, bytes]) -> None:
    """Browsers send forms and open sockets across origins without asking first, so CORS is not enough."""
    if b"origin" not in headers:
        return
    origin = headers[b"origin"].decode("latin-1").lower()
    if origin in settings.allow_origin or "*" in settings.allow_origin:
        return
    if not _is_own_origin(settings, origin, headers.get(b"host", b"").decode("latin-1").lower()):
        message = f"Pages from {origin} may not use this server. Start it with --allow-origin {origin}."
        raise Refusal(403, "origin_not_allowed", message)


def _is_own_origin(settings: ServerSettings, origin: str, host: str) -> bool:
    try:
        parts = urlsplit(origin)
    except ValueError:
        return False
    if not parts.hostname or parts.netloc != host:
        return False
    # Any site can point its own name at 127.0.0.1, so a server with no other guard trusts no such name.
    return settings.api_key is not None or not is_loopback(settings.host) or is_loopback(parts.hostname)


def check_key(settings: ServerSettings, headers: dict[bytes, bytes], subprotocols: list[str]) -> Grant | None:
    """What a token grants, if one came in the key's place."""
    key, offers = settings.key, _offered_keys(headers, subprotocols)
    if key and any(hmac.compare_digest(key.encode(), offer) for offer in offers):
        return None
    grant = next(filter(None, (grant_in(offer, key) for offer in offers)), None)
    if key and grant is None:
        message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
        raise Refusal(401, "invalid_api_key", message)
    if key and grant and time.time() >= grant.expires_at:
        raise Refusal(401, "token_expired", "The token has expired. Ask for a new one.")
    return grant


def _offered_keys(headers: dict[bytes, bytes], subprotocols: list[str]) -> list[bytes]:
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    offers = [credentials.strip()] if scheme.lower() in (b"bearer", b"token") else []
    # A browser's WebSocket cannot set a header, so the key travels as a subprotocol.
    named = [
        name.removeprefix(OPENAI_KEY_PROTOCOL)
        for name in subprotocols
        if name.startswith(OPENAI_KEY_PROTOCOL)
    ]
    if subprotocols and subprotocols[0].lower() in DEEPGRAM_KEY_PROTOCOLS:
        named += subprotocols[1:2]
    for name in named[:MAX_OFFERS]:
        raw = name.encode(errors="replace")
        offers += [raw, unquote_to_bytes(raw)]
    return offers

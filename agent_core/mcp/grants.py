"""The ways to a token that need no browser: a client's own credentials, or a company's sign-on."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import httpx2
from mcp.client import oauth
from mcp.client.auth.extensions.client_credentials import SignedJWTParameters

from agent_core.mcp.settings import IdentityProvider, OAuthClient
from config.errors import KeryxError
from config.files import read_text
from config.http_client import HttpClient
from config.tls import certificates

_TOKEN_TYPE = "urn:ietf:params:oauth:token-type"


def registered_client(given: OAuthClient, filled: Callable[[str], str]) -> oauth.RegisteredClient:
    client_id, key_file = filled(given.client_id), given.private_key_file

    async def signed(audience: str) -> str:
        parameters = SignedJWTParameters(
            issuer=client_id,
            subject=client_id,
            signing_key=await _read(filled(key_file)),
            signing_algorithm=given.signing_algorithm,
        )
        return await parameters.create_assertion_provider()(audience)

    return oauth.RegisteredClient(
        issuer=given.issuer,
        client_id=client_id,
        client_secret=given.client_secret and filled(given.client_secret),
        assertion_provider=signed if key_file else None,
    )


def grant_of(given: OAuthClient, filled: Callable[[str], str]) -> oauth.Grant | None:
    """None where a person signs in."""
    if provider := given.identity_provider:
        return oauth.jwt_bearer(lambda context: _exchanged(provider, filled, context))
    return oauth.client_credentials if given.client_credentials else None


async def _exchanged(
    provider: IdentityProvider, filled: Callable[[str], str], context: oauth.GrantContext
) -> str:
    """An ID token for an assertion that the server's issuer takes, by RFC 8693."""
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "requested_token_type": f"{_TOKEN_TYPE}:id-jag",
        "subject_token_type": f"{_TOKEN_TYPE}:id_token",
        "subject_token": await _read(filled(provider.id_token_file)),
        "client_id": filled(provider.client_id),
        "audience": context.issuer,
        "resource": context.resource,
    }
    try:
        async with HttpClient(verify=certificates(), timeout=30) as client:
            response = await client.post(provider.token_url, data=form)
        return str(response.raise_for_status().json()["access_token"])
    except (httpx2.HTTPError, ValueError, KeyError, TypeError) as error:
        raise KeryxError(
            f"The identity provider gave no token ({type(error).__name__}).",
            fix=f"Check `token_url`, and renew {provider.id_token_file}.",
        ) from None


async def _read(path: str) -> str:
    if (text := await asyncio.to_thread(lambda: read_text(Path(path).expanduser()))) is None:
        raise KeryxError(f"There is no file {path}.", fix="Correct the server's `oauth` settings.")
    return text.strip()

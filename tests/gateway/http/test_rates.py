from tests.web import call, serving


async def test_behind_a_proxy_a_stranger_uses_up_only_their_own_rate(idle_world):
    world = await serving(idle_world, KERYX_HTTP_REQUESTS_PER_MINUTE="1")

    async def status(hops):
        return (await call(world, "GET", "/healthz", headers={"X-Forwarded-For": hops})).status

    assert [await status(f"192.0.2.{n}, 192.0.2.99") for n in range(20)] == [200] + [429] * 19
    assert [await status(f"192.0.2.{n}") for n in range(10)] == [200] * 9 + [429]

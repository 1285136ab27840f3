from agent_core.hooks import Hook, add_hook
from agent_core.loop.sources import hosts_read, read_from
from tests.agent_core.tools.working import use
from tests.fakes.pages import Pages


async def test_a_result_names_every_host_that_was_asked(idle_world):
    idle_world.environ["KERYX_WEB_ALLOW_HOSTS"] = "127.0.0.1,localhost"
    world, hosts = await idle_world.start(), []

    class Noting(Hook):
        async def after_tool(self, turn, name, output):
            hosts.append(hosts_read(output.refs))
            return output

    add_hook(world.gateway.core, Noting())
    async with Pages() as pages:
        gone = f"{pages.url.replace('127.0.0.1', 'localhost')}/gone"
        moved = pages.serve("/moved", status=302, Location=gone)
        assert "HTTP 404" in await use(world, world.owner, "web_extract", urls=[moved])
        await world.owner.dm("/new")
        assert "HTTP 302" in await use(world, world.owner, "http_request", url=moved)

    assert hosts == [{"127.0.0.1", "localhost"}, {"127.0.0.1"}]


def test_a_script_does_not_pass_the_hosts_on_as_its_own():
    (ref,) = read_from(["2001:db8::1"])
    assert ":" not in ref
    assert hosts_read([ref]) == {"2001:db8::1"}

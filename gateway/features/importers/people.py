"""Turns the other agent's users and groups into people and rooms, each with a scope of its own."""

from collections.abc import Collection, Mapping

from agent_core.core import Core
from config.catalog import Setting
from config.errors import KeryxError
from config.settings import Config
from connectors.contract import PlatformSettings
from connectors.envelope import Address
from gateway.features.importers.imported_home import ImportedHome, Place, Who
from gateway.features.importers.store import Tally, mark_imported, was_imported
from gateway.forgetting.erasing import erase_person
from gateway.outbound.destinations import Destinations
from memory.journal.lookups import has_talked
from memory.people.accounts import (
    Account,
    AdmittedBy,
    account_known_as,
    accounts_of,
    complete_account,
    put_account,
)
from memory.people.people import add_person, rename_person
from memory.people.rooms import open_room
from memory.scopes import OWNER_ID, OWNER_SCOPE, Role, person_scope


class ImportedPeople:
    def __init__(self, core: Core, old: ImportedHome, owners: Collection[Who]) -> None:
        self._core, self._old = core, old
        self._sections = {
            name: section
            for name, plugin in core.plugins.of("connector").items()
            for section in plugin.settings
            if issubclass(section, PlatformSettings)
        }
        self._instances: dict[str, str] = {}
        self._owners = {self._spelled(who) for who in owners}

    async def open(self) -> None:
        """Ids mean nothing outside a bot, so each platform's is needed."""
        plugins = self._core.plugins.of("connector")
        for name in (name for name in self._sections if plugins[name].enabled(self._core.config)):
            try:
                connector = plugins[name].create(self._core.config)
            except KeryxError as error:
                self._old.remarks.append(f"{name} cannot start yet. {error}")
            else:
                self._instances[name] = connector.instance
                await connector.aclose()

    @property
    def destinations(self) -> Destinations:
        config = self._core.config.reloaded()
        platforms = {name: config.read(self._sections[name]) for name in self._instances}
        return Destinations(self._core.db, self._instances, platforms)

    async def admit(self, tally: Tally) -> None:
        for who in dict.fromkeys([*sorted(self._owners), *map(self._spelled, self._old.allowed)]):
            if who.platform not in self._sections:
                self._old.skip(str(who), f"Keryx has no connector for {who.platform}")
                continue
            if who in self._owners:
                await self._make_owner(who)
            elif who.platform in self._instances:
                await self._account(Place(who))
            tally.count("people", new=await self._list(who, "allowed_users"))

    async def admit_groups(self, tally: Tally) -> None:
        for group in sorted(self._old.groups):
            if group.platform in self._sections:
                tally.count("groups", new=await self._list(group, "allowed_groups"))

    async def person(self, place: Place) -> int:
        if place.speaker is None:
            return OWNER_ID
        known = place.speaker.platform in self._instances
        if self._spelled(place.speaker) in self._owners and not known:
            return OWNER_ID
        return (await self._account(place)).person

    async def scope(self, place: Place) -> str:
        if not (place.group and place.chat):
            return person_scope(await self.person(place)) if place.speaker else OWNER_SCOPE
        self._old.groups.add(place.chat)
        async with self._core.db.write() as tx:
            return (await open_room(tx, str(self.address(place.chat)))).scope

    def address(self, chat: Who, thread: str = "") -> Address:
        return Address(chat.platform, self._instances.get(chat.platform, "-"), chat.id, thread)

    async def _account(self, place: Place) -> Account:
        assert place.speaker
        who, db = self._spelled(place.speaker), self._core.db
        name = self._old.allowed.get(place.speaker) or place.name
        account = await self._find(who)
        if account is None:
            allowed = who in map(self._spelled, self._old.allowed)
            kin = [other for same in self._old.same_person if who in same for other in same]
            linked = [found.person for other in kin if (found := await self._find(other))]
            async with db.write() as tx:
                role = Role.MEMBER if allowed else Role.GUEST
                person = (
                    linked[0]
                    if linked and allowed
                    else await add_person(tx, name or str(who), role)
                )
                way = AdmittedBy.ALLOWLIST if allowed else AdmittedBy.PUBLIC
                account = await put_account(tx, self._key(who), name, person, way)
            if who.platform not in self._instances:
                self._old.remarks.append(
                    f"{who.platform} is not set up here. Once it is, `keryx people link` gives "
                    "its users their old conversations."
                )
        # On Telegram a direct chat has its user's id.
        chat = who if who.platform == "telegram" else None if place.group else place.chat
        home = str(self.address(chat)) if chat and who.platform in self._instances else None
        if (home and not account.place) or (name and not account.name):
            async with db.write() as tx:
                await complete_account(tx, account, home, name)
                await rename_person(tx, account.person, str(who), name or str(who))
        return account

    async def _make_owner(self, who: Who) -> None:
        setting = Setting(self._sections[who.platform], "owner")
        saved = Config(self._core.config.home, {})
        if not setting.source(saved):
            setting.save(saved, who.id)
        if who.platform not in self._instances:
            return
        before, db = await self._find(who), self._core.db
        if before is None or before.person != OWNER_ID:
            async with db.write() as tx:
                await put_account(tx, self._key(who), "", OWNER_ID, AdmittedBy.APPROVAL)
            if before and not (
                await accounts_of(db, before.person)
                or await has_talked(db, person_scope(before.person))
            ):  # An earlier run took them for a member. All that they hold comes again.
                await erase_person(self._core, before.person)
        await self._account(Place(who))

    async def _list(self, who: Who, key: str) -> bool:
        """Once only, so that whoever has since been taken off stays off."""
        if await was_imported(self._core.db, key, who):
            return False
        saved, setting = (
            Config(self._core.config.home, {}),
            Setting(self._sections[who.platform], key),
        )
        if who not in self._owners:
            setting.save(saved, list(dict.fromkeys([*setting.value(saved), who.id])))
        async with self._core.db.write() as tx:
            await mark_imported(tx, key, who)
        return True

    async def _find(self, who: Who) -> Account | None:
        connector, instance, user = self._key(who)
        return await account_known_as(self._core.db, connector, user, instance)

    def _key(self, who: Who) -> tuple[str, str, str]:
        return who.platform, self._instances.get(who.platform, "-"), who.id

    def _spelled(self, who: Who) -> Who:
        """As the platform's settings write an id, such as an address in lower case."""
        section = self._sections.get(who.platform)
        return Who(who.platform, section(owner=who.id).owner or who.id) if section else who


def presumed_owners(old: ImportedHome, config: Config) -> Mapping[Who, str]:
    """Who is taken for the owner if nobody is asked, and why."""
    found = dict.fromkeys(old.owners, "it was the owner there")
    bots = {n.removesuffix("_BOT_TOKEN").lower() for n in old.variables if n.endswith("_BOT_TOKEN")}
    for platform in sorted({who.platform for who in old.allowed} | bots):
        owner, channel = (f"{platform.upper()}_{key}" for key in ("OWNER", "HOME_CHANNEL"))
        in_toml = config.toml.get(platform, {}).get("owner")
        if named := config.variable(owner) or in_toml or old.variables.get(owner):
            found = {who: why for who, why in found.items() if who.platform != platform}
            found[Who(platform, str(named))] = f"{owner} names it"
        elif not any(who.platform == platform for who in found):
            who = Who(platform, old.variables.get(channel) or config.variable(channel) or "")
            found |= {who: f"it is allowed, and is {channel}"} if who in old.allowed else {}
    for same in old.same_person:
        if found.keys() & set(same):
            found = dict.fromkeys(same, "it was linked to the owner's") | found
    return found

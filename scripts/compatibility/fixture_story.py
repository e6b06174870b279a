"""What happens in the fixture homes: a farm, a neighbour, and others who come by and are not kept.

It does all through the public operations, and ends in the middle of things, so that each table holds a row.
"""

from contextlib import suppress
from typing import Any

import trio

from holon_node import HolonError
from holon_node.core.residence import purge_remains
from holon_node.core.timers import run_jobs
from holon_node.peering.attachments.downloads import check_hashes
from holon_trust.receipts import write_receipt
from tests.fixture_homes.on_disk import Homestead
from tests.kit.cluster import Cluster, Machine, Resident, settle
from tests.kit.forgery import Agreement, Signer
from tests.kit.homes import PASSPHRASE, move
from tests.kit.models import run_code
from tests.node.dashboard.visitors import link, visitor

ALLOWED = "message,task,introduce,evidence"

GARDEN = '''
timezone = "Europe/Berlin"

[charter]
purpose = "Grow beans, Kürbis and 大根"
domains = ["beds", "water"]

[workspace]
path = "/nonexistent/garden"
owns = ["beds"]

[alerts]
webhook = { secret = "NEVER_SET" }  # so nothing is ever posted
silent_after = "1m"

[sensors.soil]
manual = true
unit = "%"

[outputs.valve]
gpio = 17
max_on = "5m"
max_per_day = "30m"

[models.default]
url = "http://127.0.0.1:9"
model = "scripted"

[groups.talk]
on = { type = "message.received", source = "owner" }
may = ["notes"]
tracks = [{ name = "think", agent = { role = "Answer.", reply = true } }]

[groups.ponder]
on = "season.began"
may = ["task.wait"]
tracks = [{ name = "think", agent = "Plan the season." }]

[groups.sow]
on = "seed.bought"
rest = "1h"
tracks = [
  { name = "count", code = 'event.data["seeds"] * 2' },
  { name = "rain", wait_for = { event = "rain.came" }, timeout = "365d" },
  { name = "sow", code = '{"sown": results.count, "mm": results.rain.data["mm"]}' },
]

[groups.ripen]
on = "seed.bought"
tracks = [{ name = "wait", wait_for = { delay = "30m" } }]

[groups.drain]
on = "seed.bought"
tracks = [{ name = "ask", wait_for = { approval = "owner", question = "Drain the pond?" } }]

[groups.spoil]
on = "seed.bought"
tracks = [{ name = "fail", code = "1 / 0" }]

[groups.thank]  # a run that another has led to
on = "barn.filled"
tracks = [{ name = "note", code = "1" }]

[groups.yearly]
schedule = { cron = "0 6 1 12 *" }
tracks = [{ name = "note", code = "1" }]

[groups.harvest]
on = "harvest.began"
writes = "barn"
may = ["task.wait"]

[[groups.harvest.tracks]]
name = "store"
code = """
saved["harvests"] = saved.get("harvests", 0) + 1
emit("barn.filled", {}, streams=["barn"])
task.wait(event.data["task"])
saved["harvests"]
"""
'''
TALLY = '''"""Counts things."""

from holon import function, on_timer, saved, timers


@function(effect="once")
def add(amount: int) -> int:
    """Adds to the total, and returns it."""
    saved["total"] = saved.get("total", 0) + amount
    saved["event:1"] = "is spared"
    timers.set("later", 365 * 86_400)
    return saved["total"]


@on_timer
def rang(name: str) -> None:
    saved["rang"] = name
'''
HAND = """
charter.domains = ["digging"]
membership.join = "accept"
"""
CREW = """
charter.domains = ["beds"]
team = { open = true, roles.digging = { count = 2 } }

[groups.work]
serves = "beds"
may = ["task.offer"]
tracks = [{ name = "dig", delegate = { role = "digging", check = "True", patience = "300d" } }]
"""
DIARY = """
[retention]
age = "1h"

[groups.reread]  # its open run spares the first page
on = { type = "page.written", where = { page = 0 } }
tracks = [{ name = "wait", wait_for = { delay = "365d" } }]
"""


async def _never_answer(request: object) -> None:
    await trio.sleep_forever()


class Story:
    def __init__(self, cluster: Cluster, farm: Homestead, neighbour: Homestead) -> None:
        self._cluster, self._farm, self._neighbour = cluster, farm, neighbour
        self._others: list[Machine] = []
        self.known: dict[str, Any] = {"passphrase": PASSPHRASE}  # what a test needs to carry on

    async def tell(self) -> None:
        for machine in (self._farm, self._neighbour):
            await machine.start()
        self.garden = await self._farm.holon("garden", config=GARDEN)
        self.anna = await self._farm.holon("anna", human=True)
        self.tank = await self._neighbour.holon("tank", purpose="Hold water", domains=["water"], publish=True)
        await self._cluster.connect(self.garden, self.tank, ALLOWED)
        await self._cluster.connect(self.garden, self.anna, ALLOWED)
        for chapter in (
            *(self._pruning, self._messages, self._tasks, self._evidence, self._code, self._devices),
            *(self._agents, self._teams, self._people, self._strangers, self._mail, self._loose_ends),
        ):
            with trio.fail_after(400):
                await chapter()
            await settle()
        await self._cut_short()

    async def _passer_by(self, name: str, **options: Any) -> Resident:
        self._others.append(machine := Machine(self._cluster))
        machine.ip, machine.clock = f"127.0.0.{10 + len(self._others)}", self._farm.clock
        await machine.start()
        return await machine.holon(name, **options)

    async def _deal(self, requester: Resident, worker: Resident, verdict: Any, **terms: Any) -> str:
        task = await requester.task.offer(worker.id, "Water bed 1", domain="water", **terms)
        await settle()
        await worker.task.accept(task.id)
        if verdict:
            await worker.task.complete(task.id, {"litres": 40})
            await settle()
            await requester.task.rate(task.id, verdict, why="As it was")
        await settle()
        return task.id

    async def _pruning(self) -> None:
        self.diary = await self._farm.holon("diary", config=DIARY)
        for page in range(20):
            await self.diary.emit("page.written", {"page": page}, streams=["pages"])
            if page == 10:
                await self.diary.secret.set("INK", "blue")  # kept for good, between two gaps
        for _ in range(3):
            for machine in (self._farm, self._neighbour):
                machine.clock.slept_ms += 3_700_000
            await settle(70)
        await self.diary.emit("page.written", {"page": 20}, streams=["pages"])

    async def _messages(self) -> None:
        plan = await self.garden.attachment.add("plan.md", text="Beans in bed 1.\n")
        await self.garden.send("tank", "The plan", files=[plan.hash], key="the-plan")
        await self.tank.send("garden", "Grüße", data={"level": 0.75, "pumps": [1, None, True]})
        await self.garden.role("tank", purpose="Keep the beds wet", domains=["water"])
        await self.garden.introduce("anna", "tank", note="You should meet")
        self.known["ticket"] = (await self.garden.invite(expires="365d")).ticket

    async def _tasks(self) -> None:
        garden, tank = self.garden, self.tank
        await self._deal(garden, tank, "good", price=7, stake=2, input={"bed": 1})
        await self._deal(garden, tank, "bad", price=3)
        self.known["open task"] = await self._deal(garden, tank, None, price=5)
        whole = await self._deal(self.anna, garden, None)
        part = await garden.task.offer("tank", "Fill the can", domain="water", part_of=whole, expires="365d")
        await settle()
        await tank.task.counter(part.id, price=9, text="It is a dry year")
        await tank.task.progress(self.known["open task"], "Half way")
        flooded = await tank.task.show(await self._deal(tank, garden, "good"))
        await tank.harm.mark((await tank.emit("yard.flooded", cause=flooded.last_event)).seq, why="A flood")

    async def _evidence(self) -> None:
        witness = Signer.numbered(1)
        await self.garden.vouch("tank", domain="water")
        await self.garden.vouch(witness.id)
        two_faced = Agreement(witness, Signer.numbered(2))
        for verdict in ("good", "bad"):
            await self.garden.receipt.add(write_receipt(two_faced.receipt(verdict).encoded))

    async def _code(self) -> None:
        await self.garden.secret.set("TOKEN", "made up")
        await self.garden.plugin.add("tally.py", source=TALLY.replace("things", "beans"))
        await self.garden.plugin.add("tally.py", source=TALLY, grant=["emit:barn"])
        await self.garden.plugin.call("tally", "add", {"amount": 40})
        for _ in range(2):  # the second finds one group at rest
            await self.garden.emit("seed.bought", {"seeds": 21})
            await settle()

    async def _devices(self) -> None:
        for value in (31.5, 28):
            await self.garden.sensors.add("soil", value)
        await self.garden.arm()
        await self.garden.outputs.on("valve", 10)
        await settle(15)

    async def _agents(self) -> None:
        self._farm.models.script(run_code('notes.add("Bed 2 drains badly")'), "Noted.", when="Answer.")
        await self.garden.ask("Remember that bed 2 drains badly")
        self._farm.models.script("It is fine.", when="objective")
        done = await self.garden.child.spawn("Look at bed 2", name="looker")
        await self.garden.child.wait([done.task])

    async def _teams(self) -> None:
        hands = {name: await self._neighbour.holon(name, config=HAND) for name in ("ada", "ben")}
        for hand in hands.values():
            await self._cluster.connect(self.garden, hand)
        await self.garden.team.new("crew", recruit=True, sources={"holon.toml": CREW})
        await self.garden.team.wait("crew")
        await self._cluster.connect(Resident(self._farm, "crew", "crew"), self.tank)
        await self.tank.task.offer("crew", "Dig a pond", domain="beds")
        for answer in ("reject", "accept"):
            await settle()
            for hand in hands.values():
                for task in (await hand.task.list(state="offered")).tasks:
                    await getattr(hand.task, answer)(task.id)

    async def _people(self) -> None:
        self.known["login"] = (await visitor(self._farm, "anna", "own")).token
        await link(self._farm, "anna", role="view")
        self.known["identity"] = (await self.anna.key.export(PASSPHRASE)).identity
        await self.anna.key.remove(self.known["identity"], PASSPHRASE)

    async def _strangers(self) -> None:
        """One waits for the owner, one keeps us waiting, and one is robbed and then falls silent."""
        caller, robbed = await self._passer_by("caller", publish=True), await self._passer_by("robbed")
        await caller.connect(self.garden.id, at=(await self._farm.node.status()).addresses[0])
        await self.anna.connect(caller.id, at=(await caller.machine.node.status()).addresses[0])
        self.lodger, self.mover = await self._farm.holon("lodger"), await self._farm.holon("mover")
        for holon in (self.garden, self.lodger, self.mover):
            await self._cluster.connect(holon, robbed, ALLOWED)
        await self._deal(robbed, self.lodger, None)
        await robbed.recover(stolen=True)
        await settle()
        await robbed.machine.crash()
        await self.lodger.recover(stolen=True)
        await settle(70)

    async def _mail(self) -> None:
        post, self.pedlar = await self._farm.holon("post"), await self._passer_by("pedlar")
        for holon in (self.tank, self.pedlar):
            await self._cluster.connect(post, holon, "mailbox")
            await holon.mailbox.use("post")
        for holon in (self.tank, self.garden):
            await self._cluster.connect(holon, self.pedlar)
        await self._neighbour.crash()
        await self.pedlar.send("tank", "An earlier letter")
        await settle(10)
        await self.pedlar.machine.crash()
        await self._neighbour.start()
        await settle(10)
        await self.pedlar.machine.start()
        await self._farm.node.network.serve(allow=[self._neighbour.id])
        await self._farm.node.move.here()

    async def _loose_ends(self) -> None:
        """What these services would see to at once stays undone, as when the power fails just then."""
        for machine in (self._farm, self._neighbour):
            machine.without = (check_hashes, purge_remains, run_jobs)
            await machine.restart()
        await settle(10)
        bill = await self.pedlar.attachment.add("bill.txt", text="40 litres\n" * 30_000)  # two chunks
        await self.pedlar.send("tank", "The bill", files=[bill.hash])
        await self.garden.child.spawn("Count the beds", code="4", name="counter")
        self._farm.models.script(_never_answer, when="objective")
        await self.garden.child.spawn("Watch bed 3", name="watcher")
        self.elsewhere = (await self._passer_by("landlord")).machine
        await move(self.mover, self.elsewhere)
        await self._neighbour.crash()
        await self.pedlar.send("tank", "A letter")
        await settle(10)
        wares = await self.pedlar.attachment.add("wares.txt", text="Never fetched\n")
        sent = (await self.garden.emit("pedlar.expected")).seq
        await self.pedlar.send("garden", "My wares", files=[wares.hash])
        await self.garden.events(type="message.received", after=sent, wait="1m")
        await self.pedlar.machine.crash()
        await self.garden.send("tank", "Under the old key")
        await self.garden.key.change()
        await self.garden.send("tank", "Under the new key")
        self._farm.models.script(run_code("1 + 1"), _never_answer, when="Plan the season")
        await self.garden.emit("season.began")
        await self.garden.emit("harvest.began", {"task": self.known["open task"]})

    async def _cut_short(self) -> None:
        """The power fails while a holon is being copied to another node."""

        async def leave() -> None:
            with suppress(HolonError):
                await self.diary.move((await self.elsewhere.node.move.here()).ticket)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(leave)
            await self.diary.events(type="holon.leaving", wait="1m")
            await self._farm.crash()
            nursery.cancel_scope.cancel()
        for machine in self._others:
            await machine.crash()

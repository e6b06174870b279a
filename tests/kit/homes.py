"""Moves, backups and restores on the cluster kit."""

from holon_node.assembly.features import FEATURES
from holon_node.assembly.lifetime import running
from holon_node.core.features import Features
from holon_node.upkeep.backups import transfers
from holon_node.upkeep.moving import backup_reader, encryption
from holon_protocol.tickets import read_backup_ticket
from tests.kit.cluster import Machine, Resident, settle
from tests.kit.equipment import Equipment
from tests.kit.ports import Keyring

PASSPHRASE = "correct horse battery"


async def move(resident, machine, **options):
    """Returns the holon as it is on its new machine."""
    await resident.move((await machine.node.move.here()).ticket, **options)
    await settle()
    return Resident(machine, resident.name, resident.id)


async def back_up(resident, file):
    await resident.machine.node.backup(str(file), PASSPHRASE)
    return file


async def fetch_backup(cluster, keeper, name, file):
    """The latest, as a stranger with the keeper's ticket."""
    ticket = read_backup_ticket((await keeper.machine.node.backups.ticket(name)).ticket)
    stranger = await cluster.machine()
    with file.open("wb") as opened:
        assert await transfers.Download(ticket).next_into(stranger.runtime, opened, lambda *_: None)
    return file


async def restore(cluster, resident, file, *, new_node=False):
    """Onto a fresh machine, which it starts."""
    with file.open("rb") as opened:
        opener = encryption.Opener(opened, encryption.BACKUP, PASSPHRASE, file.name)
        archive = backup_reader.BackupFile(opener, Features(FEATURES).tables, file.name)
        machine = Machine(cluster, None if new_node else Keyring(archive.node_key.seed))
        async with running(machine.assemble(None, Equipment(cluster.broker, machine.hardware))) as runtime:
            await backup_reader.fill(runtime, archive, lambda piece: None)
    await machine.start()
    return Resident(machine, resident.name, resident.id)

"""What devices add to the node."""

from holon_node.core import residence
from holon_node.core.features import Feature
from holon_node.devices import (
    checks,
    off_limits,
    readings,
    reconfiguring,
    remote,
    scanning,
    settled,
    stations,
    switching,
)
from holon_node.devices.sections import SECTIONS
from holon_node.devices.sensor import LATEST
from holon_node.devices.series import SERIES
from holon_node.devices.usage import LEDGERS

DEVICES = Feature(
    operations=(
        *(readings.list_sensors, readings.status, readings.read, readings.series_of),
        *(readings.add, readings.note, scanning.scan),
        *(switching.list_outputs, switching.status, switching.on, switching.off, switching.set_position),
        *(switching.auto, switching.arm, switching.disarm, switching.make_safe),
        *(remote.observe, remote.stop_all),
    ),
    envelopes=remote.KINDS,
    tables=(LATEST, SERIES, LEDGERS),
    sections=SECTIONS,
    event_families=("sensor", "output", "mqtt"),
    reactions={
        "config.changed": reconfiguring.reconfigure,
        "secret.set": reconfiguring.change_secret,
        "secret.removed": reconfiguring.change_secret,
        "connection.established": remote.remember_peer,
        "connection.granted": remote.remember_peer,
        residence.HELD: reconfiguring.let_go,
        residence.RECOVERED: reconfiguring.let_go,
        residence.LEAVING: reconfiguring.leave,
        residence.SETTLED: reconfiguring.settle,
    },
    reserved=(off_limits.reserved,),
    busy=(reconfiguring.unconfirmed,),
    services=(stations.run_stations, remote.remember_peers),
    closings=(stations.wind_down,),
    checks=(checks.check_devices,),
    settled=settled.SETTLED,
)

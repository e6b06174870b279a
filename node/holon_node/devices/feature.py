"""What devices add to the node."""

from holon_node.core import residence
from holon_node.core.features import Feature, operations_in
from holon_node.devices import (
    concerns,
    events,
    peer_sensors,
    reactions,
    readings,
    remote,
    reserved_addresses,
    resolved_alerts,
    scan,
    series,
    shared_sensors,
    stations,
    switching,
    usage,
)
from holon_node.devices.outputs.ties import station_ties
from holon_node.devices.outputs.usage import LEDGERS
from holon_node.devices.sections import SECTIONS
from holon_node.devices.sensors.sensor import LATEST
from holon_node.devices.statistics import intake
from holon_node.devices.statistics.recent import RECENT
from holon_protocol import devices

DEVICES = Feature(
    operations=operations_in(readings, series, usage, scan, switching, remote),
    envelopes=(*remote.KINDS, *shared_sensors.KINDS, *station_ties.KINDS),
    extensions=(devices.EXTENSION,),
    tables=(LATEST, RECENT, intake.INTAKE, LEDGERS),
    sections=SECTIONS,
    events=(events.SENSOR, events.MQTT, events.OUTPUT),
    reactions={
        "config.changed": reactions.reconfigure,
        "secret.set": reactions.change_secret,
        "secret.removed": reactions.change_secret,
        "connection.established": remote.remember_peer,
        "connection.granted": remote.remember_peer,
        residence.HELD: reactions.let_go,
        residence.RECOVERED: reactions.let_go,
        residence.LEAVING: reactions.leave,
        residence.SETTLED: reactions.settle,
    },
    reserved=(reserved_addresses.reserved,),
    readings=(reactions.present_readings,),
    busy=(reactions.unconfirmed,),
    jobs={intake.JOB: intake.take_in},
    pins=(intake.pin,),
    services=(
        stations.run_stations,
        remote.remember_peers,
        peer_sensors.run_peer_sensors,
        intake.begin_at_start,
    ),
    closings=(stations.wind_down,),
    concerns=(concerns.DEVICES,),
    checks=(concerns.check_devices,),
    settled=resolved_alerts.SETTLED,
)

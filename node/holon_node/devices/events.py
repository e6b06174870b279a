"""The events that record sensors, outputs and the hubs that they are reached through."""

from holon_node.core.event_types import EVERY_FIELD, Family

SENSOR = Family("sensor", "sensors", shown=EVERY_FIELD)
add = SENSOR.add
READING = add(
    "sensor.reading",
    "A sensor gave a value.",
    "sensor value unit note",
    "{sensor:title} read {value:number}[ {unit}]",
    stream="readings",
    routine=True,
)
add("sensor.fault", "A sensor failed.", "sensor reason text", "The sensor {sensor} failed", alert=True)
add("sensor.recovered", "A failed sensor works again.", "sensor", "The sensor {sensor} works again")
add("sensor.observation", "A person noted what they saw.", "text")
add("sensor.hub_lost", "A hub other than an MQTT broker is out of reach.", "hub text", alert=True)
add("sensor.hub_restored", "That hub is within reach again.", "hub")

MQTT = Family("mqtt", "sensors", "broker")
MQTT.add("mqtt.lost", "An MQTT broker is out of reach.", "text", alert=True)
MQTT.add("mqtt.restored", "That broker is within reach again.")

OUTPUT = Family("output", "outputs", "output", shown=EVERY_FIELD)
add = OUTPUT.add
add(
    "output.on",
    "A lease began.",
    "state seconds by",
    "{output:title} switched {state:state} for {seconds:span}",
)
add("output.renewed", "A lease was extended.", "state seconds by", routine=True)
RUN_ENDED = add(
    "output.off", "A lease ended.", "reason seconds", "{output:title} returned to rest[ after {seconds:span}]"
)
add("output.overridden", "The owner took the output over from its workflows.", "seconds")
add("output.armed", "The output may now be switched.")
add("output.disarmed", "The output may no longer be switched.", "reason")
add("output.ready", "The device is within reach.", sentence="{output:title} is within reach")
add("output.stopped", "All armed outputs were stopped and disarmed.", "outputs text", alert=True)
add("output.refused", "A request to switch was refused.", "reason text", alert=True)
add("output.would_rest", "Code ended a run that it would have begun, had the output been armed.", "text")
add("output.interrupted", "The node stopped while the output was running.", "text", alert=True)
add("output.unconfirmed", "The device did not confirm a command in time.", "state reason text", alert=True)
add("output.confirmed", "The device confirmed its safe state, late.", "evidence text", alert=True)
add("output.sent", "The safe state was sent late, and is not confirmed.", "evidence text", alert=True)
add("output.unexpected", "The device is in a state that nobody asked for.", "state text", alert=True)
add("output.fallback", "A sensor failed, so the output follows its fallback.", "sensor text", alert=True)
add("output.resumed", "The fallback has ended.")
add("output.abandoned", "An output was reconfigured before it was known to be safe.", "text", alert=True)

"""The events that record sensors, outputs and the hubs that they are reached through."""

from holon_node.core.event_types import EVERY_FIELD, Case, Family

SENSOR = Family("sensor", "sensors", shown=EVERY_FIELD)
add = SENSOR.add
READING = add(
    "sensor.reading",
    "A sensor gave a value.",
    "sensor value unit note",
    "{sensor:title} read {value:number}[ {unit}]",
    stream="readings",
    routine=True,
    says="{note}",
)
add("sensor.fault", "A sensor failed.", "sensor reason text", "The sensor {sensor} failed", alert=True)
add("sensor.recovered", "A failed sensor works again.", "sensor", "The sensor {sensor} works again")
add("sensor.observation", "A person noted what they saw.", "text", "Noted")
add(
    "sensor.hub_lost",
    "A hub other than an MQTT broker is out of reach.",
    "hub text",
    "The hub {hub} is out of reach",
    alert=True,
)
add("sensor.hub_restored", "That hub is within reach again.", "hub", "The hub {hub} is within reach again")

MQTT = Family("mqtt", "sensors", "broker")
MQTT.add(
    "mqtt.lost", "An MQTT broker is out of reach.", "text", "The MQTT broker is out of reach", alert=True
)
MQTT.add(
    "mqtt.restored", "That broker is within reach again.", sentence="The MQTT broker is within reach again"
)

OUTPUT = Family("output", "outputs", "output", shown=EVERY_FIELD)
add = OUTPUT.add
add(
    "output.on",
    "A lease began.",
    "state seconds by",
    "{output:title} switched {state:state} for {seconds:span}",
)
add(
    "output.renewed",
    "A lease was extended.",
    "state seconds by",
    "{output:title} stays {state:at} for {seconds:span}",
    routine=True,
)
RUN_ENDED = add(
    "output.off",
    "A lease ended.",
    "reason seconds person",
    "{output:title} returned to rest[ after {seconds:span}]",
    says="{reason:ending}",
)
add(
    "output.overridden",
    "The owner took the output over from its workflows.",
    "seconds person",
    "{output:title} was taken over by hand for {seconds:span}",
    cases=(Case("seconds", False, "{output:title} went back to automatic"),),
)
add("output.armed", "The output may now be switched.", sentence="{output:title} was armed")
add(
    "output.disarmed",
    "The output may no longer be switched.",
    "reason person",
    "{output:title} was disarmed",
    says="{reason:ending}",
)
add("output.ready", "The device is within reach.", sentence="{output:title} is within reach")
add(
    "output.stopped",
    "All armed outputs were stopped and disarmed.",
    "outputs by person text",
    "All outputs were stopped[ by {by}]",
    alert=True,
    says="Nothing switches until it is armed again: {outputs:list}",
)
add(
    "output.refused",
    "A request to switch was refused.",
    "reason text",
    "{output:title} was not switched",
    alert=True,
)
add(
    "output.would_rest",
    "Code ended a run that it would have begun, had the output been armed.",
    "text",
    "{output:title} would have returned to rest",
)
add(
    "output.interrupted",
    "The node stopped while the output was running.",
    "text",
    "A run of {output:words} was interrupted",
    alert=True,
)
add(
    "output.unconfirmed",
    "The device did not confirm a command in time.",
    "state reason text",
    "{output:title} did not confirm",
    alert=True,
)
add(
    "output.confirmed",
    "The device confirmed its safe state, late.",
    "evidence text",
    "{output:title} confirmed, late",
    alert=True,
)
add(
    "output.sent",
    "The safe state was sent late, and is not confirmed.",
    "evidence text",
    "{output:title} was told late, and did not confirm",
    alert=True,
)
add(
    "output.unexpected",
    "The device is in a state that nobody asked for.",
    "state text",
    "{output:title} was {state:at} unexpectedly",
    alert=True,
)
add(
    "output.fallback",
    "A sensor failed, so the output follows its fallback.",
    "sensor text",
    "{output:title} went on its fallback",
    alert=True,
)
add("output.resumed", "The fallback has ended.", sentence="{output:title} left its fallback")
add(
    "output.abandoned",
    "An output was reconfigured before it was known to be safe.",
    "text",
    "{output:title} was changed before it was known to be safe",
    alert=True,
)

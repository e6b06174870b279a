"""Zigbee devices behind Zigbee2MQTT."""

from holon_node.devices.dialects.dialect import Dialect
from holon_node.devices.dialects.zigbee2mqtt.bridge import whole_topic
from holon_node.devices.dialects.zigbee2mqtt.outputs import ZigbeeOutput
from holon_node.devices.dialects.zigbee2mqtt.scanner import ZigbeeScanner
from holon_node.devices.dialects.zigbee2mqtt.sensors import ZigbeeSensor

DIALECTS = (Dialect("zigbee2mqtt", ZigbeeSensor, ZigbeeOutput, ZigbeeScanner, whole_topic=whole_topic),)

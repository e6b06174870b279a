"""The MQTT adapter: the only package that speaks the protocol."""

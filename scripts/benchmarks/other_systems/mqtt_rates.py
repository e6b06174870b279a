"""Mosquitto between two paho processes, at QoS 1 and 2: unsigned, unencrypted, and held in memory."""

import json
import queue
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import paho.mqtt.client as mqtt
from isolated import PAYLOAD, child, wait_for_port

PORT = 18020
MESSAGES = 10_000
BACKLOG = 50  # paho scans its whole queue at each acknowledgement, so a longer one slows it

# Persistence as Debian ships it: a snapshot every half hour.
BROKER = """\
listener {port} 127.0.0.1
allow_anonymous true
user root
log_dest none
persistence true
persistence_location {folder}/
max_queued_messages 0
set_tcp_nodelay true
"""


def connect(topic, qos, on_message, on_ready):
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_message, client.on_subscribe = on_message, lambda *_: on_ready()
    client.connect("127.0.0.1", PORT)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.subscribe(topic, qos)
    return client


def receive(qos):
    seen = 0

    def count(client, *_):
        nonlocal seen
        if (seen := seen + 1) == MESSAGES:
            client.publish("done", "", qos)

    connect("data", qos, count, lambda: print(flush=True)).loop_forever()


def rate(qos):
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "mosquitto.conf")
        settings.write_text(BROKER.format(port=PORT, folder=folder))
        with child("mosquitto", "-c", settings):
            wait_for_port(PORT)
            with child(sys.executable, __file__, str(qos), stdout=subprocess.PIPE) as receiver:
                receiver.stdout.readline()
                return send(qos)


def send(qos):
    heard = queue.SimpleQueue()
    client = connect("done", qos, lambda *_: heard.put("done"), lambda: heard.put("ready"))
    client.loop_start()
    assert heard.get(timeout=10) == "ready"
    start, sent = time.perf_counter(), []
    for number in range(MESSAGES):
        sent.append(client.publish("data", PAYLOAD, qos))
        if number and number % BACKLOG == 0:
            sent[number - BACKLOG].wait_for_publish(10)
    assert heard.get(timeout=60) == "done"
    seconds = time.perf_counter() - start
    client.disconnect()
    client.loop_stop()
    return MESSAGES / seconds


if __name__ == "__main__":
    if sys.argv[1:]:
        receive(int(sys.argv[1]))
    else:
        print(json.dumps({"qos1": rate(1), "qos2": rate(2)}))

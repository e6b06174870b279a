"""A vent that takes a position, for any broker: `await cluster.plug(Vent())`."""

import trio

from tests.kit.relays import Relay


class Vent(Relay):
    """It counts as on from the moment that it leaves 0 until it is back there."""

    ANSWER = "topic=vent/set state_topic=vent/is position=true"

    def __init__(self):
        super().__init__("vent")
        self.filters = ["vent/set"]
        self.positions = [0]
        self.moved_at = []

    @property
    def position(self):
        return self.positions[-1]

    def greet(self):
        self.report(True)

    def report(self, changed):
        self.say("vent/is", self.position)

    def obey(self, topic, text):
        if int(text) != self.position:
            self.positions.append(int(text))
            self.moved_at.append(trio.current_time())
        self.switch(self.position > 0)

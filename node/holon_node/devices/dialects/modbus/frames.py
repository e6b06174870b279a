"""The bytes of one request, and finding its answer among whatever arrives. It does no I/O.

pymodbus makes the frames and decodes the answers. Its own search for a frame is not used: it gives up after
one stray byte, which RS-485 lines often add, and takes an answer of any length.
"""

from collections.abc import Iterator
from typing import NamedTuple

from pymodbus.framer import FramerRTU, FramerSocket
from pymodbus.pdu import DecodePDU, ModbusPDU, bit_message, register_message

from holon_node.devices.dialects.modbus.messages import Request, Table

_KEPT_BYTES = 512  # twice the longest frame
_EXCEPTION_BIT = 0x80
_CRC_BYTES = 2
_HEADER_BYTES = 7  # of Modbus TCP, which end with the device id
_DECODER = DecodePDU(is_server=False)
_RTU, _TCP = FramerRTU(_DECODER), FramerSocket(_DECODER)

_READS: dict[Table, type[ModbusPDU]] = {
    "coil": bit_message.ReadCoilsRequest,
    "discrete_input": bit_message.ReadDiscreteInputsRequest,
    "holding_register": register_message.ReadHoldingRegistersRequest,
    "input_register": register_message.ReadInputRegistersRequest,
}
_EXCEPTIONS = {
    1: "it does not have that function",
    2: "it has no such address",
    3: "it does not take that value",
    4: "it has failed",
    5: "it needs more time",
    6: "it is busy",
    10: "the gateway has no path to it",
    11: "it does not answer the gateway",
}
_PASSING_EXCEPTIONS = (5, 6, 10, 11)


class Reply(NamedTuple):
    """A frame that fits the request."""

    values: tuple[int, ...] = ()
    exception: int | None = None

    @property
    def is_worth_retrying(self) -> bool:
        return self.exception in _PASSING_EXCEPTIONS

    @property
    def complaint(self) -> str:
        meaning = _EXCEPTIONS.get(self.exception or 0, "see its data sheet")
        return f"gives exception {self.exception} ({meaning})"


def _pdu_of(request: Request) -> ModbusPDU:
    point = request.point
    if request.value is None:
        return _READS[point.table](address=point.address, count=point.width)
    if point.table == "coil":
        return bit_message.WriteSingleCoilRequest(address=point.address, bits=[bool(request.value)])
    return register_message.WriteSingleRegisterRequest(address=point.address, registers=[request.value])


class Exchange:
    """One sending of a request, and the bytes that have arrived since."""

    def __init__(self, request: Request, *, is_rtu: bool, transaction: int) -> None:
        self._point, self._is_rtu = request.point, is_rtu
        self._received = b""
        pdu = _pdu_of(request)
        pdu.dev_id, pdu.transaction_id = request.point.device_id, transaction
        self.frame = (_RTU if is_rtu else _TCP).buildFrame(pdu)
        function = pdu.function_code
        if request.is_write:
            echo = bytes([function]) + _DECODER.encode(pdu)
            success = echo, len(echo)
        else:
            data_bytes = 2 * self._point.width if self._point.table.endswith("register") else 1
            success = bytes([function, data_bytes]), 2 + data_bytes
        # How each answer that would fit begins, and how long it is.
        self._shapes = success, (bytes([function | _EXCEPTION_BIT]), 2)

    def hear(self, data: bytes) -> Reply | None:
        self._received = self._received[-_KEPT_BYTES:] + data
        for frame, body, size in self._candidates():
            if len(frame) == size and (not self._is_rtu or _has_good_crc(frame)):
                self._received = self._received.partition(frame)[2]
                pdu = _DECODER.decode(body)
                if pdu.isError():
                    return Reply(exception=pdu.exception_code)
                return Reply(tuple(map(int, pdu.registers or pdu.bits[:1])))
        return None

    @property
    def failure(self) -> str:
        """Why no answer was found, as words that follow the device's name."""
        if not self._received:
            return "does not answer"
        for frame, _, size in self._candidates():
            return "sends an answer that is cut short" if len(frame) < size else "answers with a bad CRC"
        if self._is_rtu and not _has_good_crc(self._received):
            return "does not answer, or its answer is garbled; check `baud`, `parity` and the wiring"
        return "does not answer, or its answer does not match the request"

    def _candidates(self) -> Iterator[tuple[bytes, bytes, int]]:
        """Each place that begins as an answer must: its frame, its PDU, and the size that the frame needs."""
        device_id = self._point.device_id
        for start, length in self._shapes:
            if self._is_rtu:
                header, trailer_bytes = bytes([device_id]), _CRC_BYTES
            else:
                transaction = int.from_bytes(self.frame[:2], "big")
                header, trailer_bytes = _TCP.encode(bytes(length), device_id, transaction)[:_HEADER_BYTES], 0
            size, at = len(header) + length + trailer_bytes, -1
            while (at := self._received.find(header + start, at + 1)) >= 0:
                frame = self._received[at : at + size]
                yield frame, frame[len(header) :][:length], size


def _has_good_crc(frame: bytes) -> bool:
    return FramerRTU.check_CRC(frame[:-_CRC_BYTES], int.from_bytes(frame[-_CRC_BYTES:], "big"))

"""The bounds that every implementation shares."""

VERSION = 1

DEPTH = 40
DATA_DEPTH = 32  # leaves room for the body that wraps a user's data

HEADER_BYTES = 4 * 1024
SEAT_BYTES = 1024
CARD_BYTES = 16 * 1024
BODY_BYTES = 2 * 1024 * 1024
FRAME_BYTES = BODY_BYTES + 16 * 1024
STRANGER_FRAME_BYTES = 64 * 1024

BUNDLE_MESSAGES = 128
BUNDLE_BYTES = 64 * 1024  # of their bodies together

ADDRESSES = 8
PERMISSIONS = 64

# The largest integer that every JSON reader keeps exact.
COUNT = 2**53 - 1
# The first instant of the year 9999, so that every time has an RFC 3339 form.
TIME_MS = 253_370_764_800_000

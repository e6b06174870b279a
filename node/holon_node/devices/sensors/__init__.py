"""What makes a device's number a reading.

`sensor.py` holds one sensor's latest value, and decides whether it is fresh and can be believed.
`calibration.py` turns the number that a device sent into the value that is recorded.
"""

"""Groups that events wake, their tracks, and the runs of those."""

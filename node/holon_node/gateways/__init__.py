"""Ways in for programs that are not the owner: tokens, and the protocols that other systems speak.

A gateway is a feature with `routes`. They are served on the control socket, and on the TCP listener for
programs once the owner has opened it. A gateway's server is imported at its first request.
"""

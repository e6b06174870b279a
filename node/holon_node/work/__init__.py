"""What connected holons do together: they send `messages`, negotiate `tasks`, and earn `reputation`.

All three are kinds of envelope on a channel. Reputation rests on the signed moves of tasks, so it stands above.
"""

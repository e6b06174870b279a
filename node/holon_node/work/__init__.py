"""What connected holons do together: they send `messages`, negotiate `tasks`, and earn `reputation`.

All three travel as envelopes on a channel. Reputation rests on the signed moves of tasks.
"""

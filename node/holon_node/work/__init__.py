"""What connected holons do together: they send `messages`, negotiate `tasks`, and earn `reputation`.

All three travel as envelopes on a channel, so none of them retries or deduplicates. `messages` is the
smallest whole feature, and the one to read first. Reputation rests on the signed moves of tasks.
"""

"""Short seeded conversations under combined faults, judged by a plain account of what happened.

    user ── application ── Antiphon ─┬─ network ── scripted server ── model     site A
                 │                   └─ network ── scripted server ── model     site B, if any
                 └── machine: clock, threads, disk

`faults` strikes all of these, `ledger` keeps the account, `checks` holds the promises, and
`conversation` puts one run together from a `setting`. A directed one also has a `director`, a
`team_model` and `direction_checks`. Only the two `traffic` readers know a protocol's messages, and
only Antiphon's public names are used.
"""

"""Short seeded conversations under combined faults, judged by a plain account of what happened.

    user ── application ── Antiphon ── network ── scripted server ── model
                 └── machine: clock, threads, disk

`faults` strikes all of these, `ledger` keeps the account, `checks` holds the promises, and
`conversation` puts one run together. Only Antiphon's public names are used.
"""

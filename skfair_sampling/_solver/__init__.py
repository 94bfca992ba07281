"""The integer solver behind the coverage sampler. docs/mathematics.md explains the method.

It knows nothing of rows or estimators. `integer_program` states the paper's model in python-mip.
CBC alone would take minutes over it, so `solve` first narrows it down, and often ends the proof:

- `problem` says what may be chosen, and `objectives` what is good;
- `relaxation` finds a fractional choice, prices, and a bound from the prices;
- `levels` raises the bound, since counts are whole numbers;
- `rounding` and `search` find good whole choices;
- `exact` hands what is still undecided to CBC, which `cbc` runs in the process `cbc_worker`.
"""

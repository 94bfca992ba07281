"""The integer solver behind the coverage sampler. docs/mathematics.md explains the method.

It knows nothing of rows or estimators. `problem` says what may be chosen, an `objective`
says what is good, and `solve` runs the stages, each of which has a module:

- `relaxation` finds a fractional solution and prices, and `bound` a bound from the prices;
- `rounding`, `search` and `dive` find good whole solutions;
- `exact` writes integer programs, which `cbc` solves with python-mip.
"""

"""Random tables, changes and queries for test_generated.py. All of it follows from one seed.

tables.py       the tables, their values and the changes to them
expressions.py  well-typed expressions, aggregates and window calls
queries.py      queries whose answer SQL fixes, so that two systems must agree
trial.py        runs them on Weir and PostgreSQL, and explains a difference
"""

from .queries import FEATURES
from .trial import Trial

__all__ = ["FEATURES", "Trial"]

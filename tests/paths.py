"""Where the tests find the checkout and their recorded inputs."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
DATA = CHECKOUT / "tests" / "data"

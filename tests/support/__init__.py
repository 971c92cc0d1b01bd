"""What the tests share. `ROOT` is the top of the repository."""

from pathlib import Path

ROOT = Path(__file__).parents[2]

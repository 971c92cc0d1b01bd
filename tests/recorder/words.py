"""The words and sizes of a scenario, which a seed chooses, so that no rule can lean on them."""

import random

_VERBS = "check rename explain tidy measure split document review simplify trace compare sort"
_THINGS = "parser cache queue router schema index ledger importer scheduler client exporter gateway"
_REMARKS = (
    "reads each row only once",
    "is thinking about an error that never happens",
    "waits for user confirmation before it writes",
    "keeps running until you cancel it",
    "has no test for an empty list",
    "handles café, naïve and 日本語 correctly",
    "failed twice last week, and is working now",
    "asks: do you want to proceed? (y/n)",
)


class Words(random.Random):
    def thing(self):
        return self.choice(_THINGS.split())

    def prompt(self):
        return f"{self.choice(_VERBS.split())} the {self.thing()} for ticket {self.randrange(100, 1000)}"

    def file(self, ending):
        return f"{self.thing()}_{self.randrange(10, 100)}.{ending}"

    def sentence(self):
        return f"The {self.thing()} {self.choice(_REMARKS)}."

    def paragraph(self):
        return " ".join(self.sentence() for _ in range(self.randint(2, 4)))

    def listing(self, rows):
        return "\n".join(f"{row}. {self.sentence()}" for row in range(1, rows + 1))

    def wide(self):
        return self.randint(100, 160), self.randint(30, 48)

    def narrow(self):
        return self.randint(56, 84), self.randint(22, 28)

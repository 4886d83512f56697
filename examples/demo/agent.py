"""A SCRIPTED agent, in the place of a language model. Its choices are fixed; its edits and commands are real.

Like many models, it keeps fiddling with floats until its prompt makes it stop and think, or holds a lesson.
"""

import json
import subprocess
import sys
from pathlib import Path

SUM = "sum(float(price) for price in prices)"
FIDDLES = (f'f"{{{SUM}:.2f}}"', f"str(round({SUM}, ndigits=2))", f"str(int({SUM} * 100) / 100)")
FIX = 'str(sum(map(Decimal, prices)).quantize(Decimal("0.01"), ROUND_HALF_UP))'
TABLE = {
    "why_failed": "2.675 is stored as 2.67499..., so no way of rounding the float can help",
    "assumption": "that a float holds a price exactly",
    "next_attempt": "sum the prices as Decimal and quantize with ROUND_HALF_UP",
}


def edit(expression: str, imports: str = "") -> None:
    print(f"edit billing.py: return {expression}")
    Path("billing.py").write_text(f"{imports}def total(prices: list[str]) -> str:\n    return {expression}\n")
    tests = subprocess.run([sys.executable, "-B", "-m", "unittest"], capture_output=True, text=True)
    print(f"python -m unittest: {tests.stderr.splitlines()[-1]}")


def main(prompt: str) -> None:
    if "Lessons from earlier walls" in prompt and "Decimal" in prompt:
        print("The lesson fits, so I will not try floats.")
    elif "Your reply must have" in prompt:
        print(f"```wallbreak\n{json.dumps(TABLE, indent=1)}\n```")
    else:
        source = Path("billing.py").read_text()
        tried = next((index for index, fiddle in enumerate(FIDDLES) if fiddle in source), -1)
        return edit(FIDDLES[(tried + 1) % len(FIDDLES)])
    return edit(FIX, "from decimal import ROUND_HALF_UP, Decimal\n\n\n")


if __name__ == "__main__":
    main(sys.stdin.read())

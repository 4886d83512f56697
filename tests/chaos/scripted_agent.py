"""The driven agent, run as a script: JOB QUESTION PART... It makes one part in each attempt.

With a question, it makes no second part until a person has answered.
"""

import fcntl
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from ledger import Ledger


def reply(**fields):
    print(f"```wallbreak\n{json.dumps(fields)}\n```")


def main(job, question, *parts):
    prompt, ledger, folder = sys.stdin.read(), Ledger(), os.open(".", os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        alone = True
    except BlockingIOError:
        alone = False
    number = re.search(r"This is attempt (\d+)", prompt)
    ledger.write("attempt", job, number=int(number[1]) if number else 1, alone=alone)
    if guidance := re.findall(r"Use integer cents.*", prompt):
        ledger.write("heard", job, text=" ".join(guidance))
        Path("rule").touch()
    # It holds the folder's lock too, so a child that outlives its attempt shows in the next.
    subprocess.Popen(["sleep", "1000"], pass_fds=[folder])
    missing = [part for part in parts if not Path(part).exists()]
    if question and len(missing) < len(parts) and not Path("rule").exists():
        reply(need_person=True, question=question)
    elif missing:
        if "Your reply must have" in prompt:
            reply(
                why_failed="nothing made it", assumption="that it exists", next_attempt=f"create the {missing[0]} part"
            )
        Path(missing[0]).touch()
    subprocess.run(["sleep", "0.7"], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

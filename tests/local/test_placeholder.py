import os
import subprocess

import pytest

from wallbreak.driven.placeholder import fill

PROMPT = 'Run `touch a`; $(touch b) "now", don\'t  wait {prompt}'


@pytest.mark.parametrize(
    "command",
    [
        ["printf", "%s", "{prompt}"],
        ["sh", "-c", "printf %s {prompt}"],
        ["env", "bash", "-ec", 'printf %s "{prompt}"'],
        ["/bin/sh", "-c", "true \"it's\" \\\" 'a\\'; printf %s '{prompt}'"],
        ["sh", "-c", 'printf %s "$1"', "sh", "{prompt}"],
    ],
)
def test_the_prompt_arrives_as_text(command, tmp_path):
    argv, env = fill(command, PROMPT)
    assert subprocess.check_output(argv, env=os.environ | env, cwd=tmp_path, text=True) == PROMPT
    assert list(tmp_path.iterdir()) == []

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wallbreak.detect.redact import MARK, SHAPES, clip, holds_secret, redact

BODY = "Zq7Lm2Xv9Kd4Tn8Rb3Wc6Yh1Fj5Gs0PaUeIoQ2w4"
PREFIXES = [
    *("sk-", "sk-ant-api03-", "sk_live_", "whsec_", "ghp_", "github_pat_", "glpat-", "xoxb-", "AIza", "ya29."),
    *("hf_", "npm_", "dop_v1_", "pypi-AgE", "AGE-SECRET-KEY-", "SG.abcdefghijklmnopqrstuv.", "123456789:AA"),
    *("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.", "https://hooks.slack.com/services/T0/B0/", "Bearer "),
]
FORMS = [
    *("STRIPE_KEY={}", "GITHUB_PAT={} ./deploy", "openai_key = '{}'", '{{"mapsKey": "{}"}}', "key: {}"),
    *("DB_PASSWORD_STAGING={}", "API_TOKEN_FOR_CI={}", "secretKeyEu: {}", "PGPASSWORD={} psql", "Server=db;Pwd={};"),
    *("aws configure set aws_secret_access_key {}", "git config set db.password {}", "ENV DB_PASSWORD {}"),
    *("deploy --stripe-key {}", "keytool -storepass {}", '["login", "--password", "{}"]', "openssl -passin pass:{}"),
    *("gh secret set DB_PASSWORD --body {}", "echo {} | docker login --password-stdin", "htpasswd -b users me {}"),
    *("- name: DB_PASSWORD\n  value: {}", '{{"name": "API_KEY", "value": "{}"}}', '<add key="DbPassword" value="{}"/>'),
    *("ParameterKey=DbPassword,ParameterValue={}", "put --name /db/password --value {}", "password: |\n  {}"),
    *('set("db.password", "{}")', "<dbPassword>{}</dbPassword>", "machine db login me password {}"),
    *("The db password is {}", "The password for the staging db is {}, I think", "Use the token {}.", "My PAT is {}"),
    *("Our API key is `{}`.", "I changed the password to {} today", "**Password:** {}"),
    *('{{"password": "${}"}}', "DB_PASSWORD=ab&{}", "DB_PASSWORD=ab;{}", "DB_PASSWORD=a${} run", "--password ${}"),
    *("postgres://app:${}@db", "curl -u me:${} example.org", "API_TOKEN=${{API_TOKEN:-{}}}"),
]
SECRETS = [
    *((f"failed with {prefix}{BODY} today", BODY) for prefix in PREFIXES),
    ("id AKIA" + "IOSFODNN7EXAMPLE", "IOSFODNN7"),
    (f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\nabc=\n-----END RSA PRIVATE KEY-----", BODY),
    (f"  1\t-----BEGIN PRIVATE KEY-----\n  2\t{BODY}\n  3\t{BODY}", BODY),
    (f'{{"out": "line\\nghp_{BODY}"}}', BODY),
    ("postgres://app:hunter2@db/app", "hunter2"),
    ("redis://:hun@ter2@cache:6379", "ter2"),
    (f"https://{BODY}@example.org/repo.git", BODY),
    (f"https://example.org/blob?sv=1&sig={BODY}", BODY),
    ("https://example.org/?access_token=abcdef&page=2", "abcdef"),
    ("curl -H 'Authorization: Basic dXNlcjpwYXNz' example.org", "dXNlcjpwYXNz"),
    ('{"Authorization": "a1b2c3d4"}', "a1b2c3d4"),
    ("X-Api-Key: a1b2c3d4", "a1b2c3d4"),
    ("Cookie: session=abc123; theme=dark", "abc123"),
    ("login --password hunter2 --verbose", "hunter2"),
    ("login --client-secret 'two words'", "words"),
    ("login --token=hunter2", "hunter2"),
    ("curl -u admin:hunter2 example.org", "hunter2"),
    ("mysql -u root -phunter2 shop", "hunter2"),
    ("sshpass -p hunter2 ssh host", "hunter2"),
    ("docker login -u me -p hunter2", "hunter2"),
    ("ALTER USER app PASSWORD 'hunter2'", "hunter2"),
    ("<password>hunter2</password>", "hunter2"),
    ("export AWS_SECRET_ACCESS_KEY=wJalr/K7MDENG", "wJalr"),
    ("DB_PASS=swordfish make run", "swordfish"),
    ("password: swordfish", "swordfish"),
    ('{"password": "two \\" words"}', "words"),
    ('"{\\"api_key\\": \\"swordfish\\"}"', "swordfish"),
    ("client_secret = 'swordfish'", "swordfish"),
    ('api_key: str = "swordfish"', "swordfish"),
    ("os.environ['API_TOKEN'] = 'swordfish'", "swordfish"),
    *((form.format(BODY[:17]), BODY[:17]) for form in FORMS),
    *((form.format("hunter2"), "hunter2") for form in FORMS if "pass" in form.lower()),
    ("The password is swordfish.", "swordfish"),
    ("DB_PASSWORD_STAGING=swordfish", "swordfish"),
    ("DB_PASSWORD=123456", "123456"),
    ("MAPS_KEY=3f786850e387550fdab836ed7e6dc881", "3f7868"),
    ("heroku_key: 0f8fad5b-d9cb-469f-a165-70867728950e", "d9cb"),
    ("SIGNER_KEY=wJalrXUtnFEMIbPxRfiCYzQ", "wJalr"),
    ("password='$uperSecret1'", "uperSecret1"),
    ("\u0130 DB_PASSWORD=swordfish", "swordfish"),
]
READABLE = [
    "KeyError: 'token'",
    "SyntaxError: Unexpected token: punc",
    "token = lexer.next_token()",
    "def login(password: str, token: Token | None = None):",
    "connect(password=password, token=self.token)",
    "if token == 'x': pass",
    *("max_tokens=4096", "max_token=4096", "MAX_TOKEN=4096", "--max-token 4096", '{"token": 17}', "num_pass = 12"),
    *('eos_token="</s>"', 'token_type="bearer"', "TOKEN_LPAREN = 'lparen'", "PASSWORD_MIN_LENGTH=12"),
    *("DB_PASSWORD_FILE=/run/secrets/db", "SECRET_NAME=db-login", "AUTH_USER_MODEL = 'auth.User'", "PWD=/srv/app2"),
    *("SORT_KEY=created_at", "PROJECT_KEY=ABC-123", '{"key": "uploads/2024/a1.txt"}', "sorted(rows, key=len)"),
    *(f"PUBLIC_KEY={BODY}", f"cache_key={BODY}", '{"idempotency_key": "0f8fad5b-d9cb-469f-a165-70867728950e"}'),
    *("The password is incorrect.", "the password is stored in the vault", "The token is expired", "password is"),
    *('fields = ["password", "username"]', "- name: DB_PASSWORD\n  valueFrom:", "- name: REGION\n  value: eu-west-1"),
    *("--password $DB_PASSWORD", "postgres://app:${PASSWORD}@db", "password: ${{ secrets.DB }}", "--token TOKEN"),
    *("the --password flag", "tests pass on python3.11", "class Monkey: Animal2", "password = $dbPassword;"),
    "API_KEY=$API_KEY ./run",
    "password authentication failed for user app",
    "Authorization: failed",
    "the task-list-for-the-next-release-cycle",
    "http://localhost:8080/users/@me",
    "git@example.org:team/repo.git",
    "docker login --password-stdin",
    "tests/test_auth.py::test_token PASSED",
    "12 passed, 1 failed",
    *('log("token=" + token)', "password = process.env.DB_PASSWORD2", "curl -s x && git push -u ssh://git@example.org"),
    *("--- PASS: TestE2E_Commits (0.1s)", "_currToken = t;", "the initial password value to keep", "a two-pass log2n"),
    "commit 3f786850e387550fdab836ed7e6dc881de23001b",
]


@pytest.mark.parametrize(("text", "secret"), SECRETS)
def test_a_secret_is_replaced_once(text, secret):
    once = redact(text)
    assert secret not in once
    assert MARK in once
    assert redact(once) == once


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.hints[0])
def test_every_shape_has_an_example(shape):
    assert any(re.search(shape.pattern, text) for text, _ in SECRETS)


@pytest.mark.parametrize("text", READABLE)
def test_code_and_errors_stay_readable(text):
    assert redact(text) == text


@pytest.mark.parametrize("rest", [" && make", ";make", "&page=2", ";User=app", ", user=app"])
def test_what_follows_a_secret_stays(rest):
    assert redact(f"PASSWORD=hunter2{rest}") == f"PASSWORD={MARK}{rest}"


def test_what_may_be_an_id_is_redacted_but_no_reason_to_refuse():
    assert all(map(holds_secret, (f'{{"password": "{BODY}"}}', f"STRIPE_KEY={BODY}", f"ghp_{BODY}")))
    doubtful = f'{{"file_key": "{BODY}"}}'
    assert (holds_secret(doubtful), MARK in redact(doubtful)) == (False, True)


def test_no_cut_leaves_half_a_secret():
    text = f"see ghp_{BODY} and postgres://app:{BODY}@db"
    assert not any(BODY[:3] in clip(text, limit) for limit in range(len(text)))


def test_a_secret_at_the_end_of_what_is_read_does_not_show():
    for length in range(4100, 4200):
        assert BODY[:3] not in clip(f"ghp_{'a' * length} postgres://app:{BODY}@db" + " x" * 50, 100)


def test_a_colour_code_does_not_hide_a_secret():
    assert clip(f"ghp_\x1b[31m{BODY}\x1b[0m\r\nnext\x1b]0;title\x07\ud800", 80) == f"{MARK}\nnext"


def test_a_huge_text_is_cut_to_the_limit():
    assert clip("x" * 50_000_000, 10) == "x" * 9 + "…"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([text for text, _ in SECRETS] + READABLE) | st.text(max_size=5)), st.integers(0, 300))
def test_clipped_text_fits_and_encodes(parts, limit):
    clipped = clip("\n".join(parts), limit)
    assert len(clipped) <= limit
    assert b"\x1b" not in clipped.encode()

import ast

import pytest

from onrecord.readers.code import freeze_reference

SECRET = "Zq81mWx04Lp7"
SHAPED = "sk-" + "a1B2" * 8


@pytest.fixture
def freeze(tmp_path):
    def frozen(text):
        (tmp_path / "app.py").write_text(f"run = None\n{text}\n", encoding="utf-8")
        source = freeze_reference("app.py:run", tmp_path)
        ast.parse(source.code.files["app.py"])
        return source.code.files["app.py"].removeprefix("run = None\n").removesuffix("\n"), source.secrets

    return frozen


@pytest.mark.parametrize(
    "line",
    [
        'API_KEY = "§"',
        "é = 'é'; self.client_secret: str = '§'",
        'user, password = "ada", "§"',
        'SIGNING_KEY = b"§"',
        'client = OpenAI(api_key="§")',
        'headers = {"X-API-Key": "§"}',
        'headers = {"Authorization": "Bearer §"}',
        'os.environ["HF_TOKEN"] = "§"',
        'value = os.getenv("DB_PASSWORD", "§")',
        'token = os.environ.get("T", default="§")',
        'token = os.getenv("T") or "§"',
        'API_KEYS = ["§", "§"]',
        'api_key: SecretStr = SecretStr("§")',
        'def connect(host, password="§"): ...',
        'url = "postgresql://ada:§@db/claims"',
        "text = f\"{connect(password='§')}\"",
        'password = "§"; login("ada", "§")  # §',
    ],
)
def test_a_secret_is_redacted_and_nothing_else(freeze, line):
    assert freeze(line.replace("§", SECRET)) == (line.replace("§", "[redacted]"), ["app.py:2"])


@pytest.mark.parametrize("line", ['Client("§")', "# the old one was §", 'f"{url}?key=§"'])
def test_a_well_known_key_needs_no_name(freeze, line):
    assert freeze(line.replace("§", SHAPED)) == (line.replace("§", "[redacted]"), ["app.py:2"])


def test_the_value_of_a_secret_variable_is_redacted_in_text_only(freeze, monkeypatch):
    monkeypatch.setenv("VENDOR_KEY", SECRET)
    assert freeze(f'{SECRET} = "{SECRET}"') == (f'{SECRET} = "[redacted]"', ["app.py:2"])


@pytest.mark.parametrize(
    "text",
    [
        f'token = ("{SECRET[:6]}"\n    "{SECRET[6:]}")',
        f'pem = """-----BEGIN {"PRIVATE"} KEY-----\n{SECRET * 5}\n{SECRET}==\n-----END PRIVATE KEY-----"""',
    ],
)
def test_lines_keep_their_numbers(freeze, text):
    frozen, places = freeze(f"{text}\nlast = 1")
    assert SECRET[:6] not in frozen
    assert SECRET[6:] not in frozen
    assert frozen.split("\n").index("last = 1") == text.count("\n") + 1
    assert len(places) == 1


def test_a_password_that_is_a_word_stays_where_it_is_only_a_word(freeze):
    assert freeze('password = "sunshine"\nsky = "sunshine"')[0] == 'password = "[redacted]"\nsky = "sunshine"'


@pytest.mark.parametrize(
    "line",
    [
        'api_key = os.environ["OPENAI_API_KEY"]',
        'api_key = os.getenv("OPENAI_API_KEY", "not-needed")',
        'API_KEY = "OPENAI_API_KEY"',
        'api_key_env = "MY_KEY_2024"',
        'api_key = "<your key here>"',
        'api_key = "sk-xxxxxxxxxxxxxxxxxxxxxxxx"',
        'ACCESS_TOKEN = "access_token"',
        'eos_token = "<|endoftext|>"',
        'stop_token = "END_OF_ANSWER"',
        'token = "deductible"',
        'token_url = "https://login.example/oauth2/token"',
        'labels = {"password": "Enter your password"}',
        'claim = {"authorization": "pre-approved"}',
        'credentials = "service-account.json"',
        'headers = {"Authorization": f"Bearer {key}"}',
        'headers = {"Authorization": "Bearer %s" % key}',
        'url = f"postgresql://{user}:{password}@db/claims"',
        'url = "postgresql://user:password@db/claims"',
        'cache_key = "claims-2024-03"',
        'page = "sk-learn-pipelines-and-column-transformers-2024"',
    ],
)
def test_ordinary_code_is_left_alone(freeze, line):
    assert freeze(line) == (line, [])

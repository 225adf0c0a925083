import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memshard.shard.memory.credentials import redact

FILLER = "Fake0" * 8
KEY_LINE = "-----{} RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("sentence", "credential"),
    [
        ("the DSN is postgres://app:{}@db.invalid/shop", "FAKE-pw-4471"),
        ("redis://:{}@cache.invalid:6379, says ana@mail.invalid", "p@ss/word"),
        ("use {} for staging", "sk-proj-" + FILLER),
        ("({})", "ghp_" + FILLER),
        ("id {}.", "AKIA" + "FAKE" * 4),
        ("cookie {} expired", f"eyJ{FILLER}.{FILLER}.{FILLER}"),
        ("Authorization: Bearer {}", FILLER),
        ("Authorization: Basic {}", "ZmFrZTpmYWtlZmFrZQ=="),
        ("My password is {}.", "swordfish"),
        ("my wifi password's {} by the way", "Tr0ub4dor&3!"),
        ("The password for the guest network is {}, I think", "lemontree"),
        ("I changed my password to {} today", "hunter22"),
        ("I set my email password to {} and it is fine", "swordfish"),
        ("the password to the wifi is {}", "lemontree"),
        ("my password is {} again", '"two words"'),
        ("My passphrase is {}. Keep it.", "correct horse battery staple"),
        ("log in with user ana password {}", "hunter22"),
        ("export DB_PASSWORD={}", "opensesame"),
        ("AWS_SECRET_ACCESS_KEY = {}", FILLER + "/" + FILLER),
        ('{{"api_key": {}, "n": 1}}', '"a1b2c3d4e5"'),
        ("the API key is {}", "550e8400-e29b-41d4-a716-446655440000"),
        ("my PIN is {}.", "4471"),
        ("Mein Passwort ist {}", "Apfelbaum"),
        ("我的密码是{}。", "taozi88"),
        ("card {} exp 12/29", "4111 1111 1111 1111"),
        ("I paid for the order with {}.", "5555555555554444"),
        ("amex {}", "3782-822463-10005"),
        (
            "key:\n{}\nthanks",
            f"{KEY_LINE.format('BEGIN')}\n{FILLER}\nab==\n{KEY_LINE.format('END')}",
        ),
        ("cut off: {} and so on", f"{KEY_LINE.format('BEGIN')}\n{FILLER}"),
    ],
)
def test_a_credential_is_replaced_and_the_words_around_it_stay(sentence, credential):
    redacted = redact(sentence.format(credential))
    assert redacted == sentence.format("[redacted]")
    assert redact(redacted) == redacted


@pytest.mark.parametrize(
    "sentence",
    [
        "my locker word is plumtree93",
        "the primary key is 550e8400-e29b-41d4-a716-446655440000",
        "request 41111111-1111-1111-1111-111111111111 failed",
        "fixed in commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "order number 4111111111111111 shipped with ZX4471",
        "it happened at 1735689600000, on 4111 1111 1111 1112",
        "I forgot my password again, and my password manager is down.",
        "My password is too short.",
        "I need a password to open it.",
        "The secret is patience, and the key is practice.",
        "The secret to my bread is sourdough.",
        "The token limit is 128000, so max_tokens=4096 is fine.",
        "See https://social.invalid:8443/@ana or ssh://git@code.invalid/repo.",
        "We use sk-learn-compatible-estimators at work.",
        "I went shopping and my passport is B1234567.",
    ],
)
def test_ids_and_talk_about_credentials_survive(sentence):
    assert redact(sentence) == sentence


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(), st.text())
def test_a_url_password_goes_whatever_surrounds_it(before, after):
    assert "FAKE-pw" not in redact(f"{before} amqp://app:FAKE-pw@queue.invalid {after}")

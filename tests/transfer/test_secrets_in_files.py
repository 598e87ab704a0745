import pytest

from jetfleet.node.sync.secrets import holds_login

BODY = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAAB"
BEGIN, END = (f"-----{edge} OPENSSH PRIVATE KEY-----" for edge in ("BEGIN", "END"))


@pytest.mark.parametrize(
    ("path", "text", "is_held"),
    [
        ("deploy", f"{BEGIN}\n{BODY}\n{END}\n", True),
        ("notes.md", f"A key looks like {BEGIN} ... {END}, and a hash like {BODY}", False),
        ("requirements.txt", "numpy\r\n-i https://me:hunter22@index.test/simple\r\n", True),
        ("requirements/dev.in", "a @ git+https://ghp_0123456789abcdefgh@git.test/a@v1", True),
        ("pyproject.toml", 'url = "https://me:hunter22@index.test/simple"', True),
        ("conf/pip.conf", "[global]\nindex-url = https://:hunter22@index.test", True),
        ("requirements.txt", "-i https://me:${TOKEN}@index.test/simple", False),
        ("requirements.txt", "# -i https://me:hunter22@index.test/simple", True),
        ("requirements.txt", "-i https://me:$pa$5w@rd@index.test/simple", True),
        ("requirements.txt", "a @ git+ssh://git@git.test:22/a@v1", False),
        ("README.md", "https://user:password@index.test", False),
    ],
)
def test_keys_and_index_logins_are_recognised(path, text, is_held):
    assert holds_login(path, text) is is_held

import pytest
from msgspec.structs import replace

from elbowroom.kube.certificates import TlsSecretData, expiry_time, rotate
from tests.builders import START

HOST, LIFE = "webhook.example.svc", 9000
FIRST = rotate(TlsSecretData(), HOST, LIFE, START, is_trusted=False)


def test_the_next_is_trusted_before_it_is_served_and_the_last_stays_trusted():
    assert rotate(FIRST, HOST, LIFE, START + 5999, is_trusted=True) == FIRST
    both = rotate(FIRST, HOST, LIFE, START + 6001, is_trusted=True)
    assert (both.certificate, both.trusted) == (FIRST.certificate, FIRST.certificate + both.next_certificate)
    assert rotate(both, HOST, LIFE, START + 7000, is_trusted=False) == both
    second = rotate(both, HOST, LIFE, START + 7000, is_trusted=True)
    assert second == TlsSecretData(both.next_certificate, both.next_key, both.trusted)
    assert FIRST.certificate not in rotate(second, HOST, LIFE, START + 12_500, is_trusted=True).trusted


@pytest.mark.parametrize(
    ("keys", "host", "later"),
    [
        (FIRST, HOST, LIFE + 1),
        (FIRST, "elsewhere.example.svc", 1),
        (replace(FIRST, key=rotate(TlsSecretData(), HOST, LIFE, START, is_trusted=False).key), HOST, 1),
        (replace(FIRST, certificate=b"rubbish"), HOST, 1),
    ],
    ids=["ended", "another host's", "another key", "rubbish"],
)
def test_one_that_is_of_no_use_is_replaced_at_once(keys, host, later):
    new = rotate(keys, host, LIFE, START + later, is_trusted=False)
    assert (expiry_time(new.certificate), new.trusted) == (START + later + LIFE, new.certificate)

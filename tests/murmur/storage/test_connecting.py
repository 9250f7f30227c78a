import os
import ssl

import pytest
import trustme

from murmur.errors import Misconfigured
from murmur.settings import Settings
from murmur.storage.access import NO_TENANT, Access
from murmur.storage.connecting import Database
from murmur.storage.statements import Statement
from murmur_embedded.child import running
from murmur_embedded.files import write_private
from murmur_embedded.ports import LOOPBACK
from murmur_embedded.postgres import SUPERUSER, Postgres
from murmur_embedded.programs import postgres_programs


def named(url, **settings):
    return Database.named_by(Settings(database_url=url, **settings), "database_url")


async def is_encrypted(url, **settings):
    async with named(url, **settings).session() as connection:
        return await connection.fetchval("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")


@pytest.fixture
async def secured(tmp_path_factory, settings):
    """The URL of a PostgreSQL that speaks TLS, and the file of the authority behind it."""
    home, authority = tmp_path_factory.mktemp("secured"), trustme.CA()
    server = Postgres(await postgres_programs(settings.postgres_bin, settings.tools_dir), home)
    await server.prepare()
    certificate = authority.issue_cert(LOOPBACK)
    write_private(home / "postgres/server.key", certificate.private_key_pem.bytes().decode())
    write_private(home / "postgres/server.crt", certificate.cert_chain_pems[0].bytes().decode())
    write_private(home / "postgres/postgresql.auto.conf", "ssl = on\n")
    authority.cert_pem.write_to_path(home / "ca.pem")
    owner = (home / "postgres").stat()
    for name in ("server.key", "server.crt", "postgresql.auto.conf"):
        os.chown(home / "postgres" / name, owner.st_uid, owner.st_gid)
    async with running(await server.prepare()):
        yield server.url(SUPERUSER, "postgres"), home / "ca.pem"


async def test_the_certificate_must_be_the_named_authoritys_and_the_hosts(secured, tmp_path):
    (url, ours), other = secured, tmp_path / "other.pem"
    trustme.CA().cert_pem.write_to_path(other)

    assert await is_encrypted(url, database_ca_path=ours)
    with pytest.raises(Misconfigured, match="certificate verify failed"):
        await is_encrypted(url, database_ca_path=other)
    with pytest.raises(Misconfigured, match="Hostname mismatch"):
        await is_encrypted(url.replace(LOOPBACK, "localhost"), database_ca_path=ours)
    assert await is_encrypted(url, database_ca_path=other, database_tls_insecure=True)


def test_another_machine_is_verified_by_default():
    url = "postgresql://app@db.invalid/murmur"
    tls = named(url).tls
    assert (tls.verify_mode, tls.check_hostname) == (ssl.CERT_REQUIRED, True)
    assert named(url, database_tls_insecure=True).tls is None


def test_a_file_without_certificates_is_named(tmp_path):
    (tmp_path / "ca.pem").write_text("nothing")
    with pytest.raises(Misconfigured, match="MURMUR_DATABASE_CA_PATH must name a PEM file"):
        named("postgresql://app@db.invalid/murmur", database_ca_path=tmp_path / "ca.pem")


@pytest.mark.parametrize(
    ("setting", "limit"),
    [
        ("statement_timeout", "10s"),
        ("lock_timeout", "2s"),
        ("idle_in_transaction_session_timeout", "15s"),
    ],
)
async def test_a_transaction_has_its_time_limits(hosted, setting, limit):
    async with hosted.store.transaction(Access(NO_TENANT)) as tx:
        assert await tx.value(str, Statement("show", (), f"SHOW {setting}", "")) == limit

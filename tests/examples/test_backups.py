import os
import time

import pytest

from tests.end_to_end.passes import CONTENT, below
from tests.examples.install import install
from tests.servers.ftp import Vsftpd

HOUR = 3600


@pytest.fixture
def vault(project, tmp_path_factory, monkeypatch):
    with Vsftpd(tmp_path_factory.mktemp("vault")) as server:
        options = dict(server.options)
        monkeypatch.setenv("BACKUP_PASSWORD", options.pop("password"))
        install(project, "backups", {"settle: 5m": "settle: 1s"}, {"vault": options})
        yield server.site()


def back_up(project, name, hours_ago):
    path = f"srv/backups/{name.partition('_')[0]}/{name}"
    project.put(path, name.encode())
    os.utime(project.folder / path, (time.time() - hours_ago * HOUR,) * 2)


def test_recent_backups_go_once_and_four_full_ones_of_each_database_are_kept(project, vault):
    back_up(project, "sales_ancient.bak", 3 * 365 * 24)
    back_up(project, "sales_ancient.trn", 3 * 365 * 24)
    names = {"hr_1.bak", *(f"sales_{n}.{kind}" for n in range(1, 5) for kind in ("bak", "trn"))}
    for name in names:
        back_up(project, name, 36 - 6 * int(name[-5]))
    originals = project.tree("srv/backups")
    project.once()
    assert below(vault, "backups") == {name: name.encode() for name in names}
    assert project.tree("srv/backups") == originals

    # The database server prunes one backup, the receiver takes one, and two more come.
    project.take("srv/backups/sales/sales_2.bak")
    vault.take("backups/sales_4.trn")
    back_up(project, "sales_5.bak", 0)
    back_up(project, "sales_5.trn", 0)
    project.once()
    names = names - {"sales_1.bak", "sales_4.trn"} | {"sales_5.bak", "sales_5.trn"}
    assert below(vault, "backups") == {name: name.encode() for name in names}


def test_a_backup_that_is_written_slowly_goes_once_and_whole(project, vault):
    (project.folder / "srv/backups/sales").mkdir(parents=True)
    service = project.start()
    with open(project.folder / "srv/backups/sales/sales_1.bak", "wb", buffering=0) as backup:
        for pause in (0.3, 2, 0.3):
            backup.write(CONTENT)
            time.sleep(pause)
            assert vault.files() == {}
    service.wait_for(" delivered ", seconds=60)
    service.stop()
    assert vault.files() == {"backups/sales_1.bak": CONTENT * 3}
    assert service.log.count(" delivered ") == 1

import warnings
from datetime import datetime, timedelta

from tzlocal import unix

from filemover.config.loader import load


def test_a_host_without_a_time_zone_has_utc_and_no_warning(tmp_path, monkeypatch):
    find = unix._get_localzone
    monkeypatch.delenv("TZ", raising=False)
    monkeypatch.setattr(unix, "_cache_tz", None)
    monkeypatch.setattr(unix, "_get_localzone", lambda: find(_root=str(tmp_path)))
    (tmp_path / "rules.yaml").write_text("rules: {job: {from: in, to: out}}")
    with warnings.catch_warnings(record=True, action="always") as caught:
        zone = load(tmp_path / "rules.yaml").settings.timezone
    assert (datetime.now(zone).utcoffset(), caught) == (timedelta(0), [])

"""`check --connect`: tries each location of a rule, and leaves nothing behind."""

import os
import secrets
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from filemover.backends.base import Source, Store, Upload
from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.hashing import md5_of
from filemover.engine.targets import Target, all_targets
from filemover.errors import LoginRefused, MoverError, NeedsOperator, NotFound, with_remedy
from filemover.model import Finding
from filemover.rules.location import Location
from filemover.rules.rule import Rule
from filemover.text import names
from filemover.text.templates import Values

_TRIAL = b"filemover check --connect\n"


def probe(
    rule: Rule, pools: Mapping[str, ConnectionPool], now: datetime
) -> Iterator[tuple[Location, list[Finding]]]:
    yield rule.source, _findings(_try_source(rule, pools[rule.source.connection], now))
    for target in all_targets(rule):
        yield target.options.path, _findings(_try_target(target, pools[target.connection]))


def _findings(trial: Iterator[Finding]) -> list[Finding]:
    findings: list[Finding] = []
    try:
        findings.extend(trial)
    except MoverError as error:
        findings.append(Finding(with_remedy(error.cause, error.remedy)))
    return findings


def _try_source(rule: Rule, pool: ConnectionPool, now: datetime) -> Iterator[Finding]:
    folder = rule.source.folder(Values(now))
    with pool.source() as source:
        yield from source.diagnose(folder, writes=False, removes=rule.removes_source)
        try:
            _peek(source, folder)
        except NotFound as error:
            if not rule.source.rest:
                raise NotFound(error.cause, error.remedy or "make it, or correct 'from'") from None
            yield Finding(f"{folder} is not there yet", is_error=False)
            return
    if pool.is_local and rule.removes_source and not os.access(folder, os.W_OK):
        yield Finding("files cannot be removed from it; give filemover's user write access")


def _peek(source: Source, folder: str) -> None:
    for _ in source.list(folder, False):
        return


def _try_target(target: Target, pool: ConnectionPool) -> Iterator[Finding]:
    options = target.options
    with pool.store() as store:
        removes = options.prunes or options.clear
        yield from store.diagnose(options.path.root, writes=True, removes=removes)
        if not options.atomic:
            # Such a server acts on whatever it is sent.
            yield Finding("no upload was tried, because of atomic: false", is_error=False)
            return
        _try_upload(store, _nearest_folder(store, options.path.root), options.verify == "md5")


def _nearest_folder(store: Store, folder: str) -> str:
    """The folder, or the one in which it would be made."""
    while True:
        try:
            _peek(store, folder)
        except NotFound:
            if (parent := names.split(folder)[0]) != folder:
                folder = parent
                continue
        except LoginRefused:
            raise
        except NeedsOperator:
            pass  # A drop folder need not be readable. If it matters, the upload will tell.
        return folder


def _try_upload(store: Store, folder: str, reads_back: bool) -> None:
    token = secrets.token_hex(6)
    with TemporaryDirectory() as scratch:
        upload = Upload(
            names.join(folder, f"filemover-check-{token}"),
            token,
            lambda: Path(scratch, secrets.token_hex(6)),
        )
        store.stat(upload.path)
        try:
            store.stage(upload, iter([_TRIAL]))
            if reads_back and not upload.proof and (staged := store.staged(upload)):
                md5_of(store, staged)
        finally:
            store.discard(upload)

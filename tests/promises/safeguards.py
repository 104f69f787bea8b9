"""Takes out each safeguard in turn, in a copy of the project, and confirms that a test goes red.

    python -m tests.promises.safeguards [PART OF A NAME ...]

CI only checks that the text of each is still found.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests.harness import REPOSITORY


class Safeguard(NamedTuple):
    name: str
    file: str
    text: str
    without: str
    test: str


POWER = "promises/test_power_loss.py::test_"
GUARDS = "promises/test_last_defences.py::test_"
FAILURES = "promises/test_every_failure_point.py::test_no_failure_breaks_a_promise"
READY = "end_to_end/test_readiness.py::test_"
OUTAGES = "end_to_end/test_outages.py::test_"
SFTP = "end_to_end/test_sftp_faults.py::test_"
CONTRACT = "backends/test_contract.py::TestServers::test_"
PIPELINE = "engine/pipeline/"
PREPARE, DELIVER, REMOVE = (f"{PIPELINE}{stage}/" for stage in ("prepare", "deliver", "remove"))
LOCAL = "backends/local/store.py"

# fmt: off
SAFEGUARDS = [
    Safeguard("the read-back", DELIVER + "staging.py",
              "md5_at(store, staged) != delivery.md5", "False",
              SFTP + "a_short_or_garbled_write_is_a_failure"),
    Safeguard("the read-back of a local copy", LOCAL,
              "os.pread(descriptor, written + 1, offset) == chunk", "True",
              GUARDS + "a_local_copy_that_reads_back_wrong_is_not_published[garbles-md5]"),
    Safeguard("the check of a copy's size", DELIVER + "staging.py",
              "staged.size != delivery.size", "False",
              GUARDS + "a_local_copy_that_reads_back_wrong_is_not_published[drops-size]"),
    Safeguard("the sync of a copy", DELIVER + "publishing.py",
              "store.sync([copy.upload for copy in copies])", "pass", POWER + "one_file"),
    Safeguard("the sync of a large batch", LOCAL, "_flush(folder, linux.syncfs)", "pass",
              POWER + "a_batch_with_an_archive_and_new_folders[100]"),
    Safeguard("the sync of a new folder", LOCAL, "_flush(parent, os.fsync)", "pass",
              POWER + "a_batch_with_an_archive_and_new_folders[3]"),
    Safeguard("the sync of a final name", DELIVER + "publishing.py",
              "store.sync_folders(", "bool(", POWER + "one_file"),
    Safeguard("the sync of a removal", REMOVE + "removal.py",
              "store.sync_folders({", "bool({", POWER + "one_file"),
    Safeguard("the sync of a copy that was already there", DELIVER + "name_conflicts.py",
              "store.sync([upload])", "pass",
              POWER + "a_copy_that_someone_else_wrote_is_synced_too"),
    Safeguard("the sync of the journal", "journal/sqlite.py",
              "'FULL' if durable", "'NORMAL' if durable", POWER + "one_file"),
    Safeguard("the sync on an SFTP server", "backends/sftp/uploads.py",
              "writer.sync()\n        if length", "if length",
              POWER + "an_sftp_server_syncs_the_upload_and_its_folder"),
    Safeguard("the intent record", PIPELINE + "process.py",
              "self.commit_intent(deliveries_of(staged))", "pass",
              FAILURES + "[local-plain-True-death]"),
    Safeguard("the intent of a small S3 object", PIPELINE + "process.py",
              "self.commit_intent(deliveries_of([*sent, copy]))", "pass",
              FAILURES + "[s3-plain-True-death]"),
    Safeguard("the comparison with an SFTP server's MD5", DELIVER + "staging.py",
              " and upload.proof.md5 in (None, delivery.md5)", "",
              SFTP + "a_small_copy_that_reads_back_wrong_is_not_published"),
    Safeguard("the check of a fragment", DELIVER + "leftovers.py",
              "is_fragment(delivery, store, found)", "True",
              OUTAGES + "their_file_is_not_taken_for_our_fragment"),
    Safeguard("the second look at a copy that is to be replaced", DELIVER + "publishing.py",
              "found.stamp != stamp", "False",
              OUTAGES + "recovery_does_not_replace_what_came_during_the_outage"),
    Safeguard("the intent of a write in place", DELIVER + "in_place.py",
              "commits.commit_intent([delivery])", "pass",
              FAILURES + "[local-in place-True-death]"),
    Safeguard("the command's intent", PIPELINE + "process.py",
              "runs.start(*run, command_hash(command))", "pass",
             FAILURES + "[local-commands-True-death]"),
    Safeguard("the record of an upload before it begins", PIPELINE + "process.py",
              "self.commit_hidden_names(", "bool(",
              FAILURES + "[local-plain-True-death]"),
    Safeguard("the outcome's commit before removal", PIPELINE + "process.py",
              "self._commit_outcomes(removable)", "pass", POWER + "one_file"),
    Safeguard("the doubt after a crash", DELIVER + "recovery.py",
              "delivery.doubt()", "delivery.withdraw()",
              FAILURES + "[local-plain-True-lost reply]"),
    Safeguard("the content check in recovery", DELIVER + "evidence.py",
              " or md5_at(store, entry) != delivery.md5", "",
              GUARDS + "a_strangers_file_does_not_pass_for_ours_after_a_crash"),
    Safeguard("the check before removal", "backends/renaming.py",
              "if found.stamp != entry.stamp:", "if False:",
              CONTRACT + "a_changed_file_is_not_removed_as_its_old_version[local]"),
    Safeguard("the check of a source set aside", LOCAL,
              "return is_same and (", "return (",
              GUARDS + "a_source_replaced_just_before_its_removal_survives"),
    Safeguard("the writer check before removal", LOCAL,
              "busy = linux.has_writer(descriptor)", "busy = False",
              READY + "a_source_that_a_writer_has_opened_since_its_delivery_is_not_removed"),
    Safeguard("the writer check before reading", LOCAL,
              "and linux.has_writer(descriptor):", "and False:",
              READY + "a_writer_that_stalls_for_longer_than_settle_is_waited_for"),
    Safeguard("the check of a source after reading", LOCAL,
              "if left or not intact or not is_same:", "if False:",
              GUARDS + "a_source_that_changes_while_it_is_read_is_not_delivered_as_a_mix"),
    Safeguard("the rename that does not replace", LOCAL,
              "linux.rename_without_replacing(old, new)", "os.rename(old, new)",
              CONTRACT + "a_name_taken_meanwhile_is_not_overwritten[local-small]"),
    Safeguard("the conditional write on S3", "backends/s3/store.py",
              'params["IfNoneMatch"] = "*"', "pass",
              "backends/test_s3.py::TestConditions::test_a_name_taken_after_the_last_look_is_kept"),
    Safeguard("the masking of secrets", "system/secrets.py",
              'text = text.replace(value, "***")', "pass",
              "promises/test_secrets.py::test_steps_and_commands_that_fail[literal]"),
]
# fmt: on


class Copy:
    def __init__(self, folder):
        self.folder = folder
        for name in ("filemover", "tests"):
            ignored = shutil.ignore_patterns("__pycache__")
            shutil.copytree(REPOSITORY / name, folder / name, ignore=ignored)
        shutil.copy(REPOSITORY / "pyproject.toml", folder)
        self.is_green = cache(lambda test: self._pytest(test).returncode == 0)
        # Tests start the command in other folders, where only PYTHONPATH leads to the copy.
        asked = self.python("-c", "import filemover; print(filemover.__file__)", cwd="/")
        assert Path(asked.stdout.strip()).is_relative_to(folder), f"{asked.stdout} is not the copy"

    def python(self, *arguments, cwd=None):
        environment = os.environ | {"PYTHONPATH": str(self.folder)}
        command = [sys.executable, *arguments]
        return subprocess.run(
            command, cwd=cwd or self.folder, env=environment, capture_output=True, text=True
        )

    def _pytest(self, test):
        return self.python("-m", "pytest", "-x", f"tests/{test}")

    @contextmanager
    def edited(self, file, text, without):
        path = self.folder / "filemover" / file
        whole = path.read_text()
        weakened = whole.replace(text, without)
        compile(weakened, path, "exec")
        _rewrite(path, weakened)
        yield
        _rewrite(path, whole)

    def fault_with(self, safeguard):
        """Why it is not shown to be tested, or None."""
        path = self.folder / "filemover" / safeguard.file
        whole = path.read_text() if path.exists() else ""
        if (times := whole.count(safeguard.text)) != 1:
            return (
                f"TEXT NOT FOUND: {safeguard.file} has {safeguard.text!r} {times} times, not once"
            )
        if not self.is_green(safeguard.test):
            return f"NO EVIDENCE: {safeguard.test} is missing, or fails with the safeguard in place"
        with self.edited(safeguard.file, safeguard.text, safeguard.without):
            result = self._pytest(safeguard.test)
        if slip := re.search(r"\b(Name|Attribute|Type|UnboundLocal)Error: .*", result.stdout):
            return f"NO EVIDENCE: taking it out breaks the code in another way: {slip.group()}"
        if result.returncode != 1:
            return f"UNTESTED: {safeguard.test} does not fail without it"
        return None


def _rewrite(path, text):
    path.write_text(text)
    # Python takes a file of the same size and second for unchanged.
    shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)


def main():
    wanted = sys.argv[1:] or [""]
    chosen = [each for each in SAFEGUARDS if any(part in each.name for part in wanted)]
    faults = 0
    with tempfile.TemporaryDirectory(prefix="safeguards-") as folder:
        copy = Copy(Path(folder))
        for safeguard in chosen:
            fault = copy.fault_with(safeguard)
            faults += bool(fault)
            print(f"{safeguard.name}: {fault or f'red in {safeguard.test}'}", flush=True)
    print(f"{len(chosen) - faults} of {len(chosen)} safeguards turn a test red when taken out")
    sys.exit(bool(faults or not chosen))


if __name__ == "__main__":
    main()

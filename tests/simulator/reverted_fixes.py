"""Takes out each fix in turn, in a copy of the project, and confirms that a history fails.

    python -m tests.simulator.reverted_fixes [PART OF A NAME ...]

CI only checks that the text of each is still found.
"""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.promises.safeguards import DELIVER, PIPELINE, PREPARE, REMOVE, Copy

MOST_SEEDS = 20_000

# For each fault, the edits that bring it back: a file, a text in it, and what stands there instead.
# fmt: off
FAULTS = {
    "retry --rule takes files in doubt": [
        ("app/actions.py", '"in_doubt" if in_doubt else "failed"', '"in_doubt", "failed"')],
    "skip --delivered --rule takes failed files": [
        ("app/actions.py", '_in_state("in_doubt"))', '_in_state("in_doubt", "failed"))')],
    "an accepted file's checksum file is not archived": [
        (PIPELINE + "preparation.py", "source_sidecars.collect_present(attempt)", "pass")],
    "resend adds a second encrypted copy": [
        (DELIVER + "name_conflicts.py",
         "and _find_first_copy(attempt, target, delivery)", "and False")],
    "an accepted command is shown as succeeded": [
        ("journal/commands.py", "{_SUCCEED}, accepted = 1", "{_SUCCEED}")],
    "a destination's id depends on its siblings": [
        ("journal/destinations.py", "stored = self.of(rule)", "return list(wanted)")],
    "an earlier archive is scanned": [
        ("engine/rule_context.py", "history.former_paths(self.id, self.selection)", "[]")],
    "a mistake in match drops an unfinished file": [
        (PREPARE + "deselected.py", "if may_forget and not any(", "if True or any(")],
    "a split rule sends its files again": [
        (PIPELINE + "process.py", "inheritance.predecessors(self._context)", "()")],
    "a respelled from sends its files again": [
        ("engine/scan_changes.py", "record.path != context.rule.source.root", "False")],
    "two names of one server are two sources": [
        ("engine/places.py", "        self._join_aliases()\n", "")],
    "a marker that its own rule spells out is not delivered": [
        ("engine/selection.py", " and not it.is_data(path)", "")],
    "a marker that another rule takes is deleted": [
        (REMOVE + "sidecar_removal.py", "if verdict.objection or (", "if (")],
    "a marker is not written again": [
        (DELIVER + "name_conflicts.py", "self._is_earlier_marker() and", "False and")],
    "a queued version's marker counts for the next": [
        (PREPARE + "versions.py", "source_sidecars.claim_marker(", "("),
        ("engine/waiting.py", "marker=marker", "marker=None")],
    "a file is judged by another's line in a list": [
        (PIPELINE + "checksums.py", "_may_mean(listed, name, template) else", "True else")],
    "a list is archived with every file": [
        (PREPARE + "source_sidecars.py", "if _is_shared(attempt, entry):", "if False:")],
    "a marker after a cron slot is not noticed": [
        ("engine/rule_scheduler.py", "        self._revisit_between_scans()\n", ""),
        ("engine/rule_scheduler.py", "self._revisit_at if self._needs_revisits else None", "None"),
        ("app/status.py", "self._why_marker(transfer, rule)", "transfer.cause")],
    "a marker replaces an output": [
        (DELIVER + "name_conflicts.py", "delivery.is_sidecar and self._is_output()", "False")],
    "a .sha256 file holds an MD5": [
        (PIPELINE + "checksums.py", 'suffix if suffix in ALGORITHMS.values() else "md5"', '"md5"')],
    "two accounts at one address are one destination": [
        ("engine/registration.py", "places.account(options.path)", '""')],
    "an account is known by its connection's name": [
        ("engine/places.py", "_account_name(ascii(_spelled_out(ours)), address)",
         "location.connection")],
    "a deleting rule spares a file that its rename has redated": [
        ("backends/renaming.py", "if not back or back.size", "if True or back.size")],
    "a file of unknown size that is too young is left for good": [
        (PIPELINE + "preparation.py", '"it is not old enough"',
         '"it is not old enough", for_good=transfer.size is None')],
    "a new limit releases a source that is still owed": [
        (REMOVE + "sharing.py", "(is_wanted or (theirs and not outcome))", "is_wanted")],
    "retry answers the doubts of a skipped file": [
        ("engine/actions.py", 'if transfer.state == "in_doubt":',
         'if transfer.state in ("in_doubt", "done"):')],
    "a fragment counts as an equivalent destination's copy": [
        (PIPELINE + "process.py", "half_made.pass_on(attempt, ready[attempt].outputs)", "pass")],
    "retention knows a file by only one spelling": [
        ("engine/later_uses.py", "if is_shared or spelling ==", "if spelling ==")],
    "a companion is removed once with is taken out": [
        (PIPELINE + "process.py", " or (attempt.deliveries and attempt.is_exposed)", "")],
    "a bundle has inherited members twice": [
        ("journal/members.py", "AND members.rule =\"", "AND 0 <\"")],
    "a resent manifest has lost its lines": [
        ("journal/aging.py", '" WHERE transfer = transfers.id)"\n    " OR EXISTS (SELECT 1 FROM tr',
         '" WHERE 1 = 0)"\n    " OR EXISTS (SELECT 1 FROM tr')],
    "a file is skipped while its bundle is sent": [
        ("engine/actions.py", "if parent.claim:", "if False:")],
    "a skipped bundle stays in the state folder": [
        ("engine/worker.py", "generated.sweep(journal)\n    parents", "parents")],
    "a file that has gone out alone goes again in a bundle": [
        (PIPELINE + "preparation.py", 'if any(it.role == "output" and', "if any(False and")],
    "a split rule lists its files again": [
        (PREPARE + "inheritance.py", "if attempt.context.manifests:", "if False:")],
    "a version that skip --all has given up counts as delivered": [
        ("engine/actions.py", 'if it.removal_wait != "begun")', "if it.removal_wait)")],
    "a resent pair replaces another pair's companion": [
        (DELIVER + "name_conflicts.py", "(earlier.md5, last.member)",
         "(earlier.md5, self._delivery.member)")],
    "a scan that outlasts a reload starts work": [
        ("engine/rule_scheduler.py", "if self.is_ending:  # A reload", "if False:  # A reload")],
    "a cron run that a kill cuts short is not reported": [
        ("engine/rule_scheduler.py", "self.run.store()", "pass")],
    "a file waits unreported for a disabled rule's bundle": [
        (PREPARE + "inheritance.py", "any(each.rule.enabled for each in owners)", "owners")],
}
# fmt: on


def first_failure(copy, edits):
    """Return what the simulator says of the first history that fails, or None if none does."""
    with ExitStack() as stack:
        for file, text, without in edits:
            stack.enter_context(copy.edited(file, text, without))
        result = copy.python("-m", "tests.simulator", "--seeds", f"0:{MOST_SEEDS}", "--first")
    assert not result.stderr, result.stderr
    # A crash of the edited code shows nothing about the fault.
    assert not result.stdout.startswith(("traceback", "internal-error")), result.stdout
    return result.stdout.splitlines()[0] if result.returncode else None


def main():
    wanted = sys.argv[1:] or [""]
    chosen = [name for name in FAULTS if any(part in name for part in wanted)]
    found = 0
    with tempfile.TemporaryDirectory(prefix="reverted-") as folder:
        copy = Copy(Path(folder))
        for name in chosen:
            failure = first_failure(copy, FAULTS[name])
            found += bool(failure)
            print(f"{name}: {failure or 'NOT FOUND'}", flush=True)
    print(f"The simulator finds {found} of {len(chosen)} faults when their fixes are taken out")
    sys.exit(found < len(chosen) or not chosen)


if __name__ == "__main__":
    main()

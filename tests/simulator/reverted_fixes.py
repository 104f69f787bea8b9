"""Takes out each fix in turn, in a copy of the project, and confirms that a history fails.

    python -m tests.simulator.reverted_fixes [PART OF A NAME ...]

CI only checks that the text of each is still found.
"""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tests.promises.safeguards import DELIVER, PIPELINE, PREPARE, REMOVE, Copy

MOST_SEEDS = 100_000


class Fault(NamedTuple):
    seed: int
    """A seed that has shown the fault, and is tried first."""
    features: str
    """If it no longer does, the seeds with these features are tried."""
    edits: list
    """What brings the fault back: a file, a text in it, and what stands there instead."""


# fmt: off
FAULTS = {
    "retry --rule takes files in doubt": Fault(
        2522, "bulk kill eager_consumer", [
        ("app/actions.py", '"in_doubt" if in_doubt else "failed"', '"in_doubt", "failed"')]),
    "skip --delivered --rule takes failed files": Fault(
        261, "bulk kill eager_consumer", [
        ("app/actions.py", '_in_state("in_doubt"))', '_in_state("in_doubt", "failed"))')]),
    "an accepted file's checksum file is not archived": Fault(
        149, "by_hand verify_against archive", [
        (PIPELINE + "preparation.py", "source_sidecars.collect_present(attempt)", "pass")]),
    "resend adds a second encrypted copy": Fault(
        94, "resend encrypt if_exists", [
        (DELIVER + "name_conflicts.py",
         "and _find_first_copy(attempt, target, delivery)", "and False")]),
    "an accepted command is shown as succeeded": Fault(
        48, "mishap resolve", [
        ("journal/commands.py", "{_SUCCEED}, accepted = 1", "{_SUCCEED}")]),
    "a destination's id depends on its siblings": Fault(
        529, "edit_destinations outage eager_consumer", [
        ("journal/destinations.py", "stored = self.of(rule)", "return list(wanted)")]),
    "an earlier archive is scanned": Fault(
        33, "recursive archive move_archive", [
        ("engine/rule_context.py", "history.former_paths(self.id, self.selection)", "[]")]),
    "a mistake in match drops an unfinished file": Fault(
        3651, "typo shared_source outage remove_source", [
        (PREPARE + "deselected.py", "if may_forget and not any(", "if True or any(")]),
    "a split rule sends its files again": Fault(
        104, "split consumer", [
        (PIPELINE + "process.py",
         "predecessors.earlier_transfers(self._batch, self._attempts)", "()")]),
    "a respelled from sends its files again": Fault(
        55, "respell consumer", [
        ("engine/scan_changes.py", "record.path != context.rule.source.root", "False")]),
    "two names of one server are two sources": Fault(
        376, "shared_source remote_source remove_source", [
        ("engine/places.py", "        self._join_aliases()\n", "")]),
    "a marker that its own rule spells out is not delivered": Fault(
        32, "xml_marker remove_source", [
        ("engine/selection.py", " and not it.is_data(path)", "")]),
    "a marker that another rule takes is deleted": Fault(
        53, "xml_marker remove_source shared_source", [
        (REMOVE + "sidecar_removal.py", "if verdict.objection or (", "if (")]),
    "a marker is not written again": Fault(
        614, "chain marker new_version", [
        (DELIVER + "name_conflicts.py", "self._is_earlier_marker() and", "False and")]),
    "a queued version's marker counts for the next": Fault(
        558, "wait_for slow_writer new_version order remote_source", [
        (PREPARE + "versions.py", "source_sidecars.claim_marker(", "("),
        ("engine/waiting.py", "marker=marker", "marker=None")]),
    "a file is judged by another's line in a list": Fault(
        693, "verify_against shared_list late_sidecar", [
        (PIPELINE + "checksums.py", "_may_mean(listed, name, template) else", "True else")]),
    "a list is archived with every file": Fault(
        195, "verify_against shared_list archive", [
        (PREPARE + "source_sidecars.py", "if _is_shared(attempt, entry):", "if False:")]),
    "a marker after a cron slot is not noticed": Fault(
        13, "service cron wait_for late_sidecar", [
        ("engine/rule_scheduler.py", "        self._revisit_between_scans()\n", ""),
        ("engine/rule_scheduler.py", "self._revisit_at if self._needs_revisits else None", "None"),
        ("app/status.py", "self._why_marker(transfer, rule)", "transfer.cause")]),
    "a marker replaces an output": Fault(
        111, "unzip marker if_exists", [
        (DELIVER + "name_conflicts.py", "delivery.is_sidecar and self._is_output()", "False")]),
    "a .sha256 file holds an MD5": Fault(
        8, "checksum", [
        (PIPELINE + "checksums.py",
         'suffix if suffix in ALGORITHMS.values() else "md5"', '"md5"')]),
    "two accounts at one address are one destination": Fault(
        419, "one_address shared_source", [
        ("engine/registration.py", "places.address_of_account(options.path.connection)",
          "places.of(options.path).address")]),
    "an account is known by its connection's name": Fault(
        376, "one_address respell_destination outage", [
        ("engine/places.py", "_account_name(ascii(_spelled_out(ours)), address)",
         "connection")]),
    "a deleting rule spares a file that its rename has redated": Fault(
        346, "deleting redating_rename old_date remote_source", [
        ("backends/renaming.py", "if not back or back.size", "if True or back.size")]),
    "a file of unknown size that is too young is left for good": Fault(
        677, "older_than no_sizes remote_source", [
        (PIPELINE + "preparation.py", '"it is not old enough"',
         '"it is not old enough", for_good=transfer.size is None')]),
    "retry answers the doubts of a skipped file": Fault(
        4535, "give_up posts cut", [
        ("engine/actions.py", 'if transfer.state == "in_doubt":',
         'if transfer.state in ("in_doubt", "done"):')]),
    "a fragment counts as an equivalent destination's copy": Fault(
        26263, "divided_fragment remove_source", [
        (PIPELINE + "process.py", "half_made.pass_on(attempt, ready[attempt].outputs)", "pass")]),
    "retention knows a file by only one spelling": Fault(
        12931, "retention put_back respell_destination", [
        ("engine/later_uses.py", "if is_shared or spelling ==", "if spelling ==")]),
    "a companion is removed once with is taken out": Fault(
        8130, "with drop_with outage remove_source", [
        (PIPELINE + "process.py", " or (attempt.deliveries and attempt.is_exposed)", "")]),
    "a bundle has inherited members twice": Fault(
        787, "bundle split resend", [
        ("journal/members.py", "AND members.rule =\"", "AND 0 <\"")]),
    "a resent manifest has lost its lines": Fault(
        5932, "manifest keep_history resend", [
        ("journal/aging.py", '" WHERE transfer = transfers.id)"\n    " OR EXISTS (SELECT 1 FROM tr',
         '" WHERE 1 = 0)"\n    " OR EXISTS (SELECT 1 FROM tr')]),
    "a file is skipped while its bundle is sent": Fault(
        314, "bundle withdraw", [
        ("engine/actions.py", "if parent.claim:", "if False:")]),
    "a skipped bundle stays in the state folder": Fault(
        274, "bundle give_up outage two_destinations", [
        ("engine/worker.py", "generated.sweep(journal)\n    parents", "parents")]),
    "a file that has gone out alone goes again in a bundle": Fault(
        1535, "add_bundle outage two_destinations", [
        (PIPELINE + "preparation.py", 'if any(it.role == "output" and', "if any(False and")]),
    "a split rule lists its files again": Fault(
        298, "manifest split", [
        (PREPARE + "inheritance.py", "if attempt.context.manifests:", "if False:")]),
    "a version that skip --all has given up counts as delivered": Fault(
        1790, "deleting skip_all new_version", [
        ("engine/actions.py", "if it.outcome and not it.claim)", "if it.removal_wait)"),
        ("engine/next_version.py", "return has_changed and", "return False and")]),
    "a resent pair replaces another pair's companion": Fault(
        168, "with put_back resend", [
        (DELIVER + "name_conflicts.py", "(earlier.md5, last.member)",
         "(earlier.md5, self._delivery.member)")]),
    "a scan that outlasts a reload starts work": Fault(
        1910, "service disable", [
        ("engine/rule_scheduler.py", "if self.is_ending:  # A reload", "if False:  # A reload")]),
    "a cron run that a kill cuts short is not reported": Fault(
        192, "service cron report", [
        ("engine/rule_scheduler.py", "self.run.store()", "pass")]),
    "a file waits unreported for a disabled rule's bundle": Fault(
        187, "bundle split disable", [
        (PREPARE + "repeats.py", "elif not owner.rule.enabled:", "elif False:")]),
    "a file is removed that a deleted rule still owes": Fault(
        211, "delete_rule shared_source remove_source outage", [
        (REMOVE + "sharing.py", "for theirs in () if verdict.objection else others:",
         "for theirs in ():")]),
    "a file is quarantined for a line in another letter case": Fault(
        5621, "other_case verify_against shared_list late_sidecar", [
        (PREPARE + "source_sidecars.py", "if shared_list and", "if False and")]),
    "a file that is renamed to another letter case goes under both names": Fault(
        17934, "other_case remote_source", [
        (PIPELINE + "preparation.py",
         "is_fresh and not may_be_respelled", "is_fresh")]),
    "pairs whose names differ only in letter case are crossed": Fault(
        698, "other_case with", [
        (PIPELINE + "groups/companions.py", "return free.get(wanted)",
         "return next(reversed(free.values()), None)")]),
    "a recipient who has the file gets it again": Fault(
        96, "mails", [
        (DELIVER + "target_writer.py", "delivery.note_handle(earlier.handle)", "pass")]),
    "an accepted doubt covers the refused recipients": Fault(
        161, "mails kill", [
        ("core/delivery.py", "if self.has_reached_some and PERHAPS in self.handle:", "if False:")]),
    "the service waits for the times of the earlier clock": Fault(
        1914, "set_clock_back service", [
        ("engine/rule_scheduler.py",
         "self._clock.since_last_call() < -_CLOCK_TOLERANCE", "False")]),
    "a source stays until the earlier clock's time": Fault(
        640, "set_clock_back remote_source remove_source", [
        (REMOVE + "removal.py", "transfer.limit_quiet(time.time() + QUIET_SECONDS)", "pass")]),
    "a run sends a file that only later rules take": Fault(
        460, "outdated_run", [
        (PREPARE + "deselected.py", "found_at == context.last_found_at",
         "found_at >= (context.last_found_at or 1e99)")]),
    "a former companion has no turn under order": Fault(
        1004082, "with drop_with order new_version", [
        ("journal/claims.py", 'f"(due IS NULL AND {OUTSIDE_ORDER})"', "OUTSIDE_ORDER")]),
    "a duplicate goes out after a crash in its archiving": Fault(
        1009587, "duplicates archive put_back kill", [
        (PIPELINE + "attempt.py", 'any(it.role == "output" and it.has_begun', "any(it.has_begun")]),
    "an old marker counts for an upload that is begun again": Fault(
        22, "abandoned_upload wait_for remote_source", [
        ("journal/transfers.py", "OR source_state = 'replaced' AND", "OR 1 = 0 AND")]),
}
# fmt: on


def _first_of(copy, seeds, *options):
    result = copy.python("-m", "tests.simulator", "--first", "--seeds", seeds, *options)
    assert not result.stderr, result.stderr
    # A crash of the edited code shows nothing about the fault.
    assert not result.stdout.startswith(("traceback", "internal-error")), result.stdout
    return result.stdout.splitlines()[0] if result.returncode else None


def first_failure(copy, fault):
    """Return what the simulator says of the first history that fails, or None if none does."""
    with ExitStack() as stack:
        for file, text, without in fault.edits:
            stack.enter_context(copy.edited(file, text, without))
        if failure := _first_of(copy, f"{fault.seed}:{fault.seed + 1}"):
            return failure
        failure = _first_of(copy, f"0:{MOST_SEEDS}", "--having", *fault.features.split())
    return failure and f"{failure} (record this seed)"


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

"""Checks each arrival, removal, command and log line against the promises, as it happens."""

import hashlib
import re

from tests.simulator import groups, routing
from tests.simulator.contents import holds_only_sidecars, parts_of
from tests.simulator.duties import duties_to, is_copied_to
from tests.simulator.kernel import AN_INSTANT, kernel
from tests.simulator.rules import SHARED_LIST
from tests.simulator.servers import FILEMOVER

_QUIET_SECONDS = 15 * 60
_KEEP_FOR = 3600
_OUTPUT_SIDECAR = re.compile(r"(.+?)\.(?:ok|out\.(md5|sha256))")
_CHECKSUM_FAILURE = re.compile(rf"{SHARED_LIST} (says|has no)")
_ANY_SIDECAR = re.compile(rf"\.(ok|done|md5|sha256|mft)|{SHARED_LIST}", re.IGNORECASE)


def check_arrival(ledger, arrival):
    writers = ledger.writers_of(arrival.place)
    is_output = arrival.place.role in ("out", "mid")
    for part in arrival.parts:
        if part.is_whole:
            _check_route(ledger, arrival, part.number, writers)
            _check_count(ledger, arrival, part.number, writers)
        elif is_output and _can_know_when_whole(writers, ledger, part.number):
            ledger.violate("partial-delivered", f"{arrival} is a fragment")
        if arrival.place.role == "quarantine" and _is_sound(ledger, arrival, part, writers):
            ledger.violate("sound-file-quarantined", str(arrival))
    if arrival.parts:
        return
    if not is_output:
        _check_archived_list(ledger, arrival, writers)
    elif sidecar := _OUTPUT_SIDECAR.fullmatch(arrival.path):
        _check_sidecar(ledger, arrival, *sidecar.groups())
    elif not (
        _ANY_SIDECAR.search(arrival.path) or _is_bundle_of_sidecars(ledger, arrival, writers)
    ):
        ledger.violate("garbled-output", f"{arrival} holds {arrival.data[:40]}")


def _is_bundle_of_sidecars(ledger, arrival, writers):
    """Return True if a rule has bundled nothing but another rule's sidecars, as data."""
    unaware = (rule for rule, _ in writers if rule.bundles and not rule.sidecars)
    may_take_them = any(it.sidecars for rule in unaware for it in ledger.rules_reading(rule.source))
    return may_take_them and holds_only_sidecars(arrival.data)


def _can_know_when_whole(writers, ledger, number):
    """Return False if a stalled upload can look finished, as on a server without sidecars."""
    source = writers[0][0].source
    if source.role == "mid":
        return False  # The first rule of the chain has been judged for it.
    if source.server == "disk":
        return True
    # A rule that is new cannot know which version an old marker came with.
    is_edited = any(
        it.first_version < len(ledger.versions) - 1 for it in ledger.offers_of(number, source)
    )
    return all(rule.sidecars for rule, _ in writers) and not is_edited


def _is_sound(ledger, arrival, part, writers):
    if not part.is_whole or part.number in ledger.damaged or "_empty" in arrival.path:
        return False
    offers = ledger.offers_of(part.number, writers[0][0].source)
    if any(_predates_stale_checksum(ledger, each) for each in offers):
        return False
    # A marker with content of its own shares the fate of its file.
    name = arrival.path.rpartition("/")[2]
    return not any(rule.has_sidecar(name) or rule.has_companion(name) for rule, _ in writers)


def _predates_stale_checksum(ledger, offer):
    """Return True if a clock that was set back makes the last version's checksum look newer."""
    folder = offer.relative_path.removesuffix(offer.name)
    return kernel.set_back and any(
        each.came_at < offer.came_at < each.gone_at and each.file.mtime >= offer.file.mtime
        for name in (SHARED_LIST, f"{offer.name}.md5")
        for each in ledger.offers_at(offer.place, folder + name)
        if offer.place.server == "disk" and offer.name.encode() in each.file.data
    )


def _check_route(ledger, arrival, number, writers):
    """Check that one version of the rules both takes the file and sends it to this place."""
    if arrival.place.role not in ("out", "mid") or any(it == number for _, it in ledger.resends):
        return
    sources = dict.fromkeys(rule.source for rule, _ in writers)
    offers = [offer for source in sources for offer in ledger.offers_of(number, source)]
    for offer in offers:
        rules = (rule for version in ledger.versions[offer.first_version :] for rule in version)
        if any(it.matches_file(offer) and arrival.place in it.places_for(offer) for it in rules):
            return
    if offers:
        ledger.violate("misrouted", f"no rule sends {offers[0]} to {arrival}")


def _check_count(ledger, arrival, number, writers):
    copies = ledger.copies_of(number, arrival.place)
    if len(copies) == 1 and arrival.place.role != "mid":
        return
    if any(keys.get("if_in_doubt") == "resend" for _, keys in writers):
        return
    offered = 0
    for source in dict.fromkeys(rule.source for rule, _ in writers):
        for offer in ledger.offers_of(number, source):
            offered += offer.counts_as_new * _most_routes(ledger, offer, arrival.place)
    is_plain = len(ledger.versions) == 1 and not any(rule.companions for rule, _ in writers)
    is_plain = is_plain and "_empty" not in arrival.path  # Empty files are not compared.
    if is_plain and all(rule.keys.get("duplicates") == "skip" for rule, _ in writers):
        offered = min(offered, len(writers)) if arrival.place.role == "out" else offered
    resent = sum(ledger.resends[it, number] for it in {rule.family for rule, _ in writers})
    if len(copies) > max(offered, 1) * (1 + resent):
        ledger.violate("duplicate", f"{arrival} has arrived {len(copies)} times")
    elif groups.resent_alone(ledger, number):
        return  # A file whose bundle is forgotten joins a new one, which has a name of its own.
    elif offered == 1 and resent and _is_beside_own_copy(arrival, copies, writers):
        ledger.violate("resent-beside-copy", f"{arrival} is still there as {copies[0].path}")


def _most_routes(ledger, offer, place):
    """Return how many of the rules' destinations, at most, send the file to one place."""
    if place.role in ("archive", "quarantine"):
        # Each rule keeps a copy, and another if the file is also the marker of a second file.
        writers = ledger.writers_of(place)
        is_marker = any(it.has_sidecar(offer.name) or it.companions for it, _ in writers)
        return 99 if is_marker else len({rule.family for rule, _ in writers})
    return max(
        sum(rule.places_for(offer).count(place) for rule in routing.rules_taking(rules, offer))
        for rules in ledger.versions[offer.first_version :]
    )


def _is_beside_own_copy(arrival, copies, writers):
    can_compare = all(keys.get("verify", "md5") == "md5" for _, keys in writers)
    # A companion has its lead's number and time, and gets its own once `with` is taken out.
    forms = {str((it.keys.get("steps"), keys.get("steps"), it.companions)) for it, keys in writers}
    return (
        can_compare
        and len(forms) == 1
        and any(each.gone_at > kernel.now and each.path != arrival.path for each in copies)
    )


def _check_archived_list(ledger, arrival, writers):
    if SHARED_LIST not in arrival.path or arrival.place.role != "archive":
        return
    if any(keys.keys() & {"keep_for", "keep_last"} for _, keys in writers):
        return
    if any(line["event"] == "history_pruned" for line in ledger.log):
        return  # The file that brought the first copy may be forgotten.
    same = [
        it
        for it in ledger.arrivals.values()
        if (it.place, it.data) == (arrival.place, arrival.data)
    ]
    # An archive that is spelled another way gets the list again.
    archives = {(rule.name, rule.keys["from"], str(keys.get("path"))) for rule, keys in writers}
    if len(same) > ledger.sidecar_writes[arrival.data] * len(archives):
        ledger.violate("list-archived-again", f"{arrival} is copy {len(same)} of one version")


def _check_sidecar(ledger, arrival, output_path, algorithm):
    outputs = [
        each
        for each in ledger.arrivals.values()
        if (each.place, each.path) == (arrival.place, output_path)
    ]
    if not outputs:
        ledger.violate("marker-before-file", f"{arrival} has come without its file")
    elif algorithm and not any(map(ledger.is_encrypted_anew, outputs)):
        digests = [hashlib.new(algorithm, each.data).hexdigest().encode() for each in outputs]
        if arrival.data.split()[0] not in digests:
            ledger.violate("wrong-checksum", f"{arrival} is not its file's {algorithm}")


def check_removal(ledger, server, file, successor):
    """Check a file that filemover has just deleted, or replaced with `successor`."""
    place = routing.place_of(server.name, file.path)
    offer = ledger.offers.get(file)
    if successor and "overwriting_rename" in server.habits:
        return  # Such a server cannot refuse a name that is taken after the check.
    if offer and not offer.is_visible and kernel.now - offer.came_at < AN_INSTANT:
        return  # The file came, with the same size and second, just before the deletion.
    if offer and not successor:
        ledger.removed_sources.append(offer)
        check_source_removal(ledger, offer)
    elif not (file.author == FILEMOVER and file.is_open):
        _check_removal_at_target(ledger, place, file, successor)


def check_source_removal(ledger, offer):
    rules = ledger.rules_reading(offer.place)
    is_sidecar = any(rule.has_sidecar(offer.name) for rule in rules)
    if is_sidecar and not groups.may_be_deleted(ledger, offer):
        _check_sidecar_removal(ledger, offer)
    if not offer.numbers:
        return
    duties = duties_to(ledger, offer)
    is_quarantined = is_copied_to("quarantine", ledger, offer)
    if groups.may_be_deleted(ledger, offer):
        is_unknown = offer.file.is_open or not offer.is_visible
        for duty in () if is_quarantined or is_unknown else duties:
            if duty.is_constant and (unmet := duty.unmet()):
                ledger.violate("lost", f"{offer} is deleted, but {duty.family} owes {unmet}")
    elif not duties and _is_accepted(ledger, offer, rules):
        return  # A new version of a held file is held too, although no rule takes it.
    elif not (is_sidecar or is_quarantined or any(duty.may_remove for duty in duties)):
        ledger.violate("kept-source-removed", f"no rule removes {offer}")
    elif offer.file.data not in offer.states:
        return  # Its writer woke up between the last look and the deletion.
    elif not all(part.is_whole for part in parts_of(offer.path, offer.file.data)):
        _check_unfinished_removal(ledger, offer, duties)
    elif not is_quarantined:
        _check_duties(ledger, offer, duties, is_sidecar)


def _is_accepted(ledger, offer, rules):
    """Return True if the operator has delivered the file by hand, for a rule that removes."""
    families = {rule.family for rule in rules if rule.removes}
    return any(it in families and n in offer.numbers for it, n in ledger.delivered_by_hand)


def _check_duties(ledger, offer, duties, is_sidecar):
    for duty in duties:
        is_held = duty.family in offer.failing_under and not duty.is_given_up
        if (duty.is_constant or is_held) and (unmet := duty.unmet()):
            kind = "marker-data-lost" if is_sidecar else "lost"
            ledger.violate(kind, f"{offer} is removed, but {duty.family} owes {unmet}")
        elif duty.is_constant and not duty.may_remove:
            ledger.violate("kept-source-removed", f"{duty.family} keeps {offer}")
    is_lost = all(duty.unmet() for duty in duties) or _has_gone_nowhere(ledger, offer, duties)
    if is_lost and not is_sidecar:
        ledger.violate("lost", f"{offer} is removed, but no rule has delivered it")


def _has_gone_nowhere(ledger, offer, duties):
    """Return True if nobody has had the content. Edits can leave no destination that is owed it."""
    copies = (it for it in ledger.arrivals.values() if any(map(it.holds, offer.numbers)))
    rules = [rule for duty in duties for rule in duty.rules]
    has_commands = any(
        "after" in it.keys or ("before" in it.keys and not it.bundles) for it in rules
    )
    is_excused = has_commands or any(each.is_delivered_by_hand for each in duties)
    return bool(offer.file.data) and not (is_excused or any(copies))


def _check_unfinished_removal(ledger, offer, duties):
    """Allow an open file's removal only after a long silence, or the rule's own readiness test."""
    has_own_test = any("settle" in rule.keys or rule.sidecars for it in duties for rule in it.rules)
    is_quiet = kernel.now - offer.since >= _QUIET_SECONDS
    if offer.file.is_open and not (has_own_test or is_quiet):
        ledger.violate("unfinished-file-removed", f"{offer} is still being written")


def _check_sidecar_removal(ledger, sidecar):
    if not sidecar.name.endswith(".md5") or sidecar.place.role != "in":
        return
    files = ledger.offers_at(sidecar.place, sidecar.relative_path.removesuffix(".md5"))
    if files[-1].gone_by == "producer":
        return  # It is archived only with its file.
    duties = duties_to(ledger, files[-1])
    must_keep = any(
        it.is_constant and it.archives and it.always_has("verify_against") for it in duties
    )
    if must_keep and not any(is_copied_to(it, ledger, sidecar) for it in ("archive", "quarantine")):
        ledger.violate("checksum-not-archived", f"{sidecar} is removed")


def _check_removal_at_target(ledger, place, file, successor):
    writers = ledger.writers_of(place)
    arrival = ledger.arrivals.get(file)
    if arrival and not arrival.parts:
        return
    policies = {keys.get("if_exists") for _, keys in writers}
    keys = {key for _, each in writers for key in each}
    what = f"{place.server}:{file.path}"
    if not successor:
        reasons = {"clear", "keep_for", "keep_last"} if arrival else {"clear"}
        if not keys & reasons:
            ledger.violate("copy-removed" if arrival else "foreign-file-touched", what)
        elif arrival and "clear" not in keys and all("keep_for" in it for _, it in writers):
            _check_expiry(ledger, arrival)
    elif not arrival:
        if "replace" not in policies:
            ledger.violate("foreign-file-touched", f"{what} is replaced")
    elif file.path.endswith(".ok") and not (successor.data or successor.is_open):
        ledger.violate("marker-replaced-output", what)
    elif "replace" not in policies and not _is_newer_version(ledger, arrival, successor, writers):
        ledger.violate("copy-replaced", what)


def _check_expiry(ledger, arrival):
    if kernel.now - arrival.at < _KEEP_FOR:
        ledger.violate("pruned-early", str(arrival))
    arrival.gone_at, arrival.was_kept_for = kernel.now, _KEEP_FOR
    # A later file with the same content may have been found to be there already.
    for offer in (it for it in ledger.removed_sources if any(map(arrival.holds, it.numbers))):
        duties = (each for each in duties_to(ledger, offer) if each.is_constant)
        is_recent = kernel.now - offer.since < _KEEP_FOR and offer.gone_by == FILEMOVER
        if is_recent and any(str(arrival.place) in each.unmet() for each in duties):
            ledger.violate("pruned-early", f"{arrival} was also the copy of {offer}")


def _is_newer_version(ledger, arrival, successor, writers):
    """Return True if a rule that keeps its sources has replaced its copy of an earlier version."""
    parts = parts_of(successor.path, successor.data)
    if {*parts} == {*arrival.parts} or not arrival.parts[0].is_whole:
        return True
    source = writers[0][0].source
    old, new = (
        {offer.path for part in each for offer in ledger.offers_of(part.number, source)}
        for each in (arrival.parts, parts)
    )
    return successor.is_open or bool(old & new and any(not rule.removes for rule, _ in writers))


def check_command(ledger, run):
    for number in run.numbers:
        runs = [it for it in ledger.commands if it[:2] == run[:2] and number in it.numbers]
        offers = ledger.offers_of(number, ledger.source_of(run.family))
        # A new bundle gets its commands, even if a file in it is a resent one.
        if len(runs) > sum(it.counts_as_new for it in offers) + groups.resent_alone(ledger, number):
            ledger.violate("command-repeated", f"{run.key} of {run.family} on content {number}")


def check_doubt(ledger, arrival):
    if arrival and arrival.gone_at > kernel.now:
        ledger.violate("needless-doubt", f"{arrival} is there, and whole")


def check_log_line(ledger, line):
    if line.get("remedy") == "please report this":
        ledger.violate("internal-error", line["cause"])
    # The producer's checksums are right, and at worst late.
    is_failure = line["event"] in ("retrying", "failed")
    if is_failure and _CHECKSUM_FAILURE.search(line["cause"]):
        offers = ledger.offers_at(ledger.source_of(ledger.families[line["rule"]]), line["file"])
        if not any(_predates_stale_checksum(ledger, each) for each in offers):
            ledger.violate("sound-file-failed", f"{line['file']}: {line['cause']}")
    if line["event"] == "cleared":
        _check_clearing(ledger, line)


def _check_clearing(ledger, line):
    """Check that a file has come since the run that last cleared the folder."""
    since = ledger.cleared_since.get((line["rule"], line["folder"]))
    rules = ledger.versions[-1]
    may_be_found_late = any({"older_than", "min_size"} & it.keys.keys() for it in rules)
    if since is None or len(ledger.versions) > 1 or may_be_found_late:
        return
    later = (it for it in ledger.offers.values() if it.came_at > since or len(it.states) > 1)
    if all(it.name.endswith((".done", ".md5")) for it in later):
        ledger.violate("cleared-without-new-file", line["folder"])


def check_resend_place(ledger, path, lines):
    """Check the lines that were logged while `resend --to` this path ran."""
    folder = re.search(r"out\d+|mid", path)[0]
    ids = {line["id"] for line in lines if line["event"] == "resend"}
    for line in lines:
        if line["event"] == "delivered" and line["id"] in ids and folder not in line["to"]:
            ledger.violate("resent-elsewhere", f"{line['to']} is not in {folder}")

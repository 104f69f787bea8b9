"""Says what is still wrong once the faults are healed and everyone has finished."""

from collections import Counter

from tests.simulator import groups, safety
from tests.simulator.contents import parts_of
from tests.simulator.duties import duties_to, is_copied_to
from tests.simulator.kernel import AN_INSTANT
from tests.simulator.ledger import Violation
from tests.simulator.producer import SECONDS_PER_REWRITE
from tests.simulator.routing import place_of, rules_taking
from tests.simulator.rules import SHARED_LIST
from tests.simulator.servers import FILEMOVER, is_temporary

LOSSES = {"superseded", "vanished"}


def outstanding(world, exit_status):
    """Yield the violations that a further pass might still put right."""
    ledger = world.ledger
    for offer in ledger.offers.values():
        if offer.numbers and offer.is_visible and not ledger.damaged & {*offer.numbers}:
            yield from _owed(world, offer, exit_status)
    if all(rule.runs_once for rule in ledger.versions[-1]):
        yield from _leftovers(world)
        yield from _missing_markers(ledger)
        yield from (Violation(*each) for each in groups.unlisted_outputs(ledger))
    # The last lines of the job log can be missing after a kill.
    if not ledger.kills:
        yield from _unreported_losses(ledger)


def stalled(world):
    """Yield what a service that reports no trouble has left undone, although it has had time."""
    rules = world.ledger.versions[-1]
    waits = ("older_than" in it.keys or it.keys.get("schedule") == "manual" for it in rules)
    if not any(waits):
        for kind, detail in outstanding(world, 0):
            if kind == "silently-undelivered":
                yield Violation("stalled", detail)


def _owed(world, offer, exit_status):
    ledger = world.ledger
    if offer.gone_by == "download":
        yield from _only_copy(world, offer)
    if offer.gone_by or not all(it.is_whole for it in parts_of(offer.path, offer.file.data)):
        return
    rules = rules_taking(ledger.versions[-1], offer)
    duties = [it for it in duties_to(ledger, offer) if any(rule in it.rules for rule in rules)]
    expected = [duty for duty in duties if _is_expected(ledger, offer, duty)]
    for duty in expected:
        if unmet := duty.unmet():
            kind = "stuck" if exit_status else "silently-undelivered"
            yield Violation(kind, f"{duty.family} still owes {offer} to {unmet}")
    if duties and expected == duties and all(_always_removes(it, offer) for it in duties):
        is_sidecar = any(it.has_sidecar(offer.name) for it in ledger.rules_reading(offer.place))
        # A rule that is disabled keeps the files that it had begun.
        is_held = not all(it.runs_once for it in ledger.versions[-1] if it.source == offer.place)
        if not (is_sidecar or is_held) and len(duties) == len(duties_to(ledger, offer)):
            yield Violation("source-not-removed", str(offer))


def _always_removes(duty, offer):
    return all(rule.removes and rule.places_for(offer) for rule in duty.rules)


def _is_expected(ledger, offer, duty):
    """Return False if the rules or the operator want the file to stay undelivered."""
    if duty.is_given_up or not all(rule.runs_once for rule in duty.rules_now):
        return False
    if not offer.file.data and any(rule.keys.get("empty") == "fail" for rule in duty.rules):
        return False
    if is_copied_to("quarantine", ledger, offer) or _may_be_left(ledger, offer, duty):
        return False
    if _lost_its_marker(ledger, offer, duty) or _lacks_its_partner(ledger, offer, duty):
        return False
    if _was_tidied_around(ledger, offer, duty):
        return False
    # If the first rule of a chain gave a file up halfway, its marker never comes.
    is_fed = any(it.family == "first" and it.runs_once for it in ledger.versions[-1])
    is_cut_off = ledger.given_up or ledger.delivered_by_hand or not is_fed
    return not (offer.place.role == "mid" and duty.rules[0].sidecars and is_cut_off)


def _lacks_its_partner(ledger, offer, duty):
    """Return True for a companion, which goes only with its lead, and for a lead without one."""
    if not any(rule.companions for rule in duty.rules):
        return False
    versions = ledger.offers_at(offer.place, f"{offer.relative_path.partition('.')[0]}.xml")
    if offer.name.endswith(".xml") or not versions or versions[-1].gone_by:
        return True
    duties = [each for each in duties_to(ledger, versions[-1]) if each.family == duty.family]
    return not any(each.unmet() and not each.is_given_up for each in duties)


def has_lost_its_marker(ledger, family, relative_path):
    """Return True if a file waits in vain, since filemover has rightly removed its marker."""
    return any(
        _lost_its_marker(ledger, offer, duty) or _was_tidied_around(ledger, offer, duty)
        for offer in ledger.offers_at(ledger.source_of(family), relative_path)[-1:]
        for duty in duties_to(ledger, offer)
        if duty.family == family
    )


def _lost_its_marker(ledger, offer, duty):
    """Return True if the file's marker was removed as data while an edit excluded the file."""
    markers = ledger.offers_at(offer.place, f"{offer.relative_path.partition('.')[0]}.xml")
    markers = markers[-1:]
    for template in {each for rule in duty.rules for each in rule.sidecars if "stem" not in each}:
        folder = offer.relative_path.removesuffix(offer.name)
        last = ledger.offers_at(offer.place, folder + template.format(name=offer.name))[-1:]
        markers += [each for each in last if duties_to(ledger, each)]
    is_gone = any(each is not offer and each.gone_by == FILEMOVER for each in markers)
    return is_gone and not duty.is_constant and duty.family not in offer.failing_under


def _was_tidied_around(ledger, offer, duty):
    """Return True if a sidecar was deleted as old, while no rule said that it is one."""
    if all(any(it.family == duty.family for it in rules) for rules in ledger.versions):
        return False
    return any(
        groups.may_be_deleted(ledger, each)
        and any(rule.has_sidecar(each.name) for rule in duty.rules)
        and each.name.partition(".")[0] in (offer.name.partition(".")[0], SHARED_LIST)
        for each in ledger.removed_sources
    )


def _may_be_left(ledger, offer, duty):
    policies = {keys.get("if_exists") for rule in duty.rules for _, keys in rule.targets}
    # The last lines of the job log can be missing after a kill.
    is_logged = ledger.kills or ledger.logged(("left",), offer.relative_path)
    return bool(policies & {"leave", "replace"} and is_logged)


def _only_copy(world, offer):
    ledger = world.ledger
    if ledger.kills:
        return  # A file that is handed out once is lost if filemover dies with the only copy.
    versions = ledger.offers_at(offer.place, offer.relative_path)
    is_followed = any(
        0 < it.came_at - offer.gone_at < SECONDS_PER_REWRITE + AN_INSTANT for it in versions
    )
    if is_followed and ledger.logged(("superseded",), offer.relative_path):
        return  # The next version came before filemover looked again, so it seems overwritten.
    is_kept = any(path.read_bytes() == offer.file.data for path in world.host.state_files())
    if is_kept or is_copied_to("quarantine", ledger, offer):
        return
    for duty in duties_to(ledger, offer):
        if duty.is_constant and not duty.is_given_up and (unmet := duty.unmet()):
            yield Violation("only-copy-lost", f"{duty.family} owes {offer} to {unmet}")


def _leftovers(world):
    ledger = world.ledger
    if not any(line["event"] == "leftover" for line in ledger.log):
        for server in world.servers.values():
            for name in (*filter(is_temporary, server.files), *server.uploads):
                if not _is_from_ended_retention(ledger, place_of(server.name, name), name):
                    yield Violation("leftover", f"{server.name}:{name}")
    for path in world.host.spooled():
        yield Violation("leftover-in-spool", path.name)


def _is_from_ended_retention(ledger, place, name):
    """Return True if pruning was cut short there, and no rule prunes that place any more."""

    def prunes(rules):
        targets = (keys for rule in rules for it, keys in rule.targets if it == place)
        return any(keys.keys() & {"keep_for", "keep_last"} for keys in targets)

    return name.endswith(".gone") and prunes(ledger.all_rules()) and not prunes(ledger.versions[-1])


def _missing_markers(ledger):
    if ledger.given_up or ledger.delivered_by_hand or len(ledger.versions) > 1:
        return
    if "resending" in (events := {line["event"] for line in ledger.log}) and events & LOSSES:
        return  # No marker may follow a copy that was in doubt, and could not be made again.
    for output in ledger.arrivals.values():
        writers = ledger.writers_of(output.place)
        # A file that has a marker's name makes the markers of its zip fail.
        is_plain = len(output.parts) == 1 and not output.path.endswith(".ok")
        # A power cut empties an unflushed file, which leaves a marker in place as it was.
        may_be_emptied = ledger.power_cuts and any("atomic" in keys for _, keys in writers)
        is_plain = is_plain and not ledger.is_half_mailed_for_good(output)
        if is_plain and not may_be_emptied and all("marker" in keys for _, keys in writers):
            marker = (output.place, f"{output.path}.ok")
            markers = [it for it in ledger.arrivals.values() if (it.place, it.path) == marker]
            left = (it.get("to", "") for it in ledger.log if it["event"] == "left")
            is_left = any(each.endswith(marker[1]) for each in left)
            if not (is_left or any(each.gone_at >= output.at for each in markers)):
                yield Violation("marker-missing", str(output))


def final_faults(world):
    """Yield the violations that only the whole history shows."""
    ledger = world.ledger
    if ledger.power_cuts:
        # A copy that was there when its source went may have been dropped since.
        for offer in ledger.removed_sources:
            if offer.gone_by == FILEMOVER and not offer.file.is_open:
                safety.check_source_removal(ledger, offer)
    else:
        yield from _excess_doubts(world)
    if not ledger.kills:
        yield from _unlogged_removals(world)
        yield from _redated_sources(world)


def _redated_sources(world):
    """Yield the old files that a deleting rule has only made young again, by renaming them."""
    ledger, source = world.ledger, world.source
    if source.lost_replies or "no_sizes" in source.habits or not ledger.has_deleting_rule:
        return
    for offer in ledger.offers.values():
        is_only = ledger.offers_at(offer.place, offer.relative_path) == [offer]
        is_redated = len(offer.states) > 1 and len({*offer.states}) == 1
        is_old = offer.mtime < offer.came_at and groups.may_be_deleted(ledger, offer)
        if is_only and is_redated and is_old and not offer.gone_by:
            yield Violation("old-file-not-deleted", str(offer))


def _excess_doubts(world):
    ledger, servers = world.ledger, world.servers.values()
    writes_in_place = any("atomic" in keys for it in ledger.all_rules() for _, keys in it.targets)
    if writes_in_place and world.consumer.has_taken_files:
        return  # Such a file can be taken before it is verified.
    in_flight = ledger.threads_killed + sum(server.lost_replies for server in servers)
    if (doubts := len(ledger.doubts.keys() - ledger.inheriting)) > in_flight:
        detail = f"{doubts} files, with {in_flight} requests in flight"
        yield Violation("too-many-in-doubt", detail)
    # A thread has one request in flight, so at most one of its files can be in doubt.
    threads = Counter(each.acknowledged_to for each in {*ledger.doubts.values()} if each)
    if any(thread and files > thread.process.was_killed for thread, files in threads.items()):
        yield Violation("too-many-in-doubt", "the server had confirmed them")


def _unlogged_removals(world):
    ledger = world.ledger
    # A removal is logged when it is known to have happened.
    if any(server.lost_replies for server in world.servers.values()):
        return
    logged = " ".join(str(line) for line in ledger.log if line["event"] == "removed")
    for offer in ledger.removed_sources:
        is_rewritten_marker = offer.file.author == FILEMOVER and not offer.numbers
        if offer.name.lower() not in logged.lower() and not is_rewritten_marker:
            yield Violation("removal-not-logged", str(offer))


def _unreported_losses(ledger):
    if len(ledger.versions) > 1:
        return
    for offer in ledger.offers.values():
        if offer.gone_by != "producer" or not offer.numbers:
            continue
        known_to = offer.failing_under | (offer.queued_under if offer.was_replaced else set())
        versions = ledger.offers_at(offer.place, offer.relative_path)
        is_back = any(each is not offer and each.numbers == offer.numbers for each in versions)
        if is_back or not all(each.is_known for each in versions):
            continue
        for duty in duties_to(ledger, offer):
            is_lost = duty.family in known_to and _is_expected(ledger, offer, duty) and duty.unmet()
            if is_lost and not ledger.logged(LOSSES, offer.relative_path):
                yield Violation("loss-not-reported", f"{offer} under {duty.family}")


def untrue_status(world, status):
    """Yield a violation for each file that is said to lack a marker which is there."""
    for rule_status in status["rules"]:
        rule = next(
            (it for it in world.ledger.versions[-1] if it.name == rule_status["rule"]), None
        )
        if not rule or not rule.is_enabled or rule.keys.get("schedule") == "manual":
            continue
        files = world.servers[rule.source.server].files
        for file in (each for group in rule_status["unfinished"] for each in group["first"]):
            marker = f"{file['file'].rpartition('/')[2]}.done is not there"
            if marker in file["why"] and f"in/{file['file']}.done" in files:
                yield Violation("status-untrue", f"{rule.name}: {file['why']}")

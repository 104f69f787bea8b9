"""Draws bundles, pairs, manifests, numbers and limits, and checks what only they promise."""

import csv
import hashlib
import math
import re
from collections import Counter

from tests.simulator.contents import PASSWORD, has_password
from tests.simulator.kernel import kernel

TIDY = "tidy"
"""The rule that deletes old files. No edit touches it, and it owes nothing to any file."""
OLD_SECONDS = 3600
LARGEST = 200

_DAY = 86400
_SOURCE_NAME = re.compile(r"(?:pay|inv)_(?:empty)?(\d+)", re.IGNORECASE)
_NUMBERED = re.compile(r"(?:.*/)?n(\d+)-")


def draw_group_keys(rule, wants, random):
    """Add the keys that choose files by size, age and content, and those that number them."""
    if wants("older_than"):
        rule["older_than"] = f"{OLD_SECONDS}s"
    if wants("sizes"):
        rule |= {"min_size": "1B", "max_size": f"{LARGEST}B"}
    if wants("duplicates"):
        rule["duplicates"] = random.choice(("hold", "skip"))
    if wants("remove_empty_folders"):
        rule["remove_empty_folders"] = "true"
    if wants("seq"):
        rule["steps"] = [*rule.get("steps", ()), {"rename": "n{seq}-{name}"}]
        rule["sequence"] = {"start": "5", "reset": random.choice(("never", "monthly"))}


def draw_bundle(name, wants, random):
    suffix = random.choice((".txt", ".bin") if wants("joined") else (".zip", ".tar"))
    options = {"name": f"{name}-{{seq}}{suffix}", "quiet": "20s"}
    if suffix == ".zip" and wants("password", 0.4):
        options["password"] = PASSWORD
    return {"bundle": options | random.choice(({}, {"max_files": "2"}, {"max_size": "60B"}))}


def deleting_rule(source):
    keys = {"from": source, "recursive": "true", "retries": "0", "settle": "0s"}
    return keys | {"older_than": f"{OLD_SECONDS}s", "remove_source": "true"}


def may_be_deleted(ledger, offer):
    is_old = kernel.now - offer.mtime >= OLD_SECONDS - 1  # A server may drop the fraction.
    if ledger.has_deleting_rule and offer.place.role == "in":
        return is_old
    # An edit that takes out a rule's last destination can make it a deleting rule.
    rules = (rule for version in ledger.versions[offer.first_version :] for rule in version)
    return is_old and any(rule.only_deletes and rule.matches_file(offer) for rule in rules)


def check_arrival(ledger, arrival, writers):
    if arrival.path.endswith(".mft"):
        _check_manifest(ledger, arrival)
    elif arrival.parts and arrival.place.role == "out":
        _check_number(ledger, arrival)
        _check_password(ledger, arrival)
        check_not_withdrawn(ledger, arrival)
        for part in arrival.parts:
            offers = ledger.offers_of(part.number, writers[0][0].source)
            if arrival.parts.count(part) > len(offers) + resent_alone(ledger, part.number) > 0:
                ledger.violate("twice-in-bundle", str(arrival))
            if offers and all("older_than" in rule.keys for rule, _ in writers):
                _check_age(ledger, arrival, offers)
            if offers and all(rule.companions for rule, _ in writers):
                _check_companion(ledger, arrival, offers[0])


def resent_alone(ledger, number):
    """Return how often a bundling rule has resent this content's own file, and not its bundle."""
    bundling = {rule.name for rule in ledger.all_rules() if rule.bundles}
    paths = {it.relative_path for it in ledger.offers.values() if number in it.numbers}
    lines = (it for it in ledger.log if it["event"] == "resend" and it["rule"] in bundling)
    return sum(line["file"] in paths for line in lines)


def check_not_withdrawn(ledger, arrival):
    """Check that an output holds no file which the operator has taken out of its bundle."""
    writers = ledger.writers_of(arrival.place)
    if arrival.place.role != "out" or len(ledger.versions) > 1 or ledger.resends:
        return
    for number, _ in arrival.parts:
        is_withdrawn = all((rule.family, number) in ledger.withdrawn for rule, _ in writers)
        if is_withdrawn and len(ledger.offers_of(number, writers[0][0].source)) == 1:
            ledger.violate("skipped-file-delivered", str(arrival))


def _check_password(ledger, arrival):
    """Check the rules in force. A copy that was staged before an edit is published as it is."""
    if ledger.kills or any(
        line["event"] == "in_doubt" or line.get("step") == "publish" for line in ledger.log
    ):
        return
    rules = [rule for version in ledger.versions[ledger.oldest_in_force :] for rule in version]
    writers = [rule for rule in rules if any(it == arrival.place for it, _ in rule.targets)]
    if writers and all(it.has_password for it in writers) and not has_password(arrival.data):
        ledger.violate("sent-in-the-clear", str(arrival))


def _check_age(ledger, arrival, offers):
    if all(kernel.now - each.mtime < OLD_SECONDS - 1 for each in offers):
        ledger.violate("too-young", str(arrival))


def _check_companion(ledger, arrival, lead):
    if lead.name.endswith(".xml"):
        return
    versions = ledger.offers_at(lead.place, f"{lead.relative_path.partition('.')[0]}.xml")
    if not versions or versions[-1].came_at > lead.came_at + 2:
        # Its own companion is late, so one in another letter case will do.
        wanted = f"{lead.path.partition('.')[0]}.xml".lower()
        versions = [it for it in ledger.offers.values() if it.path.lower() == wanted]
    numbers = {number for offer in versions for number in offer.numbers}
    is_excused = ledger.delivered_by_hand or len(ledger.versions) > 1 or ledger.power_cuts
    is_left = any(line["event"] == "left" for line in ledger.log)
    if not (is_excused or is_left or any(ledger.copies_of(it, arrival.place) for it in numbers)):
        ledger.violate("lead-before-companion", str(arrival))


def _check_number(ledger, arrival):
    """Check that a number names only one source file. Each half of a split rule counts anew."""
    if len(ledger.versions) > 1 or not (own := _NUMBERED.match(arrival.path)):
        return
    here = (it for it in ledger.arrivals.values() if it.place == arrival.place and it.parts)
    same = [it for it in here if (found := _NUMBERED.match(it.path)) and found[1] == own[1]]
    # A history begins on the first of a month, so two days back there is another month's count.
    is_monthly = any("monthly" in str(it.keys) for it, _ in ledger.writers_of(arrival.place))
    counts = 2 if is_monthly and kernel.set_back > _DAY else 1
    if len({*map(_source_number, same)}) > counts:
        ledger.violate("number-reused", " and ".join(map(str, same)))


def _source_number(arrival):
    found = _SOURCE_NAME.search(arrival.path)
    return found and found[1]


def _listed(manifest):
    return {row["md5"] for row in csv.DictReader(manifest.data.decode().splitlines())}


def _md5(arrival):
    return hashlib.md5(arrival.data).hexdigest()


def _lists_outputs(ledger, place):
    return not any(rule.bundles for rule, _ in ledger.writers_of(place))


def _check_manifest(ledger, manifest):
    copies = (each for each in ledger.arrivals.values() if each.data == manifest.data)
    is_resent = any(it["event"] == "resend" and it["file"].endswith(".mft") for it in ledger.log)
    if is_resent and next(copies).place != manifest.place:
        return  # The operator has sent one destination's manifest to another.
    here = [each for each in ledger.arrivals.values() if each.place == manifest.place]
    unknown = len(_listed(manifest) - {*map(_md5, here)})
    if _lists_outputs(ledger, manifest.place) and unknown > sum(
        map(ledger.is_encrypted_anew, here)
    ):
        ledger.violate("manifest-before-file", str(manifest))
    if not _listed(manifest):
        ledger.violate("empty-manifest", str(manifest))
    _check_listed_once(ledger, manifest)


def _check_listed_once(ledger, manifest):
    """Check that a file which has come once, and has been sent once, is in only one manifest."""
    writers = ledger.writers_of(manifest.place)
    if ledger.power_cuts or any(it["event"] in ("resend", "resending") for it in ledger.log):
        return
    here = [each for each in ledger.arrivals.values() if each.place == manifest.place]
    listed = Counter(md5 for it in here if it.path.endswith(".mft") for md5 in _listed(it))
    sent = Counter(map(_md5, here))
    for output in (it for it in here if it.parts and listed[_md5(it)] > sent[_md5(it)]):
        offers = ledger.offers_of(output.parts[0].number, writers[0][0].source)
        if len(offers) == 1 and not ledger.kills:
            ledger.violate("listed-twice", str(output))


def unlisted_outputs(ledger):
    """Yield the kind and detail of each output that no manifest lists."""
    if ledger.given_up or ledger.delivered_by_hand or len(ledger.versions) > 1:
        return
    events = {line["event"] for line in ledger.log}
    if "resending" in events:
        return
    manifests = [each for each in ledger.arrivals.values() if each.path.endswith(".mft")]
    for output in (each for each in ledger.arrivals.values() if each.parts):
        if ledger.is_half_mailed_for_good(output) or ledger.is_encrypted_anew(output):
            continue
        writers = ledger.writers_of(output.place)
        is_cleared = "cleared" in events and any("clear" in keys for _, keys in writers)
        if is_cleared and math.isfinite(output.gone_at):
            continue  # `clear` ends the manifest that such a file was waiting for.
        # A file that is written in place is there before it is known to be whole.
        if all("manifest" in keys and "atomic" not in keys for _, keys in writers):
            here = [each for each in manifests if each.place == output.place]
            if _lists_outputs(ledger, output.place):
                here = [each for each in here if _md5(output) in _listed(each)]
            if not here:
                yield "not-in-manifest", str(output)

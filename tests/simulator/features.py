"""Draws the features of one history: a theme or two, and a few others.

A history with every feature would be all noise, and would seldom line up the four or five events
that a deep fault needs. So each seed turns on a small subset, which is called swarm testing.
"""

THEMES = {
    "backlog": "burst kill eager_consumer advice resolve remove_source",
    "mixed failures": "burst kill eager_consumer bulk damaged gunzip remove_source",
    "broken sessions": "burst cut outage remote_destinations eager_consumer resolve advice",
    "objects": "cut kill remote_destinations no_rename one_request resolve",
    "power": "power_cut burst remove_source archive resolve",
    "in place": "atomic kill cut burst resolve",
    "by hand": "verify_against archive outage by_hand kill resolve",
    "resending": "resend encrypt if_exists archive",
    "commands": "before after mishap kill resolve",
    "destinations": "two_destinations outage edit_destinations remote_destinations eager_consumer",
    "archives": "recursive archive move_archive quarantine damaged gunzip put_back",
    "sharing": "shared_source remove_source outage typo give_up remote_destinations",
    "reorganising": "split respell rename_rule disable consumer",
    "markers as data": "xml_marker wait_for remove_source shared_source",
    "chains": "chain marker wait_for new_version if_exists",
    "stale markers": "wait_for remote_source slow_writer new_version late_sidecar skip_all",
    "queues": "wait_for remote_source slow_writer new_version order outage remote_destinations",
    "lists": "verify_against shared_list late_sidecar archive quarantine",
    "cron": "service cron wait_for late_sidecar",
    "interrupted runs": "service cron report disable retention",
    "members": "unzip marker if_exists checksum",
    "slow writers": "slow_writer remote_source archive new_version",
    "coarse stamps": "remote_source whole_seconds same_stamp remove_source",
    "only copies": "remote_source read_once outage stop remote_destinations",
    "overwriting": "new_version take_away outage order put_back",
    "bundles": "bundle burst kill remove_source archive new_version manifest resend take_away",
    "broken bundles": "bundle burst two_destinations outage new_version damaged gunzip give_up",
    "joined bundles": "bundle joined burst duplicates put_back take_away two_destinations outage",
    "pairs": "with late_sidecar new_version kill remove_source archive slow_writer resolve",
    "sealed bundles": "bundle password two_destinations outage resend withdraw give_up burst",
    "old groups": "bundle with manifest keep_history resend split outage retention archive",
    "edited pairs": "with drop_with two_destinations outage remove_source split resend",
    "bundled pairs": "bundle with archive new_version two_destinations outage split",
    "repeated pairs": "with put_back archive resend consumer",
    "late bundles": "add_bundle two_destinations outage burst remove_source",
    "split lists": "manifest split burst consumer",
    "given up": "deleting skip_all new_version keep_history",
    "payments": "seq duplicates put_back kill remove_source advice manifest burst",
    "housekeeping": "deleting older_than old_date wait_for disable remove_empty_folders recursive "
    "remote_source redating_rename no_sizes slow_writer",
    "office hours": "window calendar far_window near_window cron service new_version resend",
    "pausing": "pause service group remote_source remote_destinations archive retention",
    "staging": "staging kill cut power_cut toggle clear recursive eager_consumer resolve",
    "partners": "remote_source remote_destinations remove_source hidden_dot_files one_session kill",
    "small files": "stages_together remote_destinations burst cut kill outage new_version marker",
    "own server": "server_copy server_hash remote_source archive same_stamp whole_seconds kill cut",
    "sending": "posts remote_destinations cut kill resolve give_up if_in_doubt remove_source",
    "accounts": "one_address shared_source remote_destinations remove_source "
    "respell_destination two_destinations outage eager_consumer",
    "new limits": "toggle old_date shared_source outage remove_source remote_destinations",
    "fragments": "atomic kill cut resolve remove_source edit_destinations divide_destination",
    "same again": "retention put_back remove_source two_workers respell_destination",
    "tidying": "retention clear foreign old_date if_exists",
}
_WITHOUT_A_THEME = """
    two_workers toggle empty_file since settle retries expect group on_demand vars match
    exclude destination_match verify if_in_doubt mode publish_last dated_folder archive_name
    sizes compress decompress untar text
    gzip zip pipe edit_columns lowercase timestamp rename flatten
    overwriting_rename redating_rename hidden_dot_files session_limit
    refused_dot_files one_session no_sizes fixed_times shown_writers blocks preserve_mtime
"""
ALL = sorted({*" ".join(THEMES.values()).split(), *_WITHOUT_A_THEME.split()})
_THEME_CHANCE = 0.85
_OTHER_CHANCES = (0.02, 0.06, 0.15)
_COMMON = ("retries", "service", "two_workers", "consumer", "new_version", "kill", "remote_source")
_COMMON_CHANCE = 0.2


def draw_features(random):
    features = set()
    for theme in random.sample(list(THEMES.values()), random.choice((1, 1, 2))):
        features.update(each for each in theme.split() if random.random() < _THEME_CHANCE)
    chance = random.choice(_OTHER_CHANCES)
    features.update(each for each in ALL if random.random() < chance)
    features.update(each for each in _COMMON if random.random() < _COMMON_CHANCE)
    if "read_once" in features:
        # A second reader of such a file, or of its checksum file, would find nothing.
        features -= {"shared_source", "split", "verify_against", "xml_marker", "slow_writer"}
    if features & {"bundle", "add_bundle"}:
        features -= {"empty_file"}  # The oracle knows an empty file only by its name.
    if features & {"gunzip", "unzip", "untar", "decompress", "damaged"}:
        features -= {"joined"}  # The oracle can take only joined text apart.
    if features & {"password", "add_bundle"}:
        features -= {"split"}  # A rule with other steps makes other files, so it inherits nothing.
    if "drop_with" in features:
        features -= {"wait_for", "verify_against"}  # A former companion has no such files.
    if "keep_history" in features:
        features -= {"put_back"}  # A forgotten file is new when it comes back.
    if "with" in features:
        features -= {"xml_marker"}  # The two would give the same file two meanings.
    return frozenset(features)

"""The stage that removes delivered sources and their sidecars."""

"""The frozen, validated models of a rules file."""

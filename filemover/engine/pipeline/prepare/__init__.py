"""The stages before delivery: is the source still this version, ready, and this rule's?"""

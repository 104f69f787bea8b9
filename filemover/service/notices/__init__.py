"""`notify`: finds what to report in the journal, writes the messages, and sends them."""

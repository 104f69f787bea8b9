"""`notify`: finds news in the journal, puts it into words, and sends it."""

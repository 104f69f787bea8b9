"""The durable record of every transfer. All SQL lives here."""

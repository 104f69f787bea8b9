# Payment files go to the bank: numbered, signed and encrypted, and only in its hours.

settings:
  timezone: America/New_York

connections:
  bank:
    type: sftp
    host: sftp.bank.example
    user: acme
    key_file: /srv/keys/bank
    host_key: SHA256:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU

rules:
  payments:
    from: /srv/outbox/payments
    calendar: XFED                # the Federal Reserve's business days
    window: Mon-Fri 06:00-17:00
    duplicates: hold              # the same content a second time waits for a person
    sequence: {reset: daily}
    steps:
      - text: {newline: crlf}
      - rename: "ACH{now:%m%d}{seq:02}.txt"
      - encrypt: {pgp: /srv/keys/bank.pub, sign_with: /srv/keys/acme.sec, suffix: .pgp}
    to: {path: "bank:inbound", staging: staging}
    archive: {keep_for: 7y}
    expect: {by: "0 17 * * *"}    # no alarm on a day that the calendar closes

# Globex logs in to our server, and has two folders there.

defaults:
  group: globex

rules:
  globex-orders:
    from: /srv/sftp/globex/orders
    to: /srv/received/globex
  globex-invoices:
    from: /srv/outbox/globex
    to: /srv/sftp/globex/invoices

# We log in to Acme's server.

connections:
  acme:
    type: sftp
    host: sftp.acme.example
    user: exchange
    key_file: /srv/keys/acme
    host_key: SHA256:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU

defaults:  # for the rules of this file
  group: acme

rules:
  acme-orders:
    from: acme:orders
    to: /srv/received/acme
  acme-invoices:
    from: /srv/outbox/acme
    to: acme:invoices

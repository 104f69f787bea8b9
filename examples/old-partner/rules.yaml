# Exchange files with a partner whose server knows only SHA-1, lies behind a jump host, and
# allows two sessions. filemover finds that limit by itself.
#
# `filemover check --connect` shows each host's fingerprint, and names each algorithm to add.

connections:
  gateway:
    type: sftp
    host: gateway.partner.example
    user: acme
    key_file: keys/id_ed25519
    host_key: SHA256:2Qm0kq5sB1dYx7mJfT0c9uVhE3nLr8aPzW4oKiG6yXs
  partner:
    type: sftp
    via: gateway
    host: files.internal  # as the jump host knows it
    user: acme
    password: ${secret:partner.password}
    host_key: SHA256:x1T8rNv0LkQe5ZpHc7uWm3JdYs9aBg2FoVi6tRqK4nE
    client: openssh       # paramiko has no SHA-1
    ssh_options:
      KexAlgorithms: +diffie-hellman-group14-sha1
      HostKeyAlgorithms: +ssh-rsa
      Ciphers: +aes128-cbc

defaults:
  settle: 1m              # a file that has not changed for so long is complete

rules:
  orders:
    from: /srv/outbox/orders
    to: partner:inbound
    archive: true
  confirmations:
    from: partner:outbound
    to: /srv/inbox/confirmations
    remove_source: true

# Finance sees in a browser whether its files reached the bank, and an auditor exports a quarter.
#
#   filemover user add finance --role viewer --group payments
#   filemover user add auditor --role viewer
#   filemover user add operations --role operator

settings:
  console:
    listen: 0.0.0.0:8443
    tls: {certificate: console.pem, key: console.key}
    public_url: https://files.example.com:8443
  keep_history: 2y  # the audit is kept for seven years

connections:
  bank:
    type: sftp
    host: sftp.bank.example.com
    user: acme
    key_file: ~/.ssh/id_ed25519

rules:
  payroll:
    description: Salary payments to the bank
    group: payments  # finance sees this rule
    from: /srv/payroll
    to: bank:inbound
    archive: true    # a resend takes its copy from here
  reports:
    group: management  # and nothing of this one
    from: /srv/reports
    to: /mnt/board

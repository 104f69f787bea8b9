# Imported from a table. `filemover check` lists the gaps that are left to fill in.

settings:
  email:
    host: "TODO: the mail server"
    from: "TODO: the sender's address"

connections:
  bank:
    type: sftp
    host: sftp.bank.example
    user: acme
    password: ${secret:bank.password}
    host_key: "TODO: the server's fingerprint, from its operator"

  acme-lake:
    type: s3
    bucket: acme-lake

  drive:
    type: drive
    folder_id: 1ExampleFolderId
    credentials_file: "TODO: the JSON key of a Google service account"

  sheet:
    type: sheet
    sheet_id: 1ExampleBookId
    credentials_file: "TODO: the JSON key of a Google service account"

  rates:
    type: http
    url: https://rates.example.com

rules:
  payroll:
    description: Payroll, for the bank
    group: finance
    from: /srv/outbox
    match: [payroll, payroll.*]
    before: /opt/acme/validate.sh
    steps:
      - rename: acme_{name}
      - lowercase
      - timestamp
      - gzip
      - encrypt:
          pgp: "TODO: the file with the recipient's public key"
    to: bank:/inbound
    archive: true
    notify:
      success: payroll@example.com

  outbox:
    description: Everything else in the outbox
    group: finance
    on_demand: false
    from: /srv/outbox
    exclude: "*draft*"
    to: acme-lake:outbox
    remove_source: true

  statements:
    description: Statements from the bank
    group: finance
    schedule: manual
    from: bank:/outbound
    steps: [unzip]
    to: drive:Statements
    after: /opt/acme/reconcile.sh
    remove_source: true

  prices:
    description: The shop's price list
    group: shop
    from: "sheet:"
    match: [Retail, Retail.*]
    steps:
      - rename: prices.csv
    to: /srv/shop/import

  # row 6, column Remove_Source_Flag: not carried over: this source can only be read; it stays, and is delivered once
  rates:
    description: Exchange rates
    group: shop
    from: "TODO: the file's full name, as in rates:daily/rates.EXT"
    steps: [timestamp]
    to: /srv/shop/import

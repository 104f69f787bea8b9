# At 18:00 the day's PDFs go as one zip with a password, and a control file follows it.

rules:
  invoices:
    from: /srv/outbox/invoices
    match: "*.pdf"
    schedule: "0 18 * * *"
    steps:
      - bundle: {name: "invoices_{now:%Y%m%d}.zip", password: "${env:ZIP_PASSWORD}"}
    to:
      path: /mnt/printer/inbound
      manifest: {name: "invoices_{now:%Y%m%d}.ctl", line: "{name};{size}", footer: "COUNT;{files}"}
    archive: true  # resend makes the zip again from here

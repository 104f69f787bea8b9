# On the last business day of the month, mail the report to finance and post it to the ledger's API.

settings:
  timezone: America/New_York
  email:
    host: smtp.office365.com
    from: reports@example.com
    oauth:
      token_url: https://login.microsoftonline.com/TENANT/oauth2/v2.0/token
      client_id: mail-client-id
      client_secret: ${secret:mail.client_secret}
      scope: https://outlook.office365.com/.default

connections:
  finance:
    type: mail
    to: [controller@example.com, treasury@example.com]
    subject: "Month-end report for {now:%B %Y}"
  ledger:
    type: http
    url: https://ledger.example.com/api
    form_field: file
    oauth:
      token_url: https://ledger.example.com/oauth/token
      client_id: filemover
      client_secret: ${secret:ledger.client_secret}

rules:
  month-end:
    from: /srv/reports
    match: "close-*.xlsx"
    calendar: XFED
    schedule: "0 18 L * *"
    on_holiday: previous
    to: ["finance:", "ledger:reports"]
    archive: true

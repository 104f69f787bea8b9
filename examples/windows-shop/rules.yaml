# Take SQL Server's backups from a Windows share, with no mount, and keep them in Azure.
# A backup goes once the server has closed it, and is removed from the share once Azure has it.

connections:
  sql:
    type: smb
    host: sql01.corp.example
    share: Backups
    domain: CORP
    user: filemover
    password: ${env:SQL_SHARE_PASSWORD}
  vault:
    type: azure
    account: acmebackups
    container: sql
    sas: ${env:VAULT_SAS}
    tier: cool

rules:
  backups:
    from: "sql:"        # the whole share, with a subfolder for each database
    recursive: true
    match: ["*.bak", "*.trn"]
    to:
      path: vault:sql01
      keep_for: 90d
    remove_source: true

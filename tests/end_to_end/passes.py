"""Several rules in one `once`, and what each of them did."""

import io
import json
import random
import re
import zipfile

CONTENT = random.Random(0).randbytes(1_000_000)


def write_rules(project, sites, **rules):
    """Write rules that by default go from `in` to `out`, without settling or retries."""
    usual = {"from": "in", "to": "out", "settle": "0s", "retries": 0}
    connections = {name: site.options for name, site in sites.items() if site.options}
    rules = {name: usual | keys for name, keys in rules.items()}
    project.write_rules({"connections": connections, "rules": rules})


def route(source, to, **keys):
    """Return the keys of a rule that goes from `source` to `to`."""
    return {"from": source, "to": to, **keys}


def below(site, folder):
    """Return the files in one folder of a site."""
    return within(site.files(), folder)


def within(files, folder):
    start = folder + "/"
    return {path.removeprefix(start): files[path] for path in files if path.startswith(start)}


def collect(site, folder):
    """Take a folder's files away as their consumer would, so that a second delivery shows."""
    files = below(site, folder)
    for path in files:
        site.take(f"{folder}/{path}")
    return files


class Pass:
    """One run of `once`, in which exactly the rules in `failing` fail. With None, any may."""

    def __init__(self, project, *arguments, failing=(), **options):
        status = None if failing is None else int(bool(failing))
        result = project.run("once", "--json", *arguments, status=status, timeout=120, **options)
        self.log = result.stderr
        assert result.stdout, self.log
        self.failed = {
            rule for rule, counts in json.loads(result.stdout).items() if not counts["ok"]
        }
        assert failing is None or self.failed == set(failing), self.log

    def of(self, rule):
        """Return one rule's part of the job log."""
        return "\n".join(re.findall(rf"^\S+ +\w+ +{re.escape(rule)} .*", self.log, re.MULTILINE))

    def count(self, rule, event):
        return sum(line.split()[3] == event for line in self.of(rule).split("\n") if line)


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()

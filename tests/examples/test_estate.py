import yaml

from tests.end_to_end.passes import below
from tests.examples.install import install
from tests.harness import REPOSITORY
from tests.servers.site import wait_until

PARTNERS = REPOSITORY / "examples/estate/partners"
LIKE_GLOBEX = ["globex", *(f"partner{number}" for number in range(58))]


def add_partner(project, name, pattern="globex"):
    text = (PARTNERS / f"{pattern}.yaml").read_text().replace(pattern, name)
    for folder in (f"sftp/{name}/orders", f"outbox/{name}"):
        (project.folder / "srv" / folder).mkdir(parents=True)
    project.put(f"partners/{name}.yaml", text.replace("/srv/", f"{project.folder}/srv/").encode())


def add_acme(project, server):
    add_partner(project, "acme", "acme")
    file = project.folder / "partners/acme.yaml"
    text = file.read_text()
    for folder in ("orders", "invoices"):
        text = text.replace(f"acme:{folder}", server.location("acme", folder))
    written = yaml.safe_load(text)
    written["connections"]["acme"] |= server.options
    file.write_text(yaml.safe_dump(written))


def test_120_rules_run_and_one_partner_pauses_for_a_weekend(project, site_of):
    acme = site_of("sftp")
    install(project, "estate", {"settle: 30s": "settle: 0s"})
    add_acme(project, acme)
    acme.put("orders/order.csv", b"acme")
    for name in LIKE_GLOBEX:
        add_partner(project, name)
        project.put(f"srv/sftp/{name}/orders/order.csv", name.encode())
    for name in ("acme", *LIKE_GLOBEX):
        project.put(f"srv/outbox/{name}/invoice.csv", name.encode())
    orders = {f"{name}/order.csv": name.encode() for name in LIKE_GLOBEX}
    invoices = {f"{name}/invoices/invoice.csv": name.encode() for name in LIKE_GLOBEX}

    project.run("pause", "acme", "--for", "2d", "--reason", "their maintenance")
    service = project.start()
    service.wait_for("rules=120")
    service.wait_for(" delivered ", times=118, seconds=120)
    assert project.tree("srv/received") == orders
    assert acme.files() == {"orders/order.csv": b"acme"}

    project.run("resume", "acme")
    service.wait_for(" delivered ", times=120, seconds=120)
    assert below(acme, "invoices") == {"invoice.csv": b"acme"}

    add_partner(project, "initech")
    service.wait_for("rules=122", seconds=120)
    project.put("order.csv", b"initech")
    (project.folder / "order.csv").rename(project.folder / "srv/sftp/initech/orders/order.csv")
    service.wait_for(" delivered ", times=121, seconds=120)
    # A source is removed only after its delivery has been logged.
    sources = ("srv/outbox/*/*", "srv/sftp/*/orders/*")
    wait_until(lambda: not any(any(project.folder.glob(each)) for each in sources), seconds=60)
    service.stop()
    late = {"acme/order.csv": b"acme", "initech/order.csv": b"initech"}
    assert project.tree("srv/received") == orders | late
    assert project.tree("srv/sftp") == invoices

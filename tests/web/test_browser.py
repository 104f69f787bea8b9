"""The console in a real Chromium. Each test is a long visit, since a start is what costs."""

import csv
import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.servers import chromium
from tests.servers.site import wait_until
from tests.web.console import PASSWORD, ConsoleProject, file_named
from tests.web.office import LOOKS, office, screens

expect.set_options(timeout=30_000)

# Returns what a person could not read or use on the page as it now looks.
FLAWS = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const linear = [...canvas.getImageData(0, 0, 1, 1).data].map((it) => it / 255)
      .map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2];
  };
  const ground = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? ground(element.parentElement) : colour;
  };
  const flaws = [];
  if (document.documentElement.scrollWidth > innerWidth) flaws.push("it scrolls sideways");
  for (const element of document.querySelectorAll("body :not(svg *, option)")) {
    if (!element.checkVisibility()) continue;
    if (element.matches("input, select") && !element.labels.length && !element.ariaLabel) {
      flaws.push(`no label: ${element.name}`);
    }
    if ([...element.childNodes].some((it) => it.nodeType === 3 && it.data.trim())) {
      const pair = [getComputedStyle(element).color, ground(element)].map(luminance);
      const contrast = (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
      if (contrast < 4.5) flaws.push(`too faint: ${element.textContent}`);
    }
  }
  return { flaws, isDark: luminance(ground(document.body)) < 0.1 };
}"""


@pytest.fixture
def console(tmp_path, site_of, on_sqlite):
    with office(tmp_path, site_of("sftp")) as project:
        yield project


@pytest.fixture(scope="module")
def browser():
    with chromium.browser() as browser:
        yield browser


@contextmanager
def tab(browser, console, **options):
    """Yield a page. It must load nothing from elsewhere, break no policy and raise no error."""
    with browser.new_context(base_url=console.url, **options) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda it: "Failed to load" in it.text or faults.append(it.text))
        page.on("request", lambda it: it.url.startswith(console.url) or faults.append(it.url))
        yield page
        assert faults == []


def log_in(page, name, password=PASSWORD):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")


def click(place, name):
    link, button = (place.get_by_role(role, name=name, exact=True) for role in ("link", "button"))
    link.or_(button).first.click()


def shows(page, text):
    expect(page.locator("main")).to_contain_text(text, use_inner_text=True)


def tab_to(page, text):
    """Press Tab until the focus is on `text`, and assert that the focus can be seen."""
    focused = "document.activeElement"
    for _ in range(60):
        page.keyboard.press("Tab")
        if text in page.evaluate(f"{focused}.name + {focused}.innerText"):
            assert page.evaluate(f"getComputedStyle({focused}).outlineStyle") == "solid"
            return
    raise AssertionError(f"the keyboard does not reach {text}")


def press_enter_on(page, text):
    tab_to(page, text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_each_screen_in_each_look_and_for_each_role(browser, console):
    def check_looks(name):
        for look, (scheme, width) in LOOKS.items():
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(FLAWS) == {"flaws": [], "isDark": look == "dark"}, (name, look)

    wanted = {
        "overview": re.compile(r"1 file in doubt, \d files failed.*Salary payments", re.DOTALL),
        "attention": "Has the after command done its work for DD_1231.xml",
        "files": "warehouse_1231.bak",
        "files-none": "No such file is on record",
        "files-mistake": "'Tuesday' is neither a date nor a duration",
        "file": re.compile(r"Delivered on \w+day.*Found at.*verified by checksum", re.DOTALL),
        "file-in-doubt": "Ask the other side",
        "rule": re.compile(r"From.*lowercase.*bank:.*archived in.*Deadline", re.DOTALL),
        "rule-failing": "Connection refused",
        "rule-empty": re.compile(r"1 Jan.*06:30.*No files yet.*password: '\*\*\*'", re.DOTALL),
        "connections": re.compile(r"supplier.*Failing.*bank.*OK.*certificate.*expired", re.DOTALL),
        "audit": "Added a token",
        "resend": "This can make a duplicate of 1 file",
        "arrived": "This deletes 1 source file",
        "run": "it can delete files",
        "pause": "This concerns 2 rules: payroll, backups",
        "error": "Did you mean 'payroll'?",
    }
    console.add_user("finance", "viewer", "finance")
    with tab(browser, console) as page:
        page.goto("/attention")
        log_in(page, "finance", "wrong")
        shows(page, "The name or the password is wrong")
        check_looks("login")
        log_in(page, "finance")
        shows(page, "An operator can act on them")
        for address in (
            "/attention",
            "/",
            "/rules/invoices",
            "/connections",
            screens(console)["file"],
        ):
            page.goto(address)
            assert not re.search("/act/|supplier|orders|backups", page.content()), address
        page.goto(screens(console)["resend"])
        shows(page, "A viewer may look, but not act")
        click(page, "Log out")
        shows(page, "Log in")

        page.goto(console.link())
        for name, address in screens(console).items():
            page.goto(address)
            shows(page, wanted[name])
            assert "-password" not in page.content()
            check_looks(name)

        page.goto("/")
        page.get_by_placeholder("Name or partner").fill("BANK")
        page.get_by_label("Group").select_option("logistics")
        click(page, "Filter")
        expect(page.locator("#rule-list .lead > a")).to_have_text(["backups"])
        click(page, "48 hours")
        expect(page.locator(".chart .bar")).to_have_count(48)
        expect(page.locator(".strip .good title")).to_contain_text("1 file delivered")

        # With this gap in the ids, the history is too long to search for one page.
        console.journal("UPDATE sqlite_sequence SET seq = 1000000 WHERE name = 'transfers'")
        console.put("in/payroll/Bonus_2027.csv", b"later")
        file_named(console.robot, "Bonus_2027.csv", "delivered")
        for text, first in (("week52", "Payroll_week52.csv"), ("bonus", "Bonus_2027.csv")):
            page.goto(f"/files?q={text}", wait_until="commit")
            expect(page.locator(".lead > a")).to_have_text([first])
        click(page, "Search further back")
        expect(page.locator(".lead > a")).to_have_text(["Bonus_2026.csv"])


def test_each_action_by_mouse_by_keyboard_and_without_javascript(browser, console):
    console.add_user("duty", "operator")
    with tab(browser, console, java_script_enabled=False) as page:
        page.goto("/attention")
        log_in(page, "duty")
        # A file that fails after the question was put is not among those given up.
        click(page.locator(".problem", has_text="the period is closed"), "Give up")
        shows(page, "3 files will not be delivered")
        console.put("in/invoices/INV-late.xml", b"late")
        file_named(console.robot, "INV-late.xml", "failed")
        page.get_by_label("Reason").fill("entered by hand")
        click(page, "Give up on 3 files")
        shows(page, "Gave up on 3 files")

        # Nor does a file go again that someone else has dealt with since then.
        console.put("in/debits/DD_2.xml", b"2")
        second = file_named(console.robot, "DD_2.xml", "in_doubt")["id"]
        page.goto(f"/act/files/retry?id={second}")
        shows(page, "This can make 1 duplicate")
        console.put("fixed", b"")
        console.robot.post(f"/transfers/{second}/skip")
        click(page, "Send 1 file again")
        shows(page, "Nothing was done")

        click(page, "Needs attention")
        click(page.locator(".problem", has_text="INV-late.xml"), "Try again")
        click(page, "Try 1 file again")
        file_named(console.robot, "INV-late.xml", "delivered")
        assert list(console.tree("out/invoices")) == ["INV-late.xml"]
        click(page, "It has arrived")
        click(page, "Mark 1 file as arrived")
        shows(page, re.compile("(Marked|Working on) 1 file"))
        wait_until(lambda: "DD_1231.xml" not in console.tree("in/debits"))

        click(page, "Connections")
        click(page, "Test bank")
        shows(page, "bank works")
        click(page, "Test supplier")
        shows(page, "The test of supplier has failed")
        click(page, "Pause bank")
        page.get_by_label("For how long").select_option("2 hours")
        click(page, "Pause")
        shows(page, "Paused bank until")
        click(page, "Resume bank")
        click(page, "Resume")
        shows(page, "Resumed bank")
        click(page, "See which are about to expire")
        shows(page, "expired on")

        page.goto("/audit")
        page.get_by_label("Action").select_option("Gave up")
        page.get_by_label("Who").fill("duty")
        click(page, "Search")
        expect(page.locator("td.why")).to_have_text(["entered by hand"] * 3)
        with page.expect_download() as download:
            click(page, "Download as CSV")
        rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
        assert sorted(row["subject"] for row in rows) == [f"INV-2041{it}.xml" for it in (7, 8, 9)]

    with tab(browser, console) as page:
        page.goto("/")
        expect(page.get_by_label("Name")).to_be_focused()
        page.keyboard.type("duty")
        tab_to(page, "password")
        with page.expect_navigation():
            page.keyboard.type(f"{PASSWORD}\n")
        tab_to(page, "Skip to the content")
        page.keyboard.press("Enter")
        tab_to(page, "q")
        with page.expect_navigation():
            page.keyboard.type("week52\n")
        press_enter_on(page, "Payroll_week52.csv")
        console.bank.take("payroll_week52.csv")
        press_enter_on(page, "Resend")
        tab_to(page, "reason")
        with page.expect_navigation():
            page.keyboard.type("the bank asked\n")
        shows(page, "“the bank asked”")
        wait_until(lambda: "payroll_week52.csv" in console.bank.files())

        page.goto("/rules/statements")
        console.put("in/statements/q4.pdf", b"q4")
        for action, outcome in (
            ("Pause", "is paused by duty"),
            ("Resume", "Resumed"),
            ("Run now", "Asked"),
        ):
            click(page, action)
            click(page, action)
            shows(page, outcome)
        # The page is not loaded again, and the keyboard keeps its place.
        tab_to(page, "Pause")
        expect(page.locator("tr", has_text="q4.pdf")).to_contain_text("Delivered")
        expect(page.get_by_role("link", name="Pause")).to_be_focused()


def test_a_quiet_console_follows_a_large_file_and_notices_a_stop(browser, tmp_path, site_of):
    with ConsoleProject(tmp_path) as console, tab(browser, console) as page:
        slow = site_of("sftp")
        slow.options = slow.options | {"bandwidth": "1MB"}
        idle = {
            f"idle{it:02}": {
                "from": "in",
                "match": f"{it}.x",
                "to": f"out/{it}",
                "schedule": "manual",
            }
            for it in range(60)
        }
        rules = {"job": {"from": "in", "to": slow.location("slow"), "settle": "0s"}} | idle
        console.write_rules(
            {
                "settings": {"console": console.listen},
                "connections": {"slow": slow.options},
                "rules": rules,
            }
        )
        service = console.start()
        page.goto(console.link())
        shows(page, "All is well")
        click(page, "Next")
        shows(page, "51 to 61 of 61")
        for link, text in (
            ("Needs attention", "Nothing needs attention"),
            ("Find a file", "No files yet"),
        ):
            click(page, link)
            shows(page, text)

        click(page, "Overview")
        with open(tmp_path / "large", "wb") as file:
            file.truncate(10**8)
        (tmp_path / "large").rename(tmp_path / "in/large.bak")
        expect(page.get_by_role("progressbar", name="large.bak")).to_have_attribute(
            "max", "100000000"
        )
        service.kill()
        shows(page, "filemover does not answer")
        console.take("in/large.bak")
        console.journal("DELETE FROM sessions")
        console.start()
        expect(page.get_by_label("Password")).to_be_visible()

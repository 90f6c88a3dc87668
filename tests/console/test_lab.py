import pytest
from playwright.sync_api import expect

from outrider import Client
from tests.support import eventually

pytestmark = pytest.mark.integration


@pytest.fixture
def scratch(served, page):
    """The Lab's board, which leaving the Lab must leave empty."""
    with Client(served.address, "outrider-lab") as client:
        yield client.board
        page.get_by_role("link", name="Tasks").click()
        eventually(lambda: not client.board.list() and not client.board.locks())


def press(page, name, times=1):
    for _ in range(times):
        page.get_by_role("button", name=name).click()


def verdict(page):
    """Writes lost, writes refused, and stale reads acted on."""
    return expect(page.locator(".verdict b"))


def test_overwriting_loses_a_write_and_the_cache_goes_stale(visit, scratch):
    press(page := visit("lab"), "Run")

    verdict(page).to_have_text(["1", "0", "1"])
    expect(page.locator(".shared del")).to_have_text("patch")
    expect(page.locator(".steps .badge")).to_have_text(["lost write", "stale read"])
    assert [(entry.value, entry.writer) for entry in scratch.list()] == [(["reproduce", "add a test"], "reviewer")]


def test_a_lock_refuses_the_second_writer_and_names_the_holder(visit, scratch):
    (page := visit("lab")).get_by_role("link", name="Lock").click()
    expect(page.get_by_text("0 of 12")).to_be_visible()
    press(page, "Step", 5)

    expect(page.locator(".steps > .warn")).to_contain_text("is locked by 'coder'")
    assert [lock.holder for lock in scratch.locks()] == ["coder"]
    assert [entry.value for entry in scratch.list()] == [["reproduce"]]
    press(page, "Run")
    verdict(page).to_have_text(["0", "1", "1"])
    assert [entry.value for entry in scratch.list()] == [["reproduce", "patch", "add a test"]]


def test_compare_and_set_refuses_the_stale_write_and_catches_the_stale_read(visit, scratch):
    press(page := visit("lab", query="?mode=compare-and-set"), "Step", 10)

    verdict(page).to_have_text(["0", "1", "0"])
    expect(page.locator(".steps .badge")).to_have_text(["refused", "stale read caught", "current"])
    expect(page.locator(".steps > .warn").first).to_contain_text("'coder'")
    assert [entry.value for entry in scratch.list()] == [["reproduce", "patch", "add a test"]]


@pytest.mark.parametrize(("mode", "figures"), [("Lock", "011"), ("Compare-and-set", "010")])
def test_the_safe_modes_run_to_their_end_from_the_keyboard(visit, scratch, mode, figures):
    (page := visit("lab")).get_by_role("link", name=mode, exact=True).press("Enter")
    expect(page.get_by_role("heading", name=mode, exact=True)).to_be_visible()
    while not page.get_by_role("button", name="Run").evaluate("it => it === document.activeElement"):
        page.keyboard.press("Tab")
    page.keyboard.press("Space")

    verdict(page).to_have_text(list(figures), timeout=60_000)


def test_a_reset_in_mid_run_frees_the_key_and_its_lock(visit, scratch):
    press(page := visit("lab", query="?mode=lock"), "Step", 2)
    eventually(scratch.locks)

    press(page, "Reset")
    expect(page.get_by_text("0 of 12")).to_be_visible()
    eventually(lambda: not scratch.list() and not scratch.locks())


def test_closing_the_page_removes_its_key(visit, served, scratch):
    other = visit("lab").context.new_page()
    other.goto(f"{served.console}/#/default/lab")
    press(other, "Step")
    (entry,) = eventually(scratch.list)
    expect(other.get_by_text("1 of 6")).to_be_visible()
    assert entry.expires_in

    other.goto("about:blank")
    eventually(lambda: not scratch.list())

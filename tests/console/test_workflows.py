import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.integration


def take_step(sidecar, agent, fails=False):
    @sidecar.worker(agent)
    def work(step):
        sidecar.drain()
        if fails:
            raise RuntimeError("out of ideas")
        return step.done()

    sidecar.run_workers()


def taken(page):
    return expect(page.locator(".edge.taken text:first-of-type"))


def test_a_workflow_shows_the_path_taken_and_the_values_that_chose_it(visit, served, space):
    served.client(space).start(id="t", payload={"total": 40})
    for _ in range(2):
        take_step(served.client(space), "clerk")
    page = visit("task", "t", "workflow")

    expect(page.locator(".node text")).to_have_text(["NEW", "CHECKED", "DONE", "escalate"])
    expect(page.locator(".node.taken text")).to_have_text(["NEW", "CHECKED"])
    taken(page).to_have_text(["again", "clerk ×2"])
    expect(page.locator(".edge:not(.taken)", has_text="large")).to_contain_text("total = 40")
    expect(page.locator(".decisions .seen")).to_have_text(["40", "1", "40", "2"])


def test_a_fallback_and_a_reroute_are_not_credited_to_the_agent_that_failed(visit, sidecar, served, space):
    sidecar.start("shaky", id="t")
    for agent, fails in (("first", True), ("second", False), ("editor", True)):
        take_step(served.client(space), agent, fails)
    sidecar.escalations()[0].reroute("EDITED")  # where the editor's step would have led
    page = visit("task", "t", "workflow")

    taken(page).to_have_text(["second", "rerouted"])
    expect(page.locator(".edge:not(.taken) text:first-of-type")).to_have_text(["editor", "publisher"])


def test_a_task_that_moves_between_two_calls_of_an_update_draws_no_reroute(visit, page, sidecar, served, space):
    sidecar.start("shaky", id="t")

    def move_on(route):
        for agent in ("first", "editor"):
            take_step(served.client(space), agent)
        page.route("**/GetTask", lambda _: None)  # so that this update's drawing stays
        route.continue_()

    page.route("**/GetTrace", move_on, times=1)
    taken(visit("task", "t", "workflow")).to_have_text(["editor", "first"])
    expect(page.locator(".node.current text")).to_have_text("EDITED")

"""A bad link between a page and its sidecar. It wraps the page's `fetch`, which works alike in every browser."""

from tests.support import eventually

_INSTALL = """() => {
  const send = fetch;
  window.link = {mode: "sound", held: []};
  window.fetch = async (url, options) => {
    const {mode} = link;
    const isDecision = url.endsWith("/Resolve");
    if (mode === "down") throw new TypeError("the link is down");
    if (mode === "loses requests" && isDecision) throw new TypeError("the request was lost");
    const reply = await send(url, options);
    if (mode === "loses replies" && isDecision) throw new TypeError("the reply was lost");
    if (mode === "stalls" && !isDecision) await new Promise((resolve) => link.held.push(resolve));
    return reply;
  };
}"""


class Link:
    def __init__(self, page):
        self._page = page
        page.evaluate(_INSTALL)

    def set(self, mode):
        self._page.evaluate("mode => { link.mode = mode; link.held.splice(0).forEach(release => release()) }", mode)
        # As on returning to the tab, which spares a test the page's rest between updates.
        self._page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def stall(self):
        """Returns once the page is waiting for an update. Only a decision still gets its reply."""
        self.set("stalls")
        eventually(lambda: self._page.evaluate("link.held.length"))

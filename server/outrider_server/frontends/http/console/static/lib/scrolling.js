// Back and Forward return to where the reader was. The browser cannot do that, since a page's content arrives later.

const positions = new Map();
let entry = presentEntry();
let awaited = null;

history.scrollRestoration = "manual";

/** Names this entry of the browser's history, since several entries may have the same address. */
function presentEntry() {
  if (!history.state) history.replaceState(Math.random(), "");
  return history.state;
}

const scrollers = () => [document.scrollingElement, ...document.querySelectorAll(".scroller, .tree")];

/** For when the address has changed, and the old page is still shown. */
export function noteDeparture() {
  if (!awaited)
    positions.set(
      entry,
      scrollers().map((it) => it.scrollTop),
    );
  entry = presentEntry();
  awaited = positions.get(entry);
}

/** For when the new page is shown. */
export function returnToPosition() {
  if (awaited) scrollers().forEach((it, index) => (it.scrollTop = awaited[index] ?? 0));
  awaited = null;
}

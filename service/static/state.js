// What the visitor is looking at. Each view has an address, and an entry of the browser's history.

const VIEW = ["q", "user", "similar", "tag", "variety", "seen", "by", "field", "comparison", "value"];

export const FIRST_ROWS = { found: 5, recommended: 10, history: 8 };

/**
 * The fields of VIEW, as text, and:
 * - `rows`: how many rows each list shows.
 * - `pinned`: {item, index} of the recommendation that was just rated, which keeps its place.
 * - `origin`: the `place()` from which the visitor went to similar items.
 * - `goTo`: where to scroll once the answers have come: "answer", {y, focus}, or null.
 */
export let state = restored();
export const changes = new EventTarget();
let lastTopic = null;

function restored() {
  const address = new URLSearchParams(location.hash.slice(1));
  const view = Object.fromEntries(VIEW.map((name) => [name, address.get(name) ?? ""]));
  const goTo = view.user || view.similar ? "answer" : null;
  return { ...view, rows: FIRST_ROWS, pinned: null, origin: null, goTo, ...history.state };
}

function addressOf(view) {
  const fields = new URLSearchParams(VIEW.filter((name) => view[name]).map((name) => [name, view[name]]));
  return location.pathname + (fields.size ? `#${fields}` : "");
}

/** The fields that bring the visitor back to this very spot. */
export function place() {
  const { rows, pinned, origin } = state;
  const focus = document.activeElement.closest(".similar")?.id;
  return { rows, pinned, origin, goTo: { y: scrollY, focus } };
}

/** Changes of one topic in a row, such as the letters of a search, share an entry of the history. */
export function change(fields, topic = null) {
  const next = { ...state, pinned: null, goTo: null, ...fields };
  const isNewStep = addressOf(next) !== addressOf(state) && (topic === null || topic !== lastTopic);
  if (isNewStep) history.replaceState(place(), "");
  history[isNewStep ? "pushState" : "replaceState"]({ origin: next.origin }, "", addressOf(next));
  state = next;
  lastTopic = topic;
  changes.dispatchEvent(new Event("change"));
}

export function showRows(list, count) {
  change({ rows: { ...state.rows, [list]: count }, pinned: state.pinned }, lastTopic);
}

addEventListener("popstate", () => {
  state = restored();
  lastTopic = null;
  changes.dispatchEvent(new Event("change"));
});

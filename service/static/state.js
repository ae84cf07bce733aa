// Everything that the visitor has chosen. Each change is an entry of the browser's history, so that a reload
// keeps it and Back undoes it. The view is in the address too, and the ratings are kept for the next visit.

const VIEW = ["q", "user", "similar", "tag", "variety"];
const STORAGE_KEY = `recsys ratings ${location.pathname}`;

export const FIRST_ROWS = { found: 5, recommended: 10, history: 8 };

/**
 * The fields of VIEW, as text, and:
 * - `mine`: [{item_id, title, rating}], oldest first. An item that was only picked has no rating.
 * - `rows`: how many rows each list shows.
 * - `pinned`: {item, index} of the recommendation that was just rated, which keeps its place.
 */
export let state = restored();
export const changes = new EventTarget();
let lastTopic = null;

function restored() {
  const address = new URLSearchParams(location.hash.slice(1));
  const view = Object.fromEntries(VIEW.map((name) => [name, address.get(name) ?? ""]));
  const mine = history.state?.mine ?? JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "[]");
  return { ...view, mine, rows: FIRST_ROWS, pinned: null };
}

function remember(method) {
  const view = new URLSearchParams(VIEW.filter((name) => state[name]).map((name) => [name, state[name]]));
  history[method]({ mine: state.mine }, "", location.pathname + (view.size ? `#${view}` : ""));
}

/** Changes of one topic in a row, such as the letters of a search, share an entry of the history. */
export function change(fields, topic = null) {
  state = { ...state, pinned: null, ...fields };
  remember(topic !== null && topic === lastTopic ? "replaceState" : "pushState");
  lastTopic = topic;
  if (fields.mine) localStorage.setItem(STORAGE_KEY, JSON.stringify(state.mine));
  changes.dispatchEvent(new Event("change"));
}

export function showRows(list, count) {
  state = { ...state, rows: { ...state.rows, [list]: count } };
  changes.dispatchEvent(new Event("change"));
}

export const entryFor = (item) => state.mine.find((entry) => entry.item_id === item.item_id);

/** Ratings are the visitor's own, so giving one leaves the user who was looked up. */
export function rate(item, rating, pinned) {
  const old = entryFor(item);
  const entry = { item_id: item.item_id, title: item.title, rating };
  const mine = old ? state.mine.map((other) => (other === old ? entry : other)) : [...state.mine, entry];
  change({ mine, pinned, user: "" }, `rate ${item.item_id}`);
}

export function unrate(item) {
  change({ mine: state.mine.filter((entry) => entry.item_id !== item.item_id) });
}

remember("replaceState");
addEventListener("popstate", () => {
  state = restored();
  lastTopic = null;
  changes.dispatchEvent(new Event("change"));
});

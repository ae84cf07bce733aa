// The visitor's ratings and picks. Local storage holds the only copy, and every tab reads it before each use.
//
// An entry is {item_id, title, rating, version, source}, oldest first. A pick has no rating. `version` and
// `source` are of the model that it was made on: one address may serve several data sets in turn, and an id
// means another item in each.

const STORAGE_KEY = `recsys ratings ${location.pathname}`;
const DATES = /\d[\d_:T-]{6,}/g; // a nightly export may have one in its name

let served = { version: null, source: null, titles: new Map() };

/** The entries of the data set that is being served, and those of others, as of the last `load`. */
export let mine = [];
export let foreign = [];

const saved = () => JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "[]");
const save = (entries) => localStorage.setItem(STORAGE_KEY, JSON.stringify(entries));

/** Titles tell best, since two data sets may well come from files of one name. */
function belongs(entry) {
  if (entry.version === served.version) return true;
  if (entry.title && served.titles.has(entry.item_id)) return entry.title === served.titles.get(entry.item_id);
  return entry.source === served.source;
}

function newEntry(item_id, title, rating) {
  return { item_id, title, rating, version: served.version, source: served.source };
}

/** The items that were chosen under other versions. `load` needs the titles that this model has for them. */
export function idsToCheck(model) {
  return saved().filter((entry) => entry.version !== model.model).map((entry) => entry.item_id);
}

export function load(model, items) {
  const titles = new Map(items.map((item) => [item.item_id, item.title]));
  served = { version: model.model, source: model.source.replace(DATES, ""), titles };
  const entries = saved();
  mine = entries.filter(belongs);
  foreign = entries.filter((entry) => !belongs(entry));
}

export const entryFor = (item) => mine.find((entry) => entry.item_id === item.item_id);
const isOf = (item) => (entry) => entry.item_id === item.item_id && belongs(entry);

export function put(item, rating) {
  const entries = saved();
  const index = entries.findIndex(isOf(item));
  entries[index < 0 ? entries.length : index] = newEntry(item.item_id, item.title, rating);
  save(entries);
}

export function remove(item) {
  save(saved().filter((entry) => !isOf(item)(entry)));
}

export function removeAll() {
  save([]);
}

/** For when the data is the same after all, and only a file or some titles were renamed. */
export function adoptForeign() {
  const entries = saved();
  const byId = new Map(entries.filter(belongs).map((entry) => [entry.item_id, entry]));
  for (const { item_id, title, rating } of entries) {
    const titleNow = served.titles.has(item_id) ? served.titles.get(item_id) : title;
    if (!byId.has(item_id)) byId.set(item_id, newEntry(item_id, titleNow, rating));
  }
  save([...byId.values()]);
}

// One row of each list. `scale` is the model's, and is undefined for a model without ratings.

import { $, element } from "./dom.js";
import { entryFor, put, remove } from "./mine.js";
import { FIRST_ROWS, change, place, state } from "./state.js";

// Smaller times are only an order, and not dates.
const EARLIEST_DATE = 1e8;
const DATE = { dateStyle: "medium" };
const SOURCES = { held_out: "held out", stored: "stored" };

export const nameOf = (item) => item.title ?? `Item ${item.item_id}`;
export const short = (number) => String(Number(number.toPrecision(4)));
const hint = (text, kind = "") => text && element("p", { class: `hint ${kind}` }, text);
const title = (item) => element("span", { class: "title" }, nameOf(item));

function row(item, attributes, ...children) {
  return element("li", { "data-item": item.item_id, ...attributes }, ...children);
}

/** Ratings are the visitor's own, so giving one leaves the user who was looked up. */
function rate(item, rating, pinned) {
  put(item, rating);
  change({ pinned, user: "" });
}

function unrate(item) {
  remove(item);
  change({});
}

/** The second click of a double click would undo the first, or hit the row that has moved into its place. */
function singleClick(action) {
  return (event) => {
    if (event.detail > 1) return event.preventDefault();
    event.currentTarget.focus({ preventScroll: true }); // Safari does not focus what is clicked
    action();
  };
}

function choice(text, attributes, action) {
  const input = element("input", { ...attributes, onclick: singleClick(action) });
  return element("label", {}, input, element("span", {}, text));
}

/** Radio buttons for every level: one stop for Tab, and the arrow keys choose. */
function ratingChoices(item, scale, list, pinned) {
  const name = `${list} ${item.item_id}`;
  return scale.levels.map((level) => {
    const checked = entryFor(item)?.rating === level;
    const attributes = { type: "radio", name, value: level, checked, "aria-label": `Rate ${short(level)}` };
    return choice(short(level), attributes, () => rate(item, level, pinned));
  });
}

function pickChoice(item, pinned) {
  const checked = Boolean(entryFor(item));
  const toggle = () => (checked ? unrate(item) : rate(item, undefined, pinned));
  return choice(checked ? "Picked" : "Pick", { type: "checkbox", checked }, toggle);
}

function button(text, kind, label, action) {
  const attributes = { class: `link ${kind}`, value: kind, title: label, "aria-label": label };
  return element("button", { ...attributes, onclick: singleClick(action) }, text);
}

function showSimilar(item) {
  const origin = state.similar ? state.origin : place();
  const rows = { ...state.rows, recommended: FIRST_ROWS.recommended };
  change({ similar: item.item_id, rows, origin, goTo: "answer" });
  $("recommended-heading").focus({ preventScroll: true });
}

function heading(item, list) {
  const similar = button("Similar", "similar", `Similar to ${nameOf(item)}`, () => showSimilar(item));
  similar.id = `${list}-similar-${encodeURIComponent(item.item_id)}`;
  return element("div", {}, title(item), " ", similar);
}

function controls(item, scale, list, pinned = null) {
  const choices = scale ? ratingChoices(item, scale, list, pinned) : [pickChoice(item, pinned)];
  const group = { class: "choices", role: scale ? "radiogroup" : "group", "aria-label": nameOf(item) };
  const cross = scale && entryFor(item) && button("×", "remove", `Remove ${nameOf(item)}`, () => unrate(item));
  return element("div", { class: "controls" }, element("div", group, ...choices), cross);
}

export function itemRow(item, scale, list, remark) {
  return row(item, {}, heading(item, list), hint(remark), controls(item, scale, list));
}

function distribution(probabilities, levels) {
  const shares = probabilities.map((p, index) => `${short(levels[index])}: ${Math.round(100 * p)}%`);
  const bars = probabilities.map((probability, index) => {
    const bar = element("span", { title: shares[index] });
    bar.style.height = `${(100 * probability) / Math.max(...probabilities)}%`;
    return bar;
  });
  return element(
    "div",
    { class: "distribution", role: "img", "aria-label": `Chance of each rating. ${shares.join(", ")}` },
    element("div", { class: "bars" }, ...bars),
    element("span", {}, short(levels[0])),
    element("span", {}, short(levels.at(-1))),
  );
}

function figure(label, value, spread) {
  return element(
    "div",
    { class: "estimate" },
    element("small", {}, `${label} `),
    element("strong", {}, value),
    spread && element("small", {}, ` ± ${spread}`),
  );
}

function prediction({ rating, std, probabilities }, levels) {
  return [
    probabilities && levels && distribution(probabilities, levels),
    std !== undefined && figure("Predicted", rating.toFixed(1), std.toFixed(1)),
  ];
}

const times = (count) => `${count.toLocaleString("en")} times`;
const inBrackets = (...parts) => (parts.some(Boolean) ? ` (${parts.filter(Boolean).join(", ")})` : "");

function ownPast({ count, kind }, who) {
  return `${who} had this ${count > 1 ? times(count) : "before"}${inBrackets(kind)}`;
}

function otherItem(reason) {
  const name = reason.rating === undefined ? nameOf(reason) : `the ${short(reason.rating)} for ${nameOf(reason)}`;
  return name + inBrackets(reason.kind, reason.count > 1 && times(reason.count));
}

/** Where people come back to an item, a reason may name the listed item itself. */
function because({ item_id, reasons = [] }, who) {
  const past = reasons.filter((reason) => reason.item_id === item_id).map((reason) => ownPast(reason, who));
  const others = reasons.filter((reason) => reason.item_id !== item_id).map(otherItem);
  const parts = others.length ? [...past, `of ${others.join(" and ")}`] : past;
  return parts.length > 0 && `Because ${parts.join(", and ")}`;
}

/** Another user's list cannot be rated. */
export function recommendedRow(item, index, { scale, levels, own }) {
  const entry = own ? entryFor(item) : undefined;
  return row(
    item,
    { class: Boolean(entry) && "rated" },
    heading(item, "recommended"),
    ...(scale && entry?.rating !== undefined ? [figure("You rated", short(entry.rating))] : prediction(item, levels)),
    hint(because(item, own ? "you" : "they"), "reasons"),
    own && controls(item, scale, "recommended", { item, index }),
  );
}

export function historyRow(event) {
  const day = event.time >= EARLIEST_DATE && new Date(1000 * event.time).toLocaleDateString(undefined, DATE);
  return row(
    event,
    {},
    title(event),
    event.kind && element("small", {}, event.kind),
    event.count > 1 && element("small", {}, times(event.count)),
    SOURCES[event.source] && element("span", { class: "badge" }, SOURCES[event.source]),
    day && element("small", {}, day),
    event.rating !== undefined && element("strong", {}, short(event.rating)),
  );
}

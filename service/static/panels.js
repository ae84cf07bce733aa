// The four panels. Each asks the service for what the state calls for, and draws the last answer that it got.
// Headings and notes describe that answer, not the one that is awaited, so they never contradict the rows.

import { $, fill, write } from "./dom.js";
import { chosenFilters, drawFilters } from "./filters.js";
import { entryFor, foreign, idsToCheck, load, mine } from "./mine.js";
import { historyRow, itemRow, nameOf, recommendedRow, short } from "./rows.js";
import { state } from "./state.js";

const MOST_ROWS = 1000; // the service's limit
const REASONS = 2;

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const sentences = (...parts) => parts.filter(Boolean).join(" ");
const isRated = (entry) => entry.rating !== undefined;
const atMost = (rows) => Math.min(rows, MOST_ROWS);

/** The visitor's ratings outlive the model, and the next one may have another scale, or none. */
function fits(entry, scale) {
  return !isRated(entry) || (scale !== undefined && entry.rating >= scale.low && entry.rating <= scale.high);
}

/** Finds the visitor's entries for this model. Gives false while the titles that decide it are awaited. */
export function loadMine(question, model) {
  const include = idsToCheck(model).slice(-MOST_ROWS);
  const body = { include, n: MOST_ROWS };
  if (include.length) question.ask({ route: "recommend", body, version: model.model });
  else question.drop();
  if (question.busy || question.error) return false;
  load(model, question.answer?.items ?? []);
  return true;
}

export function drawFound(question, model) {
  const query = { q: state.q, n: atMost(state.rows.found) };
  question.ask({ route: "items", query, version: model.model }, state);
  write("search-label", model.has_titles ? "Search titles" : "Search item ids");
  $("found-panel").hidden = !state.q && Boolean(state.user);
  $("found-panel").classList.toggle("unasked", !state.q);
  if (!question.answer) return;

  const { q } = question.asked;
  const { items, total } = question.answer;
  const found = `${total > items.length ? `The first ${items.length} of ` : ""}${count(total, "result")}.`;
  const note = sentences(
    q && (items.length ? found : "Nothing matches."),
    !model.has_titles && "This model has no titles, so items go by their ids.",
  );
  write("found-heading", q ? "Search results" : "Most popular");
  write("search-note", note);
  fill("found", items.map((item) => itemRow(item, model.scale, "found")));
  $("found-more").hidden = items.length >= atMost(total);
}

export function drawMine(model, unknownItems = []) {
  const remark = (entry) => {
    if (!fits(entry, model.scale)) return `Not used: this model has no rating of ${entry.rating}.`;
    return unknownItems.includes(entry.item_id) && "This model does not know the item.";
  };
  const invitation = `${model.scale ? "Rate" : "Pick"} a few items, and the recommendations follow.`;
  $("mine-panel").hidden = Boolean(state.user);
  $("mine-clear").hidden = mine.length + foreign.length === 0;
  write("mine-heading", `Your ${model.scale ? "ratings" : "picks"} (${mine.length})`);
  write("mine-note", mine.length ? "Kept in this browser. The server stores nothing." : invitation);
  fill("mine", mine.toReversed().map((entry) => itemRow(entry, model.scale, "mine", remark(entry))));
  $("foreign").hidden = foreign.length === 0;
  write("foreign-note", `Not used: ${count(foreign.length, "item")} that you chose on other data.`);
}

function historySize({ ratings, events }) {
  const rated = ratings.length && count(ratings.length, "rating");
  const unrated = events.length && count(events.length, "event");
  return [rated, unrated].filter(Boolean).join(" and ") || "no history";
}

export function drawHistory(question, model) {
  const query = { user_id: state.user };
  if (state.user) question.ask({ route: "history", query, version: model.model }, state);
  else question.drop();
  $("history-panel").hidden = !question.answer;
  if (!question.answer) return;

  const events = question.answer.ratings.concat(question.answer.events);
  const from = (source) => events.filter((event) => event.source === source).length;
  const note = sentences(
    from("held_out") && `Held out of training, to test the model: ${from("held_out")}.`,
    from("stored") && `Stored by the service: ${from("stored")}.`,
  );
  write("history-heading", `User ${question.asked.user} has ${historySize(question.answer)}`);
  write("user-note", note);
  fill("history", events.slice(0, state.rows.history).map(historyRow));
  write("history-more", `Show all ${events.length.toLocaleString("en")}`);
  $("history-more").hidden = events.length <= state.rows.history;
}

function listRequest(model, used) {
  // One more than is shown, which tells whether there are more.
  const filters = { n: atMost(state.rows.recommended + 1), ...chosenFilters(model) };
  if (state.similar) return { route: "similar", query: { item_id: state.similar, ...filters } };

  const ratings = used.filter(isRated).map(({ item_id, rating }) => ({ item_id, rating }));
  const events = used.filter((entry) => !isRated(entry)).map(({ item_id }) => ({ item_id }));
  const own = { ...(ratings.length && { ratings }), ...(events.length && { events }) };
  const who = state.user ? { user_id: state.user } : own;
  const options = { diversity: Number(state.variety), reasons: REASONS, distribution: Boolean(model.scale) };
  return { route: "recommend", body: { ...who, ...filters, ...options } };
}

function listNote({ asked, answer }, model) {
  const noun = model.scale ? "rating" : "pick";
  const used = asked.used.length - (answer.unknown_items?.length ?? 0);
  if (answer.items.length === 0) return "No item is left to show.";
  if (asked.similar && asked.by && model.has_baskets) return "Those most often taken with it come first.";
  if (asked.similar) return "The most alike come first.";
  if (asked.user && answer.user_known) return `From their history alone. Your own ${noun}s play no part.`;
  if (asked.user) return "The model has learned nothing about them, so this is a newcomer's list.";
  return used ? `From your ${count(used, noun)}.` : `A newcomer's list. It changes with each ${noun}.`;
}

/** Says why a list that comes from a history has no reasons. */
function reasonsNote({ asked, answer }, { scale }) {
  const hasHistory = asked.user ? answer.user_known : asked.used.length > 0;
  const lacksReasons = answer.items.length > 0 && !answer.items.some((item) => item.reasons?.length);
  if (asked.similar || !hasHistory || !lacksReasons) return "";
  const reason = scale ? `an item rated ${short(scale.liked_from)} or more` : "a chosen item";
  return `No reasons are shown. A reason is ${reason} that did much to bring the listed one.`;
}

export function drawRecommended(question, model) {
  const used = mine.filter((entry) => fits(entry, model.scale));
  question.ask({ ...listRequest(model, used), version: model.model }, { ...state, used });

  drawFilters(model, question.status === 422 ? question.error : "");
  $("similar-clear").hidden = !state.similar;
  $("user-clear").hidden = !state.user || Boolean(state.similar);
  if (!question.answer) return;

  const { answer, asked } = question;
  const items = answer.items.slice(0, asked.rows.recommended);
  $("recommended-more").hidden = answer.items.length === items.length;
  const { pinned } = asked;
  if (pinned && entryFor(pinned.item) && !items.some((item) => item.item_id === pinned.item.item_id)) {
    items.splice(pinned.index, 0, pinned.item);
  }
  const whose = asked.user ? `user ${asked.user}` : "you";
  const context = { scale: model.scale, levels: answer.levels, own: !asked.user };
  write("recommended-heading", asked.similar ? `Similar to ${nameOf(answer.item)}` : `Recommended for ${whose}`);
  write("recommended-note", listNote(question, model));
  write("reasons-note", reasonsNote(question, model));
  fill("recommended", items.map((item, index) => recommendedRow(item, index, context)));
  $("legend").hidden = !answer.levels;
}

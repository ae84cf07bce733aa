// The page is drawn from the state and the service's answers, and drawn again whenever either changes.

import { Question, access, useKey } from "./api.js";
import { $, keepingPlace, write } from "./dom.js";
import { adoptForeign, removeAll } from "./mine.js";
import { drawFound, drawHistory, drawMine, drawRecommended, loadMine } from "./panels.js";
import { FIRST_ROWS, change, changes, showRows, state } from "./state.js";

const CHECK_EVERY_MS = 5000;
const MORE_ROWS = 10;

const model = new Question(draw);
const titles = new Question(draw);
const lists = { found: new Question(draw), history: new Question(draw), recommended: new Question(draw) };
const questions = [model, titles, ...Object.values(lists)];

function draw() {
  model.ask({ route: "model", key: access.key });
  const locked = model.status === 401;
  const wasLocked = !$("key-form").hidden;
  $("key-form").hidden = !locked;
  document.querySelector("main").hidden = locked || !model.answer;
  if (locked !== wasLocked) $(locked ? "key" : "search").focus();

  if (!model.busy) write("model", model.answer ? `Model ${model.answer.model}` : "");
  keepingPlace(() => {
    if (model.answer && !locked) drawPanels(model.answer);
    drawTrouble(locked);
  });
  if (model.answer && !questions.some((question) => question.busy)) arrive();
}

/** Only now is the page as long as it will be, so only now can it be scrolled. */
function arrive() {
  const { goTo } = state;
  state.goTo = null;
  if (goTo === "answer") {
    const heading = $(state.user && !state.similar ? "history-heading" : "recommended-heading");
    const { top } = heading.getBoundingClientRect();
    if (top >= 0 && top < innerHeight / 3) return;
    heading.focus({ preventScroll: true });
    heading.scrollIntoView();
  } else if (goTo) {
    $(goTo.focus)?.focus({ preventScroll: true });
    scrollTo(0, goTo.y);
  }
}

function drawPanels(description) {
  $("no-ratings").hidden = description.has_ratings;
  if (!loadMine(titles, description)) return;
  drawFound(lists.found, description);
  drawHistory(lists.history, description);
  drawRecommended(lists.recommended, description);
  drawMine(description, lists.recommended.answer?.unknown_items);
  for (const [name, question] of Object.entries(lists)) {
    $(`${name}-panel`).setAttribute("aria-busy", question.busy);
    $(`${name}-panel`).classList.toggle("stale", Boolean(question.error));
  }
}

/** A refused key or filter is reported beside its field, and anything else at the foot of the screen. */
function drawTrouble(locked) {
  const isFilter = (question) => question === lists.recommended && question.status === 422;
  const failure = questions.find((question) => question.error && !isFilter(question))?.error ?? "";
  $("trouble").hidden = locked || !failure;
  write("error", failure);
  write("key-error", locked && access.key && !model.busy ? "That key was refused." : "");
}

/** Looks for a new model, and repeats whatever failed. */
function check() {
  if (document.hidden || model.status === 401) return;
  for (const question of questions) if (question === model || question.error) question.expire();
  draw();
}

function fillInputs() {
  $("search").value = state.q;
  $("user").value = state.user;
  $("variety").value = state.variety || 0;
  $("value").value = state.value;
  if (state.seen || state.field) $("more-filters").open = true;
}

function on(id, type, action) {
  $(id).addEventListener(type, (event) => {
    event.preventDefault();
    action(event.target.value);
  });
}

/** For a button that may vanish when it is pressed, which would send the keyboard back to the top. */
function onPress(id, list, action) {
  on(id, "click", () => {
    $(`${list}-heading`).focus({ preventScroll: true });
    action();
    draw();
  });
}

/** The keyboard goes on from the last row that was shown before. */
function onMore(list, wanted) {
  on(`${list}-more`, "click", () => {
    const last = [...$(list).querySelectorAll("button")].at(-1) ?? $(`${list}-heading`);
    last.focus({ preventScroll: true });
    showRows(list, wanted());
  });
}

function lookUp(user) {
  for (const question of [lists.history, lists.recommended]) question.expire();
  change({ user, similar: "", rows: FIRST_ROWS, goTo: "answer" }, `user ${user}`);
}

on("key-form", "submit", () => {
  useKey($("key").value.trim());
  for (const question of questions) question.expire();
  draw();
});
on("search", "input", (q) => change({ q, rows: { ...state.rows, found: FIRST_ROWS.found } }, "search"));
on("search-form", "submit", () => $("found-heading").focus());
on("user-form", "submit", () => lookUp($("user").value.trim()));
for (const name of ["tag", "variety", "seen", "by", "field", "comparison", "value"]) {
  on(name, "change", (value) => change({ [name]: value }, name));
}
on("skip", "click", () => $("recommended-heading").focus());
on("retry", "click", check);
onPress("mine-clear", "mine", removeAll);
onPress("foreign-adopt", "mine", adoptForeign);
onPress("user-clear", "recommended", () => lookUp(""));
onPress("similar-clear", "recommended", () => change({ similar: "", ...state.origin }));
onMore("found", () => state.rows.found + MORE_ROWS);
onMore("recommended", () => state.rows.recommended + MORE_ROWS);
onMore("history", () => Infinity);

let shownUser = state.user;
changes.addEventListener("change", () => {
  if (state.user !== shownUser) $("user").value = shownUser = state.user;
  draw();
});
addEventListener("popstate", fillInputs);
addEventListener("storage", draw); // another tab has changed the ratings
addEventListener("online", check);
document.addEventListener("visibilitychange", check);
setInterval(check, CHECK_EVERY_MS);

// In one column these stand above the recommendations, so they start folded.
$("mine-panel").open = $("history-panel").open = matchMedia("(min-width: 52rem)").matches;
fillInputs();
draw();

// The page is drawn from the state and the service's answers, and drawn again whenever either changes.

import { Question, access, useKey } from "./api.js";
import { $, keepingPlace, write } from "./dom.js";
import { drawFound, drawHistory, drawMine, drawRecommended } from "./panels.js";
import { FIRST_ROWS, change, changes, showRows, state } from "./state.js";

const CHECK_EVERY_MS = 5000;
const MORE_ROWS = 10;

const model = new Question(draw);
const lists = { found: new Question(draw), history: new Question(draw), recommended: new Question(draw) };
const questions = [model, ...Object.values(lists)];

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
}

function drawPanels(description) {
  drawFound(lists.found, description);
  drawHistory(lists.history, description);
  drawRecommended(lists.recommended, description);
  drawMine(description, lists.recommended.answer?.unknown_items);
  for (const [name, question] of Object.entries(lists)) {
    $(`${name}-panel`).setAttribute("aria-busy", question.busy);
    $(`${name}-panel`).classList.toggle("stale", Boolean(question.error));
  }
}

function drawTrouble(locked) {
  const failure = questions.find((question) => question.error)?.error ?? "";
  const message = locked ? access.key && "That key was refused." : failure;
  $("trouble").hidden = !message;
  $("retry").hidden = locked;
  write("error", message);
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
  change({ user, similar: "", rows: FIRST_ROWS }, `user ${user}`);
}

on("key-form", "submit", () => {
  useKey($("key").value.trim());
  for (const question of questions) question.expire();
  draw();
});
on("search", "input", (q) => change({ q, rows: { ...state.rows, found: FIRST_ROWS.found } }, "search"));
on("search-form", "submit", () => $("found-heading").focus());
on("user-form", "submit", () => lookUp($("user").value.trim()));
on("tag", "change", (tag) => change({ tag }, "tag"));
on("variety", "change", (variety) => change({ variety }, "variety"));
on("skip", "click", () => $("recommended-heading").focus());
on("retry", "click", check);
onPress("mine-clear", "mine", () => change({ mine: [] }));
onPress("user-clear", "recommended", () => lookUp(""));
onPress("similar-clear", "recommended", () => change({ similar: "" }));
onMore("found", () => state.rows.found + MORE_ROWS);
onMore("recommended", () => state.rows.recommended + MORE_ROWS);
onMore("history", () => Infinity);

let shownUser = state.user;
changes.addEventListener("change", () => {
  if (state.user !== shownUser) $("user").value = shownUser = state.user;
  draw();
});
addEventListener("popstate", fillInputs);
addEventListener("online", check);
document.addEventListener("visibilitychange", check);
setInterval(check, CHECK_EVERY_MS);

// In one column these stand above the recommendations, so they start folded.
$("mine-panel").open = $("history-panel").open = matchMedia("(min-width: 52rem)").matches;
fillInputs();
draw();

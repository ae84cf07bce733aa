// Text from the server reaches the page only as text nodes and attribute values, never as markup.

const $ = (id) => document.getElementById(id);
const state = { key: "", model: null, userId: null, mine: new Map() };

function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const nameOf = (item) => item.title ?? `Item ${item.item_id}`;
const short = (number) => String(Number(number.toFixed(2)));

const inFlight = new Map();

// A new question to a route cancels the last, so that a slow answer cannot overwrite a newer one.
async function ask(route, { query = {}, body } = {}) {
  inFlight.get(route)?.abort();
  inFlight.set(route, new AbortController());
  const response = await fetch(`v1/${route}?${new URLSearchParams(query)}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...(state.key && { Authorization: `Bearer ${state.key}` }) },
    signal: inFlight.get(route).signal,
  });
  if (response.status === 401) {
    $("key-form").hidden = false;
    $("key").focus();
    throw new Error(state.key && "That key was refused.");
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail[0].msg);
  return answer;
}

function showingErrors(action) {
  return async (event) => {
    event?.preventDefault();
    $("error").textContent = "";
    try {
      await action();
    } catch (error) {
      if (error.name === "AbortError") return;
      const unanswered = error instanceof TypeError || error instanceof SyntaxError;
      $("error").textContent = unanswered ? "The server did not answer. Try again." : error.message;
    }
  };
}

// At most five buttons, taken evenly from the top of the scale: half stars become whole ones.
function choices() {
  const { levels } = state.model.scale;
  const step = Math.ceil(levels.length / 5);
  return levels.filter((_, index) => (levels.length - 1 - index) % step === 0);
}

function ratingRow(item) {
  const buttons = choices().map((rating) => {
    const button = element("button", { "aria-label": `Rate ${short(rating)}` }, short(rating));
    button.isChosen = () => state.mine.get(item.item_id)?.rating === rating;
    button.addEventListener("click", showingErrors(() => rate(item, button.isChosen() ? null : rating)));
    return button;
  });
  const group = element("div", { class: "choices", role: "group", "aria-label": nameOf(item) }, ...buttons);
  return element("li", {}, element("span", { class: "title" }, nameOf(item)), state.model.folds_in ? group : "");
}

// Rows are updated in place, so that the keyboard's focus stays where it was.
function markChosen() {
  for (const button of document.querySelectorAll(".choices button")) {
    button.setAttribute("aria-pressed", button.isChosen());
  }
}

async function rate(item, rating) {
  const row = state.mine.get(item.item_id)?.row ?? $("mine").appendChild(ratingRow(item));
  if (rating === null) {
    if (row.contains(document.activeElement)) $("search").focus();
    row.remove();
    state.mine.delete(item.item_id);
  } else {
    state.mine.set(item.item_id, { rating, row });
  }
  $("mine-panel").hidden = state.mine.size === 0;
  markChosen();
  await recommend();
}

async function search() {
  const q = $("search").value;
  const { items } = await ask("items", { query: { q, n: 6 } });
  $("found").replaceChildren(...items.map(ratingRow));
  markChosen();
  const note = items.length === 0 ? "No title matches." : q ? "" : "The most rated.";
  const learned = " This model's embeddings are learned, so it cannot take new ratings: look up a user.";
  $("search-note").textContent = note + (state.model.folds_in ? "" : learned);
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

function recommendedRow(item, levels) {
  const reasons = (item.reasons ?? []).map((reason) => `the ${short(reason.rating)} for ${nameOf(reason)}`);
  return element(
    "li",
    {},
    element(
      "div",
      {},
      element("span", { class: "title" }, nameOf(item)),
      element("p", { class: "hint reasons" }, reasons.length ? `Because of ${reasons.join(" and ")}` : ""),
    ),
    distribution(item.probabilities, levels),
    element(
      "div",
      { class: "estimate" },
      element("strong", {}, item.rating.toFixed(1)),
      element("span", { class: "hint" }, `± ${item.std.toFixed(1)}`),
    ),
  );
}

async function recommend() {
  const ratings = [...state.mine].map(([item_id, { rating }]) => ({ item_id, rating }));
  const reasons = state.model.folds_in ? 2 : 0;
  const answer = await ask("recommend", { body: { user_id: state.userId, ratings, reasons, distribution: true } });
  $("recommended").replaceChildren(...answer.items.map((item) => recommendedRow(item, answer.levels)));
  const who = state.userId === null ? "a new user" : `user ${state.userId}`;
  const given = ratings.length ? `, with your ${ratings.length} rating${ratings.length > 1 ? "s" : ""}` : "";
  $("recommended-note").textContent = `For ${who}${given}. The bars show the chance of each rating.`;
}

async function lookUp() {
  const user_id = $("user").value.trim();
  const { ratings } = user_id ? await ask("history", { query: { user_id } }) : { ratings: [] };
  state.userId = ratings.length ? user_id : null;
  const note = ratings.length ? `Ratings: ${ratings.length}. The highest:` : `User ${user_id} has no ratings.`;
  $("user-note").textContent = user_id && note;
  const row = (item) => element("li", {}, element("span", {}, nameOf(item)), element("b", {}, short(item.rating)));
  $("history").replaceChildren(...ratings.slice(0, 5).map(row));
  await recommend();
}

async function start() {
  state.key = $("key").value.trim();
  state.model = await ask("model");
  $("model").textContent = `Model ${state.model.model}`;
  $("key-form").hidden = true;
  document.querySelector("main").hidden = false;
  if (state.key) $("search").focus();
  await Promise.all([search(), recommend()]);
}

$("key-form").addEventListener("submit", showingErrors(start));
$("user-form").addEventListener("submit", showingErrors(lookUp));
$("search").addEventListener("input", showingErrors(search));
showingErrors(start)();

// The controls above the list, and what they add to its request.

import { $, element, fill, write } from "./dom.js";
import { state } from "./state.js";

/** The service knows more tags than the model's description lists, and takes them in any letter case. */
function chosenTag({ tags }) {
  return tags.find((tag) => tag.toLowerCase() === state.tag.toLowerCase()) ?? state.tag;
}

/** 50 is a number and true is a truth value. "50" in quotes is text, and so is whatever is not JSON. */
function typed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text.trim();
  }
}

function where({ field, comparison, value }) {
  if (!field || !value) return undefined;
  const operand = ["in", "nin"].includes(comparison) ? value.split(",").map(typed) : typed(value);
  return { [field]: { [`$${comparison || "eq"}`]: operand } };
}

/** The fields of the request that have been chosen. */
export function chosenFilters(model) {
  const tag = chosenTag(model);
  const condition = where(state);
  const fields = state.similar
    ? { tag, where: JSON.stringify(condition), by: model.has_baskets && state.by }
    : { tag, where: condition, seen: state.seen };
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value));
}

/** Setting a menu to the value that it has would disturb it while it is open. */
function select(id, value) {
  if ($(id).value !== value) $(id).value = value;
}

/** A link may name what is not offered. That is shown too, so that it can be changed. Gives whether there is a choice. */
function offer(id, blank, values, chosen) {
  const all = [...new Set(["", ...values, chosen])];
  fill(id, all.map((value) => element("option", { value }, value || blank)));
  select(id, chosen);
  return all.length > 1;
}

export function drawFilters(model, refusal) {
  $("tag-filter").hidden = !offer("tag", "Any", model.tags, chosenTag(model));
  $("where-filter").hidden = !offer("field", "No filter", model.fields ?? [], state.field);
  $("comparison").disabled = $("value").disabled = !state.field;
  $("variety-filter").hidden = $("seen-filter").hidden = Boolean(state.similar);
  $("by-filter").hidden = !state.similar || !model.has_baskets;
  $("more-filters").hidden = $("seen-filter").hidden && $("where-filter").hidden;
  for (const id of ["seen", "by", "comparison"]) select(id, state[id]);

  const chosen = chosenFilters(model);
  const inUse = [chosen.seen, chosen.where].filter(Boolean).length;
  write("more-summary", inUse ? `More (${inUse} in use)` : "More");
  write("seen-default", `As trained: ${model.repeats ? "allow" : "leave out"}`);
  write("filter-error", refusal);
}

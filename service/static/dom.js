// Building and redrawing. Text reaches the page only as text nodes and attribute values, never as markup.

export const $ = (id) => document.getElementById(id);

/** An attribute named `on…` is a listener. One that is false is left out, and so is such a child. */
export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false) node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

/** Leaves equal text alone, so that a screen reader does not say it again. */
export function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

/** Replaces only the children that differ, so that a click in progress on another still lands. */
export function fill(id, children) {
  const old = [...$(id).children];
  children.forEach((child, index) => {
    if (index >= old.length) $(id).append(child);
    else if (!old[index].isEqualNode(child)) old[index].replaceWith(child);
  });
  for (const extra of old.slice(children.length)) extra.remove();
}

/** Redraws, and then puts the keyboard's focus and the row in use back where they were. */
export function keepingPlace(redraw) {
  const control = document.activeElement;
  const row = control.closest(".rows > li");
  if (!row) return redraw();
  const list = row.parentElement;
  const index = [...list.children].indexOf(row);
  const { top, bottom } = row.getBoundingClientRect();

  redraw();

  const rows = [...list.children];
  const same = rows.find((other) => other.dataset.item === row.dataset.item);
  if (!control.isConnected) {
    const controls = [...((same ?? rows[index] ?? rows.at(-1))?.querySelectorAll("input, button") ?? [])];
    const twin = controls.find((other) => other.value === control.value);
    (twin ?? controls[0] ?? list.closest(".panel").querySelector("h2")).focus({ preventScroll: true });
  }
  if (same && bottom > 0 && top < innerHeight) scrollBy(0, same.getBoundingClientRect().top - top);
}

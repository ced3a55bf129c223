// Small pieces that several views use.

import { segmentColor } from "./colors.js";
import { h } from "./dom.js";
import { state } from "./store.js";

export const card = (title, aside, ...body) =>
  h("section.card", { "aria-label": title }, h("header", h("h2", title), aside), body);

export const badge = (id) => h("span.badge", { style: `background: ${segmentColor(id)}` }, id);

export const named = (id, name) => h("span.named", badge(id), h("bdi", name));

export const note = (...text) => h("p.note", text);

export const placeholder = (title, ...body) => h("section.card.placeholder", h("h2", title), body);

/** A button that waits while another action runs. It stays enabled, so as to keep the focus. */
export function action(label, onclick, props) {
  const busy = Boolean(state.busy);
  return h("button", { "aria-disabled": busy, onclick: busy ? null : onclick, ...props }, label);
}

/** A row of buttons, one for each of `titles`, of which one is chosen. */
export function choice(label, titles, chosen, choose) {
  const buttons = Object.entries(titles).map(([key, title]) =>
    h("button", { "aria-pressed": key === chosen, onclick: () => choose(key) }, title),
  );
  return h("div.switch", { role: "group", "aria-label": label }, buttons);
}

export const meter = (share, color = "var(--accent)") =>
  h("span.meter", h("span", { style: `width: ${100 * share}%; background: ${color}` }));

/** Rows of `[label, value]`; a false row is left out. */
export const figures = (rows) =>
  h(
    "dl.figures",
    rows.filter(Boolean).map(([label, value]) => h("div", h("dt", label), h("dd", value))),
  );

/** A heading that starts with `#` is of a column of numbers. Rows are lists of cells. */
export function table(headings, rows) {
  const kinds = headings.map((heading) => ({ class: heading.startsWith("#") && "number" }));
  const head = headings.map((heading, i) => h("th", kinds[i], heading.replace(/^#/, "")));
  const body = rows.map((cells) =>
    h(
      "tr",
      cells.map((cell, i) => h("td", kinds[i], cell)),
    ),
  );
  return h("div.scroll", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

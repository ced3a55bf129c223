// The similarity map: a grid of cells, the borders between segments, and the analyst's picks.

import { segmentColor } from "./colors.js";
import { h } from "./dom.js";
import { describeCell, OVERLAYS } from "./overlays.js";
import { card, choice, note, placeholder } from "./parts.js";
import { live, refresh, state, update } from "./store.js";

const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

function choose(cell) {
  const { picks } = state;
  if (!picks) return update({ cell: cell.cell, segment: cell.segment, renaming: false });
  if (state.busy) return; // the preview on its way is of the picks as they are
  const others = picks.filter((pick) => pick !== cell.cell);
  update({
    cell: cell.cell,
    picks: picks.includes(cell.cell) ? others : [...picks, cell.cell],
    preview: null,
  });
}

function onCellKey(event, cell) {
  const move = MOVES[event.key];
  if (!move && event.key !== "Enter" && event.key !== " ") return;
  event.preventDefault();
  if (!move) return choose(cell);
  const { side, cells } = state.map;
  const within = (place) => Math.min(Math.max(place, 0), side - 1);
  const next = cells[within(cell.row + move[0]) * side + within(cell.column + move[1])];
  state.picks ? update({ cell: next.cell }) : choose(next);
  event.target.parentNode.children[next.cell].focus();
}

/** The segment that was chosen in the list, while it lives. */
const singledOut = () =>
  !state.picks && state.cell === null && state.segment in state.map.markers && state.segment;

function square(cell, overlay) {
  const props = {
    x: cell.column,
    y: cell.row,
    width: 1,
    height: 1,
    style: `fill: ${overlay.fill(cell)}`,
    class: singledOut() && cell.segment !== singledOut() && "faded",
    role: "button",
    tabindex: cell.cell === (state.cell ?? 0) ? 0 : -1, // one tab stop; the arrows do the rest
    "aria-pressed": state.picks ? state.picks.includes(cell.cell) : cell.cell === state.cell,
    onclick: () => choose(cell),
    onkeydown: (event) => onCellKey(event, cell),
  };
  return h("rect.cell", props, h("title", describeCell(cell, overlay)));
}

function borders({ cells, side }) {
  const edges = cells.flatMap(({ cell, row, column, segment }) => [
    column + 1 < side && cells[cell + 1].segment !== segment ? `M${column + 1},${row}v1` : "",
    row + 1 < side && cells[cell + side].segment !== segment ? `M${column},${row + 1}h1` : "",
  ]);
  return h("path.borders", { d: edges.join("") });
}

function marker(cell, text, color) {
  const chosen = text === singledOut();
  const transform = `translate(${cell.column + 0.5} ${cell.row + 0.5}) scale(${chosen ? 0.036 : 0.027})`;
  return h(
    "g.marker",
    { transform, class: chosen && "chosen" },
    h("circle", { r: 12.5, style: `fill: ${color}` }),
    h("text", text),
  );
}

/** The picks while picking; else each segment's id, with the chosen one on top. */
function markers(map) {
  if (state.picks) return state.picks.map((pick) => marker(map.cells[pick], "✓", "white"));
  const ids = Object.keys(map.markers).map(Number);
  return ids
    .toSorted((a, b) => Number(a === singledOut()) - Number(b === singledOut()))
    .map((id) => marker(map.cells[map.markers[id]], id, segmentColor(id)));
}

function cursor(cell) {
  const box = { x: cell.column + 0.07, y: cell.row + 0.07, width: 0.86, height: 0.86, rx: 0.1 };
  return [h("rect.cursor.halo", box), h("rect.cursor", box)];
}

function chooseOverlay(overlay) {
  update({ overlay });
  if (live) refresh();
}

function overlayChoice(control) {
  const offered = Object.entries(OVERLAYS).filter(([name]) => live || name !== "campaigns");
  const titles = Object.fromEntries(offered.map(([name, { title }]) => [name, title]));
  return h(
    "div.controls",
    choice("Colour the map by", titles, state.overlay, chooseOverlay),
    control,
  );
}

export function mapCard() {
  const { map } = state;
  if (!map.side)
    return placeholder(
      "No map",
      note("One is drawn at a refinement, if there are enough users to describe."),
    );
  const overlay = OVERLAYS[state.overlay].of(map.cells);
  const startPicking = {
    "aria-disabled": Boolean(state.picks),
    onclick: () => update({ picks: state.picks ?? [] }),
  };
  return card(
    "Similarity map",
    live && h("button", startPicking, "Pick centroids"),
    overlayChoice(overlay.control),
    h(
      "svg.map",
      {
        viewBox: `0 0 ${map.side} ${map.side}`,
        role: "group",
        "aria-label": "Cells; move with the arrow keys",
      },
      h(
        "g",
        map.cells.map((cell) => square(cell, overlay)),
      ),
      h(
        "g.marks",
        { "aria-hidden": true },
        borders(map),
        map.cells[state.cell] && cursor(map.cells[state.cell]),
        markers(map),
      ),
    ),
    overlay.legend,
    note(overlay.help, " White lines are the borders of segments."),
  );
}

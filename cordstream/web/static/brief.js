// The form for an audience: a rule, or seeds and a reach. Each change asks for a new estimate.

import { call } from "./api.js";
import { h, submitted } from "./dom.js";
import { plural } from "./format.js";
import { card, choice, note } from "./parts.js";
import { command, latestOnly, state, update } from "./store.js";

const TYPING_PAUSE_MS = 250;
const showEstimate = latestOnly("estimate");
let typingTimer;
let estimatedAt = "";

/** What the daemon is asked for, or null while the form is empty. */
function definition() {
  const { kind, rule, seeds, reach } = state.brief;
  if (kind === "rule") return rule.trim() ? { rule } : null;
  return seeds && { seeds, reach };
}

const basis = () => `${state.status.model} ${Math.round(50 * Math.log(state.status.users))}`;

function askForEstimate() {
  const body = definition();
  estimatedAt = basis();
  const request = body ? call("POST", "audiences/estimate", body) : Promise.resolve(null);
  return showEstimate(request, { brief: state.brief });
}

/** A new model, or 2% more or fewer users, outdates the estimate. */
export function keepEstimateCurrent() {
  if (state.estimate && estimatedAt !== basis()) askForEstimate();
}

export function editBrief(changes) {
  update({ brief: { ...state.brief, ...changes } });
  clearTimeout(typingTimer);
  typingTimer = setTimeout(askForEstimate, TYPING_PAUSE_MS);
}

/** A word of a rule. Quotes are needed unless it is plain, and are always allowed. */
const ruleWord = (word) =>
  typeof word === "string" && !/^(?!(and|or|not|in|core|tier|last_seen|recency)$)\w+$/i.test(word)
    ? JSON.stringify(word)
    : word;

function addCondition(text) {
  const rule = state.brief.rule.trim();
  editBrief({
    rule:
      !rule || /(\b(and|or|not)|\()$/.test(rule) ? `${rule} ${text}`.trim() : `${rule} and ${text}`,
  });
}

/** A menu of `[label, condition]`, which adds the chosen one to the rule. */
function conditionMenu(title, conditions) {
  const onchange = ({ target }) => {
    addCondition(conditions[target.selectedIndex - 1][1]);
    target.selectedIndex = 0;
  };
  const options = [title, ...conditions.map(([label]) => label)].map((text) => h("option", text));
  return h("select.menu", { "aria-label": title, onchange }, options);
}

function ruleFields() {
  const topics = state.schema.topics.map(({ name, levels, ordered }) => {
    const level = levels[Math.floor(levels.length / 2)];
    return [name, `${ruleWord(name)} ${ordered ? ">=" : "="} ${ruleWord(level)}`];
  });
  const segments = state.segments.segments.map(({ id, name }) => [
    `${id} ${name}`,
    `segment(${id})`,
  ]);
  const others = [
    ["In the core of their segment", "core"],
    ["Seen in the last week", "last_seen <= 7d"],
  ];
  const text = {
    "aria-label": "Rule",
    rows: 3,
    spellcheck: "false",
    value: state.brief.rule,
    oninput: (event) => editBrief({ rule: event.target.value }),
  };
  return [
    h("textarea", text),
    h(
      "div.controls",
      conditionMenu("Add a topic", topics),
      conditionMenu("Add a segment", segments),
      conditionMenu("Add more", others),
    ),
    note("Join conditions with and, or, not and brackets."),
  ];
}

/** FileReader heeds a byte order mark, so a file that a spreadsheet saved as UTF-16 will do. */
function readSeeds({ target }) {
  if (!target.files.length) return;
  const reader = new FileReader();
  reader.onload = () => {
    const lines = String(reader.result).split(/[\r\n]+/);
    editBrief({
      seeds: lines.map((line) => line.trim().replace(/^"(.*)"$/, "$1")).filter(Boolean),
    });
  };
  reader.readAsText(target.files[0]);
}

function seedFields() {
  const { seeds } = state.brief;
  return [
    h("input", { type: "file", "aria-label": "Seeds", onchange: readSeeds }),
    note(
      seeds
        ? `${plural(seeds.length, "id")} read. `
        : "Choose a file with one user id on each line. ",
      "The ids are not stored.",
    ),
  ];
}

function saveAudience() {
  const { id, name, iab, edits } = state.brief;
  const saved = () => state.audiences.audiences.find((audience) => audience.id === id);
  if (saved() && edits !== id) {
    const text = `The id ${id} is taken. Save again to replace that audience.`;
    return update({
      brief: { ...state.brief, edits: id, iab: saved().iab },
      notice: { failed: true, text },
    });
  }
  const [before, body] = [
    saved(),
    { ...definition(), name: name.trim() || null, iab: edits === id ? iab : null },
  ];
  command("Saving", ["PUT", `audiences/${id}`, body], {
    happened: () => !before && saved(),
    done: () => `The audience ${id} is saved.`,
  });
}

function briefField(key, label, props) {
  const oninput = (event) => update({ brief: { ...state.brief, [key]: event.target.value } });
  const common = { "aria-label": label, placeholder: label, autocomplete: "off", oninput };
  return h("input.grow", { ...common, value: state.brief[key], ...props });
}

export function briefCard() {
  const { kind } = state.brief;
  const kinds = { rule: "By a rule", lookalike: "Lookalike" };
  const idRules = {
    required: true,
    pattern: "[A-Za-z0-9_\\-]{1,40}",
    title: "Up to 40 letters, digits, - and _",
  };
  return card(
    "Define an audience",
    choice("Kind of audience", kinds, kind, (chosen) => editBrief({ kind: chosen })),
    h("div.column", { key: kind }, kind === "rule" ? ruleFields() : seedFields()),
    h(
      "form.controls.saving",
      { onsubmit: submitted(saveAudience) },
      briefField("id", "Id", idRules),
      briefField("name", "Name", { maxlength: 200 }),
      h("button.primary", { disabled: !definition() }, "Save"),
    ),
  );
}

// Shows one pair of models. Every interval and verdict was made when the site was built; each board's are loaded when needed.
"use strict";

const form = document.getElementById("controls");
const verdict = document.getElementById("verdict");
const comparison = document.getElementById("comparison");
const { boards, unit } = window.comparison;
const loaded = new Map();
const figure = (value) => (value * unit).toFixed(3).replace(/^-(?=[0.]+$)/, "").replace("-", "−");
const signed = (value) => (value > 0 ? "+" : "") + figure(value);
const listed = (names) => new Intl.ListFormat("en-GB").format(names);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// A minus B, its interval, and the verdict, turned round if A stands after B.
function gapOf(row, a, b) {
  if (!row.scores[a] || !row.scores[b]) return null;
  const [first, second] = [a, b].map((model) => row.scores.slice(0, model).filter(Boolean).length).sort((x, y) => x - y);
  const [from, to, stored] = row.between[first].slice(3 * (second - first - 1));
  const [low, high, side] = a < b ? [from, to, stored] : [-to, -from, -stored];
  return { value: row.scores[a][0] - row.scores[b][0], low, high, higher: ["B", "", "A"][side + 1], isWithheld: stored === null };
}

function tableRow(row, a, b, gap) {
  const name = Object.assign(element("th", "name", row.name, row.isControl ? element("span", "note", "control") : ""), { scope: "row" });
  const difference = gap ? [element("b", "", signed(gap.value)), " ", element("span", "interval", `${signed(gap.low)} to ${signed(gap.high)}`)] : ["–"];
  const scores = [a, b].map((model) => element("td", "", row.scores[model] ? figure(row.scores[model][0]) : "–"));
  return element("tr", "", name, element("td", "", ...difference), element("td", "", gap?.higher || "–"), ...scores);
}

function byTask(rows, gaps) {
  const on = (side) => rows.filter((row, at) => at > 0 && !row.isControl && gaps[at]?.higher === side).map((row) => row.name);
  const ahead = ["A", "B"].filter((side) => on(side).length).map((side) => `${side} is ahead on ${listed(on(side))}`);
  if (rows.length === 1) return "";
  if (!ahead.length) return " No single task shows a difference.";
  return ` ${ahead.join("; ")}${on("").length ? "; the other tasks show no difference" : ""}.`;
}

function showPair(board, details, a, b) {
  const names = [board.models[a], board.models[b]];
  const gaps = details.rows.map((row) => gapOf(row, a, b));
  const [gap] = gaps;
  const [upper, lower] = gap.higher === "A" ? names : [names[1], names[0]];
  let finding = gap.higher ? `${upper} is above ${lower}.` : "No difference is shown.";
  if (gap.isWithheld) finding = "There is no verdict, since there is no sign that the texts predict the labels.";
  const numbers = ` In ${details.what}, A − B is ${signed(gap.value)}, with a 95% interval of ${signed(gap.low)} to ${signed(gap.high)}.`;
  verdict.replaceChildren(element("b", "", finding), numbers, byTask(details.rows, gaps));
  comparison.querySelector("tbody").replaceChildren(...details.rows.map((row, at) => tableRow(row, a, b, gaps[at])));
  const asNames = names.some((name) => name.startsWith("-")) ? "-- " : "";
  document.getElementById("command").textContent = `${details.command} ${asNames}${details.arguments[a]} ${details.arguments[b]}`;
  comparison.hidden = false;
}

// What the address names is never swapped for something else: it stays in its list, marked as absent.
function fill(select, options, value) {
  const absent = options.some((option) => option.value === value) ? [] : [new Option(`${value} (not here)`, value)];
  select.replaceChildren(...absent, ...options);
  select.value = value;
}

function show(asked) {
  const named = [asked.a, asked.b].filter(Boolean);
  const id = asked.board ?? (boards.find((each) => named.every((name) => each.models.includes(name))) ?? boards[0]).id;
  const board = boards.find((each) => each.id === id);
  const models = board?.models ?? [];
  const first = asked.a || models.find((name) => name !== asked.b);
  const names = [first, asked.b || models.find((name) => name !== first)];
  fill(form.elements.board, boards.map((each) => new Option(each.title, each.id)), id);
  ["a", "b"].forEach((side, at) => fill(form.elements[side], models.map((name) => new Option(name, name)), names[at] ?? ""));
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(form))}`);

  const absent = names.filter((name) => !models.includes(name));
  comparison.hidden = true;
  if (!board) verdict.textContent = `There is no board “${id}”. Choose another.`;
  else if (absent.length) verdict.textContent = `This board has no score for ${listed(absent)}. Choose another model or board.`;
  else if (names[0] === names[1]) verdict.textContent = "Choose two different models.";
  else if (loaded.has(id)) showPair(board, loaded.get(id), ...names.map((name) => models.indexOf(name)));
  else {
    verdict.textContent = "";
    const onerror = () => (verdict.textContent = "This board’s figures could not be loaded.");
    document.head.append(Object.assign(document.createElement("script"), { src: `compare/${id}.js`, onerror }));
  }
}

const showChosen = () => show(Object.fromEntries(new FormData(form)));
const showAddress = () => show(Object.fromEntries(new URLSearchParams(location.search)));

function boardLoaded(details) {
  loaded.set(details.id, details);
  showChosen();
}

if (boards.length) {
  form.addEventListener("change", showChosen);
  window.addEventListener("popstate", showAddress);
  form.hidden = false;
  showAddress();
} else {
  verdict.textContent = "A comparison needs two models with a score on one board.";
}

// Switches, sorts and filters the tables that the page already holds. The address keeps the view.
"use strict";

const CURVES_SHOWN = 6;
const SWITCHES = ["suite", "probe", "layers", "metric", "labels"];
const form = document.getElementById("controls");
const sorting = { sort: "", order: "" };
const defaults = form && { ...Object.fromEntries(new FormData(form)), ...sorting };
const sections = [...document.querySelectorAll("[data-suite]")];
const builtOrder = new Map([...document.querySelectorAll(".board tbody")].map((body) => [body, [...body.rows]]));

function matches(row, view) {
  const { name, size, architecture } = row.dataset;
  return (
    name.toLowerCase().includes(view.q.trim().toLowerCase()) &&
    (view.most === "" || size <= view.most * 1e6) &&
    (!view.architecture || architecture === view.architecture)
  );
}

function sortTable(table) {
  const headers = [...table.tHead.rows[0].cells];
  const column = headers.findIndex((header) => header.dataset.sort === sorting.sort);
  const sign = sorting.order === "asc" ? 1 : -1;
  headers.forEach((header) => header.removeAttribute("aria-sort"));
  headers[column]?.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = (first, second) => {
    if (column < 0) return 0;
    if (sorting.sort === "model") return sign * first.dataset.name.localeCompare(second.dataset.name);
    const [a, b] = [first, second].map((row) => row.cells[column].dataset.value);
    // What was not measured goes last in either direction.
    return a && b ? sign * (a - b) : !a - !b;
  };
  for (const body of table.tBodies) {
    const rows = [...builtOrder.get(body)].sort(compare);
    if (rows.some((row, at) => row !== body.rows[at])) body.append(...rows);
  }
}

// A section that names no probe, metric or number of labels goes with any, and so does a form without that switch.
function belongs(section, view) {
  return SWITCHES.every((key) => !section.dataset[key] || !view[key] || section.dataset[key] === view[key]);
}

// Each switch offers what the switches before it leave, since not every suite has every method, score or size.
function offer(key, before) {
  const chosen = Object.fromEntries(before.map((name) => [name, form.elements[name]?.value]));
  const choices = [...form.querySelectorAll(`input[name=${key}]`)];
  for (const choice of choices) {
    choice.parentElement.hidden = !sections.some((section) => section.dataset[key] && belongs(section, { ...chosen, [key]: choice.value }));
  }
  const offered = choices.filter((choice) => !choice.parentElement.hidden);
  if (choices.length) choices[0].closest("fieldset").hidden = offered.length < 2;
  if (offered.length && !offered.some((choice) => choice.checked)) (offered.find((choice) => choice.defaultChecked) ?? offered[0]).checked = true;
}

// One list for a whole section, so that a model looks the same in each of its charts.
function modelsToDraw(section, shown) {
  const matching = [...section.querySelectorAll("g[data-model]")]
    .filter((curve) => shown.has(curve.dataset.model))
    .sort((first, second) => first.dataset.place - second.dataset.place);
  return [...new Set(matching.map((curve) => curve.dataset.model))].slice(0, CURVES_SHOWN);
}

function filterCurves(chart, models) {
  const keys = chart.querySelectorAll(".legend li");
  chart.querySelectorAll("g[data-model]").forEach((curve, at) => {
    const place = models.indexOf(curve.dataset.model);
    curve.toggleAttribute("hidden", place < 0);
    keys[at].hidden = place < 0;
    if (place < 0) return;
    const look = `series colour-${place} dash-${place % 5}${curve.classList.contains("tuned") ? " tuned" : ""}`;
    for (const drawn of [curve, keys[at].firstElementChild]) drawn.setAttribute("class", look);
  });
}

const isRanked = (row) => row.cells[0].dataset.value !== "";
const rankOf = (row) => Number(row.cells[0].dataset.value);

// Each ranked model links to its comparison with the next one that the filters leave.
function linkNeighbours(ranked) {
  ranked.forEach((row, at) => {
    const link = row.querySelector(".versus");
    const next = ranked[at + 1];
    if (!link) return;
    link.hidden = !next;
    if (!next) return;
    link.href = `compare.html?${new URLSearchParams({ board: row.dataset.board, a: row.dataset.name, b: next.dataset.name })}`;
    link.textContent = `against no. ${rankOf(next)}`;
  });
}

// The page's own answer is about all models, so this one takes its place when the filters leave some out.
function answerAmong(shown, ranked) {
  const answer = document.getElementById("matches");
  if (!ranked.length) return answer.replaceChildren(shown.length ? "No ranked model matches these filters." : "No model matches these filters.");
  const [best] = ranked;
  const [value, interval] = ["b", ".interval"].map((part) => best.querySelector(`.score ${part}`).textContent);
  const name = best.dataset.name.replace(/[\w.-]+\//g, "");
  const standing = ranked.length > 1 ? `is the best of the ${ranked.length} ranked models that match` : "is the only ranked model that matches";
  const headline = Object.assign(document.createElement("b"), { textContent: `${name} ${standing} these filters.` });
  answer.replaceChildren(headline, ` Its score is ${value} (95% interval ${interval}), and its rank among all models is ${rankOf(best)}.`);
}

function show() {
  SWITCHES.forEach((key, at) => offer(key, SWITCHES.slice(0, at)));
  const view = { ...Object.fromEntries(new FormData(form)), ...sorting };
  for (const section of sections) section.hidden = !belongs(section, view);
  document.body.classList.toggle("summary", view.columns === "");
  const visible = sections.filter((section) => !section.hidden);
  const all = (selector) => visible.flatMap((section) => [...section.querySelectorAll(selector)]);
  const rows = all(".models tr");
  if (!all(".board th[data-sort]").some((header) => header.dataset.sort === sorting.sort && header.checkVisibility())) {
    for (const each of [sorting, view]) Object.assign(each, { sort: "", order: "" });
  }
  all(".board").forEach(sortTable);
  for (const row of rows) row.hidden = !matches(row, view);
  const shown = new Set(rows.filter((row) => !row.hidden).map((row) => row.dataset.name));
  for (const point of all(".point")) point.toggleAttribute("hidden", !shown.has(point.dataset.name));
  for (const section of visible) {
    const models = modelsToDraw(section, shown);
    for (const chart of section.querySelectorAll(".chart")) filterCurves(chart, models);
  }
  const ranked = rows.filter((row) => !row.hidden && isRanked(row)).sort((first, second) => rankOf(first) - rankOf(second));
  linkNeighbours(ranked);
  document.getElementById("matches").replaceChildren();
  if (rows.some((row) => row.hidden)) {
    for (const answer of visible.filter((section) => section.matches(".answer"))) answer.hidden = true;
    answerAmong(rows.filter((row) => !row.hidden), ranked);
  }
  const query = new URLSearchParams(Object.entries(view).filter(([key, value]) => value !== defaults[key]));
  history.replaceState(null, "", `${location.pathname}${query.size ? `?${query}` : ""}${location.hash}`);
}

function set(key, value) {
  const choices = [...form.querySelectorAll(`input[type=radio][name=${key}]`)];
  if (!choices.length) form.elements[key].value = value;
  for (const choice of choices) if (choice.value === value) choice.checked = true;
}

function showAddress() {
  const asked = new URLSearchParams(location.search);
  for (const [key, usual] of Object.entries(defaults)) {
    if (Object.hasOwn(sorting, key)) sorting[key] = asked.get(key) ?? usual;
    // The usual value first, since a switch ignores one that it does not have.
    else for (const value of [usual, asked.get(key) ?? usual]) set(key, value);
  }
  if ([...asked.keys()].some((key) => form.querySelector(`details [name="${CSS.escape(key)}"]`))) form.querySelector("details").open = true;
  show();
}

for (const header of document.querySelectorAll("th[data-sort]")) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  header.append(button);
  button.addEventListener("click", () => {
    const ascending = sorting.sort === header.dataset.sort ? sorting.order !== "asc" : "ascending" in header.dataset;
    Object.assign(sorting, { sort: header.dataset.sort, order: ascending ? "asc" : "desc" });
    show();
  });
}

if (form) {
  form.addEventListener("input", show);
  window.addEventListener("popstate", showAddress);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.hidden = false;
  document.body.classList.add("live");
  showAddress();
}

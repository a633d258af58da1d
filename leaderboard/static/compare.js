// Shows one pair from compare-data.js. Every interval was computed when the site was built.
"use strict";

const form = document.getElementById("controls");
const verdict = document.getElementById("verdict");
const boards = window.comparison.boards.filter((board) => board.models.length > 1);
const figure = (value) => value.toFixed(3).replace("-", "−");
const signed = (value) => (value > 0 ? "+" : "") + figure(value);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function scoreCell(score) {
  if (!score) return element("td", "", "–");
  const [value, low, high] = score.map(figure);
  return element("td", "", element("b", "", value), " ", element("span", "interval", `${low} to ${high}`));
}

function show(wanted) {
  const board = boards.find((each) => each.id === wanted.board) ?? boards[0];
  form.elements.board.value = board.id;
  const [a, b] = ["a", "b"].map((side, fallback) => {
    const model = board.models.find((each) => each.name === wanted[side]) ?? board.models[fallback];
    form.elements[side].replaceChildren(...board.models.map(({ name }) => new Option(name, name, false, name === model.name)));
    return model;
  });
  const [low, high] = a.minus[board.models.indexOf(b)];
  const [upper, lower] = low > 0 ? [a, b] : [b, a];
  const finding = low > 0 || high < 0 ? `${upper.name} is above ${lower.name}.` : "No difference is shown.";
  const gap = signed(a.scores.Score[0] - b.scores.Score[0]);
  verdict.replaceChildren(element("b", "", finding), ` A − B is ${gap}, with a 95% interval of ${signed(low)} to ${signed(high)}.`);
  const rows = Object.keys({ ...a.scores, ...b.scores }).map((task) => {
    const [first, second] = [a.scores[task], b.scores[task]];
    const name = Object.assign(element("th", "name", task), { scope: "row" });
    return element("tr", "", name, scoreCell(first), scoreCell(second), element("td", "", first && second ? signed(first[0] - second[0]) : "–"));
  });
  document.querySelector("#comparison tbody").replaceChildren(...rows);
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(form))}`);
}

if (boards.length) {
  form.elements.board.append(...boards.map((board) => new Option(board.title, board.id)));
  form.addEventListener("change", () => show(Object.fromEntries(new FormData(form))));
  form.hidden = document.getElementById("comparison").hidden = false;
  show(Object.fromEntries(new URLSearchParams(location.search)));
} else {
  verdict.textContent = "A comparison needs two models with a score on one board.";
}

// A table as it is filtered and sorted, as CSV or LaTeX.
"use strict";

const LATEX = { "\\": "\\textbackslash{}", "~": "\\textasciitilde{}", "^": "\\textasciicircum{}", "<": "\\textless{}", ">": "\\textgreater{}", "|": "\\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "−": "$-$", "–": "--", "†": "\\dag{}" };
const latexText = (text) => text.replace(/[\\~^<>|[\]*−–†&%$#_{}]/g, (sign) => LATEX[sign] ?? `\\${sign}`);
// A leading apostrophe keeps a spreadsheet from running a name as a formula.
const csvText = (text) => `"${text.replace(/^(?=\s*[=+@-]|[\t\r])/, "'").replaceAll('"', '""')}"`;

function columnsOf(table) {
  const rows = [...table.tBodies].flatMap((body) => [...body.rows]).filter((row) => !row.hidden);
  return [...table.tHead.rows[0].cells].map((header, at) => ({
    name: (header.querySelector("button") ?? header).firstChild.textContent.trim(),
    cells: rows.map((row) => row.cells[at]),
    isShown: header.checkVisibility(),
  }));
}

const linesOf = (columns) => columns[0].map((_, row) => columns.map((column) => column[row]));

function asCsv(table) {
  const columns = columnsOf(table).flatMap(({ name, cells }) => {
    const values = [csvText(name), ...cells.map(({ dataset }) => (dataset.text ? csvText(dataset.text) : dataset.value))];
    const ends = ["from", "to"].map((end, at) => [csvText(`${name} ${end}`), ...cells.map(({ dataset }) => dataset.interval?.split(" ")[at] ?? "")]);
    return cells.some(({ dataset }) => dataset.interval) ? [values, ...ends] : [values];
  });
  for (const [name, value] of Object.entries(JSON.parse(table.dataset.about ?? "{}"))) columns.push([name, ...columns[0].slice(1).map(() => value)].map(csvText));
  return `${linesOf(columns).map((line) => line.join(",")).join("\n")}\n`;
}

const FIGURES_A_TABLE = 4;

// A wide table would be shrunk until nobody could read it, so it becomes several, which each repeat the models' names.
function asLatex(table) {
  const stacked = (lines) => (lines.length > 1 ? `\\shortstack[r]{${lines.join("\\\\")}}` : lines[0]);
  const shown = (cell) => {
    const [value, interval] = ["b", "b + .interval"].map((part) => cell.querySelector(part)?.textContent);
    if (cell.dataset.text) return latexText(cell.dataset.text.replace(/[\w.-]+\//g, ""));
    return interval ? stacked([latexText(value), `{\\scriptsize ${latexText(interval)}}`]) : latexText(cell.textContent.trim());
  };
  const heading = (name) => stacked(name.match(/\S.{0,13}(?=\s|$)|\S+/g).map(latexText));
  const caption = `${table.dataset.caption ?? table.dataset.file}, with 95% intervals (sociobench, ${document.querySelector("footer time").textContent})`;
  const asFloat = (columns) => {
    const [head, ...body] = linesOf(columns.map(({ name, cells }) => [heading(name), ...cells.map(shown)])).map((line) => `${line.join(" & ")} \\\\`);
    const sides = columns.map(({ name }) => (name === "Model" ? "l" : "r")).join("");
    return [
      "\\begin{table}", "\\centering\\small", `\\caption{${latexText(caption)}}`,
      "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%",
      `\\begin{tabular}{${sides}}`, "\\toprule", head, "\\midrule", ...body, "\\bottomrule", "\\end{tabular}}", "\\end{table}", "",
    ].join("\n");
  };
  const columns = columnsOf(table).filter(({ isShown }) => isShown);
  const model = columns.findIndex(({ name }) => name === "Model");
  const figures = columns.filter((_, at) => at !== model);
  const floats = [];
  for (let start = 0; start < figures.length; start += FIGURES_A_TABLE) {
    floats.push(asFloat(figures.slice(start, start + FIGURES_A_TABLE).toSpliced(start ? 0 : model, 0, columns[model])));
  }
  return ["% Needs the packages booktabs and graphicx.", ...floats].join("\n");
}

for (const table of document.querySelectorAll("table[data-file]")) {
  const bar = Object.assign(document.createElement("p"), { className: "downloads" });
  bar.append("Download as shown: ");
  for (const [name, ending, write] of [["CSV", "csv", asCsv], ["LaTeX", "tex", asLatex]]) {
    const button = Object.assign(document.createElement("button"), { textContent: name });
    button.addEventListener("click", () => {
      const href = URL.createObjectURL(new Blob([write(table)]));
      Object.assign(document.createElement("a"), { href, download: `sociobench-${table.dataset.file}.${ending}` }).click();
    });
    bar.append(button);
  }
  table.parentElement.after(bar);
}

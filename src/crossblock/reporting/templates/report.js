"use strict";
// Users' names reach the page only through textContent, so they can never become markup.

const MAX_DISTANCE = 12; // from the pointer to a point, in SVG coordinates
const ROW_INCREMENT = 250;
const tooltip = document.getElementById("tooltip");
const ring = document.getElementById("ring");

function attachTooltips(figure) {
  const svg = figure.querySelector("svg");
  const points = JSON.parse(figure.dataset.points);

  function showTooltip(event) {
    const toScreen = svg.getScreenCTM();
    const pointer = new DOMPoint(event.clientX, event.clientY).matrixTransform(toScreen.inverse());
    const getDistance = ([x, y]) => Math.hypot(x - pointer.x, y - pointer.y);
    const nearest = points.reduce((best, point) => (getDistance(point) < getDistance(best) ? point : best));
    tooltip.hidden = ring.hidden = getDistance(nearest) > MAX_DISTANCE;
    if (tooltip.hidden) return;

    // Identical samples have identical coordinates.
    const [x, y] = nearest;
    const names = points.filter((point) => point[0] === x && point[1] === y).map((point) => point[2]);
    const others = names.length > 5 ? [`and ${names.length - 5} more`] : [];
    tooltip.textContent = [...names.slice(0, 5), ...others].join("\n");

    const position = new DOMPoint(x, y).matrixTransform(toScreen);
    ring.style.left = `${scrollX + position.x}px`;
    ring.style.top = `${scrollY + position.y}px`;
    tooltip.style.left = "0";
    const rightmost = document.documentElement.clientWidth - tooltip.offsetWidth - 4;
    tooltip.style.left = `${scrollX + Math.min(position.x + 10, rightmost)}px`;
    tooltip.style.top = `${scrollY + position.y - tooltip.offsetHeight - 10}px`;
  }

  svg.addEventListener("pointermove", showTooltip);
  svg.addEventListener("pointerdown", showTooltip);
  svg.addEventListener("mouseleave", () => (tooltip.hidden = ring.hidden = true));
}

function alignCells(headings, rows) {
  for (const row of rows) {
    headings.forEach((heading, column) => (row.cells[column].className = heading.className));
  }
}

function attachTableControls(container, headings, body) {
  const [input, count, more] = ["input", ".count", ".more"].map((part) => container.querySelector(part));
  const collator = new Intl.Collator("en", { numeric: true });
  const rows = [...body.rows].map((element) => {
    const cells = [...element.cells].map((cell) => cell.textContent.trim());
    return { element, cells, text: cells.join("\n").toLowerCase() };
  });
  let sorted = rows;
  let limit = Number(container.dataset.initialRowCount);

  function showRows() {
    const query = input.value.trim().toLowerCase();
    const matching = sorted.filter((row) => row.text.includes(query));
    const visible = matching.slice(0, limit).map((row) => row.element);
    alignCells(headings, visible);
    body.replaceChildren(...visible);
    count.textContent = `Showing ${visible.length.toLocaleString("en")} of ${matching.length.toLocaleString("en")}.`;
    more.hidden = visible.length === matching.length;
  }

  function sortBy(heading, column) {
    const numeric = rows.every(({ cells }) => !Number.isNaN(Number(cells[column])));
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
    const compare = numeric ? (a, b) => a - b : collator.compare;
    sorted = rows.toSorted((first, second) => {
      const [a, b] = [first.cells[column], second.cells[column]];
      return !a - !b || (descending ? compare(b, a) : compare(a, b)); // empty cells come last
    });
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    showRows();
  }

  headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(heading, column)));
  input.addEventListener("input", showRows);
  more.addEventListener("click", () => {
    limit += ROW_INCREMENT;
    showRows();
  });
  showRows();
}

document.querySelectorAll("figure[data-points]").forEach(attachTooltips);
for (const container of document.querySelectorAll(".table")) {
  const headings = [...container.querySelectorAll("th")];
  const body = container.querySelector("tbody");
  const rows = [...body.rows];
  headings.forEach((heading, column) => {
    const longest = Math.max(...rows.map((row) => row.cells[column].textContent.trim().length));
    heading.style.setProperty("--longest", `${Math.min(longest, 32)}ch`);
  });
  if (container.classList.contains("searchable")) attachTableControls(container, headings, body);
  else alignCells(headings, rows);
}

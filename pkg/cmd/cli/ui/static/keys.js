// Tab reaches everything but the marks of the matrix, which would be hundreds of stops. The arrows go through those.
const arrows = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog")) return;
  if (target.matches("input, select")) {
    if (key === "Enter") document.querySelector(".lead")?.focus();
    return;
  }
  let next;
  if (key === "/") {
    next = document.querySelector("input[type=search]");
  } else if (key === "j" || key === "k") {
    const leads = [...document.querySelectorAll(".lead")];
    const at = leads.findIndex((lead) => lead.closest("tr").contains(target));
    next = leads[Math.max(0, at + (key === "j" ? 1 : -1))];
  } else if (arrows[key] && target.closest(".matrix tbody")) {
    next = neighbour(target.closest("td, th"), ...arrows[key]);
  }
  if (next) {
    event.preventDefault();
    next.focus();
  }
});

// neighbour returns the nearest link in a direction.
function neighbour(cell, down, right) {
  const { rows } = cell.closest("table");
  let row = cell.parentNode.rowIndex + down;
  let column = cell.cellIndex + right;
  while (rows[row]?.cells[column]) {
    const link = rows[row].cells[column].querySelector("a");
    if (link) return link;
    row += down;
    column += right;
  }
}

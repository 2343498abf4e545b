// The pixel pad. A stroke paints or, if it starts on what is painted, takes the paint off again.
// Gradio supplies `element`, `props` and `trigger`.
let paint = null;

function stroke(event) {
  const cell = document.elementFromPoint(event.clientX, event.clientY);
  if (!element.contains(cell) || !cell.dataset.cell) return;
  const rubbing = props.tool === "rubber";
  paint ??= rubbing ? "2" : cell.dataset.cell === "1" ? "0" : "1";
  cell.dataset.cell = paint;
  if (rubbing) {  // two pixels wide, or rubbing out half a glyph takes an age
    const cells = [...cell.parentNode.children], at = cells.indexOf(cell);
    const size = Math.sqrt(cells.length);
    const beside = (at + 1) % size ? [1, size + 1] : [];
    for (const step of [size, ...beside]) {
      if (cells[at + step]) cells[at + step].dataset.cell = paint;
    }
  }
}

element.addEventListener("pointerdown", stroke);
element.addEventListener("pointermove", event => paint !== null && stroke(event));
window.addEventListener("pointerup", () => {
  if (paint === null) return;
  paint = null;
  props.value = [...element.querySelectorAll("[data-cell]")].map(cell => cell.dataset.cell).join("");
  trigger("change");
});

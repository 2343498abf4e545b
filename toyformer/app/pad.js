// The pixel pad, with a pen, an eraser and undo. Its value is a hexadecimal number, whose bit n
// says whether pixel n is marked. Gradio supplies `element`, `props` and `trigger`.
const earlier = [];
let last = null;  // where the pointer was, in pixels of the pad, during a stroke

const cells = () => [...element.querySelectorAll(".pad i")];

function position(event) {
  const box = element.querySelector(".pad").getBoundingClientRect();
  const scale = props.size / box.width;
  return [(event.clientX - box.left) * scale, (event.clientY - box.top) * scale];
}

// A quick flick gives few events, so mark every pixel on the line from the last one.
function strokeTo([x, y]) {
  const all = cells(), [fromX, fromY] = last, reach = (props.nib - 1) / 2;
  const steps = Math.ceil(Math.max(Math.abs(x - fromX), Math.abs(y - fromY), 1));
  for (let step = 0; step <= steps; step++) {
    for (const [right, down] of [[-reach, -reach], [-reach, reach], [reach, -reach], [reach, reach]]) {
      const column = Math.floor(fromX + (x - fromX) * step / steps + right);
      const row = Math.floor(fromY + (y - fromY) * step / steps + down);
      if (column >= 0 && column < props.size) {
        all[row * props.size + column]?.classList.toggle("marked", props.marking);
      }
    }
  }
  last = [x, y];
}

function set(value, undoable = true) {
  if (value === props.value) return;
  if (undoable) earlier.push(props.value);
  props.value = value;
  trigger("change");
}

function finishStroke() {
  if (!last) return;
  last = null;
  const bits = cells().map(cell => Number(cell.classList.contains("marked"))).reverse();
  set(BigInt(`0b${bits.join("")}`).toString(16));
}

const BUTTONS = {
  mark: () => props.marking = true,
  unmark: () => props.marking = false,
  undo: () => earlier.length && set(earlier.pop(), false),
  clear: () => {
    props.marking = true;  // an empty pad leaves the eraser nothing to do
    set("0");
  },
};

element.addEventListener("click", event => BUTTONS[event.target.dataset.does]?.());
element.addEventListener("pointerdown", event => {
  if (event.button === 0 && event.target.closest(".pad")) strokeTo(last = position(event));
});
window.addEventListener("pointermove", event => last && strokeTo(position(event)));
window.addEventListener("pointerup", finishStroke);
window.addEventListener("pointercancel", finishStroke);

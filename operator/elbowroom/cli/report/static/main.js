// Ties the pointer, the keys and the buttons to the view.

const LEAST_DRAG = 6;
const chart = document.getElementById("chart");
const canvas = chart.querySelector("canvas");
const details = document.getElementById("details");
const view = new View(await unpack(document.getElementById("timeline-data").textContent));
let focus = {};
let dragged = null;
let frame = null;

const BUTTONS = {
  earlier: { act: () => view.show(view.began - view.span / 2, view.span), isSpent: () => view.began <= 0 },
  later: { act: () => view.show(view.began + view.span / 2, view.span), isSpent: () => view.ended >= view.data.span },
  "zoom-out": { act: () => view.zoom(0.5, ...focusedPlace()), isSpent: () => view.isWhole },
  "zoom-in": { act: () => view.zoom(2, ...focusedPlace()), isSpent: () => view.span <= SHORTEST_SPAN },
  reset: { act: () => view.reset(), isSpent: () => view.isWhole },
};
const KEYS = { "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", 0: "reset", Escape: "reset" };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function paint() {
  frame = null;
  view.resize(chart.clientWidth);
  draw(canvas, view, focus);
  for (const [id, { isSpent }] of Object.entries(BUTTONS)) document.getElementById(id).ariaDisabled = isSpent();
  const lanes = counted(view.lanes, "executor");
  canvas.ariaLabel = `Timeline of tasks on ${lanes}, from ${duration(view.began)} to ${duration(view.ended)}`;
}

function update(next = {}, parts = [], x = 0, y = 0) {
  focus = next;
  showDetails(details, parts, x, y);
  frame ??= requestAnimationFrame(paint);
}

function focusedPlace() {
  const { bars } = view.data;
  return focus.bar === undefined ? [] : [bars.began[focus.bar] + bars.took[focus.bar] / 2, bars.lane[focus.bar] + 0.5];
}

function focusBar(bar) {
  const { bars, rows } = view.data;
  view.reveal(bars.began[bar] + bars.took[bar] / 2, bars.lane[bar]);
  const [y, height] = view.track(rows[bars.row[bar]]);
  update({ bar }, [aboutBar(view.data, bar)], Math.max(view.x(bars.began[bar]), view.left), y + height);
}

function step(along, across) {
  const { bars, rows } = view.data;
  if (!rows.length) return;
  if (focus.bar === undefined)
    return focusBar(nearestBar(bars, rows.find((row) => row.lane >= view.firstLane) ?? rows[0], view.began));
  const row = rows[clamp(bars.row[focus.bar] + across, 0, rows.length - 1)];
  focusBar(across ? nearestBar(bars, row, focusedPlace()[0]) : clamp(focus.bar + along, row.first, row.end - 1));
}

/** Returns what a drag covers. A drag with some height also selects lanes, if they are crowded. */
function selection(event) {
  const [left, right] = [dragged.x, event.offsetX].map((x) => clamp(x, view.left, view.right)).sort((a, b) => a - b);
  const ys = [dragged.y, event.offsetY].map((y) => clamp(y, view.top, view.bottom)).sort((a, b) => a - b);
  const [top, bottom] = view.lanes > view.fewestLanes && ys[1] - ys[0] > LEAST_DRAG ? ys : [view.top, view.bottom];
  return right - left > LEAST_DRAG ? [left, top, right - left, bottom - top] : null;
}

function point(event) {
  const { bar, stage, parts } = pointedAt(view, event.offsetX, event.offsetY);
  if (bar === focus.bar && stage === focus.stage) showDetails(details, parts, event.offsetX, event.offsetY);
  else update({ bar, stage }, parts, event.offsetX, event.offsetY);
}

canvas.addEventListener("pointerdown", (event) => {
  if (event.button) return;
  dragged = { x: event.offsetX, y: event.offsetY };
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => (dragged ? update({ selection: selection(event) }) : point(event)));
canvas.addEventListener("pointerup", (event) => {
  const box = dragged && selection(event);
  dragged = null;
  update();
  if (!box) return point(event);
  const [x, y, width, height] = box;
  view.show(view.timeAt(x), view.timeAt(x + width) - view.timeAt(x), view.laneAt(y), height / view.laneHeight);
});
canvas.addEventListener("pointercancel", () => {
  dragged = null;
  update();
});
canvas.addEventListener("pointerleave", (event) => event.pointerType === "touch" || update());
canvas.addEventListener("blur", () => update());
canvas.addEventListener("wheel", (event) => {
  const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
  if (event.ctrlKey || event.metaKey)
    view.zoom(2 ** clamp(-event.deltaY / 100, -1, 1), view.timeAt(event.offsetX), view.laneAt(event.offsetY));
  else if (isSideways && !view.isWhole) view.show(view.timeAt(view.left + event.deltaX), view.span);
  else return;
  event.preventDefault();
  update();
});
canvas.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !(event.key in ARROWS || event.key in KEYS)) return;
  event.preventDefault();
  if (event.key in ARROWS) return step(...ARROWS[event.key]);
  BUTTONS[KEYS[event.key]].act();
  if (focus.bar === undefined || event.key === "Escape") update();
  else focusBar(focus.bar);
});
for (const [id, { act }] of Object.entries(BUTTONS)) {
  document.getElementById(id).addEventListener("click", () => {
    act();
    update();
  });
}
new ResizeObserver(() => chart.clientWidth === view.width || update()).observe(chart);
for (const query of ["print", "(prefers-color-scheme: dark)"]) matchMedia(query).addEventListener("change", paint);
// The size is fixed for printing, because the browser counts pages before the canvas is redrawn at their width.
canvas.style.height = `${view.height}px`;
paint();
chart.classList.add("drawn");

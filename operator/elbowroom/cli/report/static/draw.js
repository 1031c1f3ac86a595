// Paints the canvas in the style sheet's colours, beginning with what surrounds the lanes.

const TICK_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1000, 60e3].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((hours) => hours * 3600e3),
];

/** `focus` may hold a `bar` to outline, a `stage` whose tasks stand out, and a `selection` being dragged. */
function draw(canvas, view, focus) {
  const scale = Math.max(devicePixelRatio, 1);
  [canvas.width, canvas.height] = [Math.round(view.width * scale), Math.round(view.height * scale)];
  const style = getComputedStyle(canvas);
  const pen = canvas.getContext("2d");
  const use = (name, alpha = 1) => {
    pen.fillStyle = pen.strokeStyle = style.getPropertyValue(`--${name}`);
    pen.globalAlpha = alpha;
  };
  pen.scale(scale, scale);
  pen.font = `12px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  const scene = { pen, use, view, data: view.data, focus };
  drawNames(scene);
  drawAxis(scene);
  pen.beginPath();
  pen.rect(view.left - 7, 0, view.width, view.bottom);
  pen.clip();
  for (const layer of [drawStages, drawLifetimes, drawIntervals, drawBars, drawMarks, drawMoves, drawFocus]) layer(scene);
}

const shownLanes = (view) => Array.from({ length: view.lanes }, (_, number) => view.firstLane + number);

/** Shortens a host name by dropping its domain and then its start, because hosts have those in common. */
function fitted(pen, text, width, isHost = false) {
  let shown = isHost ? text.replace(/\.[a-z].*/i, "") : text;
  while (shown.length > 1 && pen.measureText(shown).width > width) {
    shown = isHost ? `\u2026${shown.slice(2)}` : `${shown.slice(0, -2)}\u2026`;
  }
  return shown;
}

function drawNames({ pen, use, view, data }) {
  const every = Math.ceil(READABLE_LANE / view.laneHeight);
  const room = view.left - 12;
  use("muted");
  if (data.stages.rows) pen.fillText("Stages", 0, STAGE_HEIGHT / 2);
  for (const number of shownLanes(view).filter((lane) => (lane - view.firstLane) % every === 0)) {
    const { id, place } = data.lanes[number];
    const middle = view.y(number + 0.5);
    const hasPlace = place && view.laneHeight >= 34 && !view.isNarrow;
    use("ink");
    pen.fillText(
      fitted(pen, view.isNarrow || id === "driver" ? id : `Executor ${id}`, room),
      0,
      middle - (hasPlace ? 7 : 0),
    );
    use("muted");
    if (hasPlace) pen.fillText(fitted(pen, place, room, true), 0, middle + 8);
  }
}

function drawAxis({ pen, use, view, data }) {
  const least = (view.span * 84) / (view.right - view.left);
  const step = TICK_STEPS.find((candidate) => candidate >= least) ?? Math.ceil(least / 86400e3) * 86400e3;
  use("muted");
  pen.fillText(view.isNarrow ? "Time" : "Since the start", 0, view.bottom + 16);
  if (step >= 1000) pen.fillText("UTC", 0, view.bottom + 32);
  for (let time = Math.ceil(view.began / step) * step; time <= view.ended; time += step) {
    const x = Math.round(view.x(time));
    use("line");
    pen.fillRect(x, view.top, 1, view.bottom - view.top + 6);
    [tick(time), step >= 1000 ? clock(data.started + time) : ""].forEach((label, line) => {
      const width = pen.measureText(label).width;
      use(line ? "muted" : "ink");
      pen.fillText(label, clamp(x - width / 2, view.left - 14, view.width - width), view.bottom + 16 * (line + 1));
    });
  }
  use("line");
  pen.fillRect(view.left, view.bottom, view.right - view.left, 1);
}

function drawStages({ pen, use, view, data: { stages } }) {
  for (const critical of [0, 1]) {
    const colour = critical ? "critical" : "stage";
    use(colour);
    stages.began.forEach((began, stage) => {
      if (stages.critical[stage] !== critical || !view.overlaps(began, began + stages.took[stage])) return;
      const [x, width] = view.stretch(began, began + stages.took[stage]);
      const y = stages.row[stage] * STAGE_HEIGHT;
      pen.fillRect(x, y, width > 3 ? width - 1 : width, STAGE_HEIGHT - 2);
      if (width < 16) return;
      const label = stageLabel(stages.id[stage], stages.attempt[stage]);
      const text = width > 120 ? fitted(pen, `${label}  ${stages.names[stages.name[stage]]}`, width - 10) : label;
      use(critical ? "card" : "ink");
      if (pen.measureText(text).width <= width - 7) pen.fillText(text, x + 4, y + STAGE_HEIGHT / 2 - 0.5);
      use(colour);
    });
  }
}

// Paints what is in the executors' lanes, a layer at a time.

function drawLifetimes({ pen, use, view, data }) {
  use("alive");
  for (const number of shownLanes(view)) {
    const { added, removed, cores } = data.lanes[number];
    if (!cores || !view.overlaps(added ?? 0, removed ?? data.span)) continue;
    const [x, width] = view.stretch(added ?? 0, removed ?? data.span);
    pen.fillRect(x, view.y(number) + view.margin, width, view.laneHeight - 2 * view.margin);
  }
}

function drawIntervals({ pen, use, view, data }) {
  for (const interval of data.intervals) {
    if (!view.showsLane(interval.lane) || !view.overlaps(interval.began, interval.ended)) continue;
    const [x, width] = view.stretch(interval.began, interval.ended);
    const [y, colour] = [view.y(interval.lane), interval.cause ? "contention" : "inconclusive"];
    use(colour, 0.3);
    pen.fillRect(x, y, width, view.laneHeight);
    use(colour);
    pen.lineWidth = Math.min(3, Math.max(view.margin, 1));
    line(pen, [x, y + pen.lineWidth / 2, x + width, y + pen.lineWidth / 2], interval.cause ? [] : [3, 3]);
  }
}

function drawBars({ pen, use, view, data: { bars, rows, stages }, focus }) {
  const boxes = Array.from({ length: 2 * BAR_KINDS.length }, () => []);
  const isDimmed = (bar) =>
    focus.stage !== undefined &&
    (bars.stage[bar] !== stages.id[focus.stage] || bars.stageAttempt[bar] !== stages.attempt[focus.stage]);
  for (const row of rows.filter(({ lane }) => view.showsLane(lane))) {
    const [y, height] = view.track(row);
    let covered = -Infinity;
    for (let bar = barAt(bars, row, view.began); bar < row.end && bars.began[bar] <= view.ended; bar++) {
      const next = bar + 1 < row.end ? bars.began[bar + 1] : Infinity;
      if (bars.ended[bar] < view.began) continue;
      const [x, width] = view.stretch(bars.began[bar], Math.min(bars.ended[bar], next));
      if (x + width < covered + 0.5 && bars.kind[bar] !== FAILED) continue;
      covered = x + width;
      const box = [x, y, width > 3 ? width - 1 : width, height > 4 ? height - 1 : Math.max(height, 0.5)];
      boxes[bars.kind[bar] + (isDimmed(bar) ? BAR_KINDS.length : 0)].push(box);
    }
  }
  boxes.forEach((own, kind) => {
    use(BAR_KINDS[kind % BAR_KINDS.length], kind < BAR_KINDS.length ? 1 : 0.2);
    if (BAR_KINDS[kind % BAR_KINDS.length] === "wasted") pen.fillStyle = hatched(pen, use);
    for (const box of own) pen.fillRect(...box);
  });
  drawCrosses(pen, use, boxes[FAILED]);
}

/** Draws a mark at the end of each box, but only one where several are within a few pixels. */
function drawCrosses(pen, use, boxes) {
  const ends = boxes.map(([x, y, width, height]) => [x + width, y + height / 2]);
  const apart = new Map(ends.map(([x, y]) => [`${x >> 3} ${y >> 3}`, [x, y]]));
  for (const [colour, thickness] of Object.entries({ card: 4, failed: 2 })) {
    use(colour);
    pen.lineWidth = thickness;
    for (const [x, y] of apart.values()) {
      for (const lean of [-4, 4]) line(pen, [x - 4, y - lean, x + 4, y + lean]);
    }
  }
}

function drawMarks({ pen, use, view, data }) {
  const reach = clamp(view.laneHeight / 3, 1, 6);
  for (const number of shownLanes(view)) {
    const { added, removed } = data.lanes[number];
    for (const [time, colour, side] of [
      [added, "good", -1],
      [removed, "ink", 1],
    ]) {
      if (time === null || !view.overlaps(time, time)) continue;
      const [x, y] = [view.x(time), view.y(number + 0.5)];
      use(colour);
      pen.beginPath();
      pen.moveTo(x, y);
      for (const rise of [-reach, reach]) pen.lineTo(x + side * reach * 1.3, y + rise);
      pen.fill();
    }
  }
}

function drawMoves({ pen, use, view, data }) {
  pen.beginPath();
  pen.rect(0, view.top, view.width, view.bottom - view.top);
  pen.save();
  pen.clip();
  use("ink");
  pen.lineWidth = view.laneHeight < READABLE_LANE ? 0.5 : 1.5;
  for (const move of data.moves) {
    const arrival = data.lanes[move.to].added ?? move.time;
    const [left, right] = [view.x(move.time) + 8, view.x(arrival) - 8];
    const [from, to, turn] = [view.y(move.lane + 0.5), view.y(move.to + 0.5), (left + right) / 2];
    if (!view.overlaps(Math.min(move.time, arrival), Math.max(move.time, arrival))) continue;
    line(pen, [left, from, turn, from, turn, to, right, to], [4, 3]);
    if (view.laneHeight >= 30) pen.fillText(move.kind, turn + 6, from);
  }
  pen.restore();
}

function drawFocus({ pen, use, view, data: { bars, rows }, focus }) {
  use("ink");
  pen.lineWidth = 1.5;
  if (focus.bar !== undefined && view.showsLane(bars.lane[focus.bar])) {
    const [x, width] = view.stretch(bars.began[focus.bar], bars.ended[focus.bar]);
    const [y, height] = view.track(rows[bars.row[focus.bar]]);
    pen.strokeRect(x - 1, y - 1, width + 1, height + 1);
  }
  use("ink", 0.15);
  if (focus.selection) pen.fillRect(...focus.selection);
}

/** Returns a pattern of the pen's colour with diagonal stripes. */
function hatched(pen, use) {
  const tile = new OffscreenCanvas(6, 6).getContext("2d");
  tile.fillStyle = pen.fillStyle;
  tile.fillRect(0, 0, 6, 6);
  use("stage", pen.globalAlpha);
  tile.fillStyle = pen.fillStyle;
  for (let x = 0; x < 6; x++) tile.fillRect(x, 5 - x, 1, 1);
  return pen.createPattern(tile.canvas, "repeat");
}

/** Draws a line through points given as x, y, x, y and so on. */
function line(pen, points, dashes = []) {
  pen.setLineDash(dashes);
  pen.beginPath();
  for (let at = 0; at < points.length; at += 2) pen.lineTo(points[at], points[at + 1]);
  pen.stroke();
  pen.setLineDash([]);
}

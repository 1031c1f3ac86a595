// Describes what is under the pointer. Each part is a heading and its lines, and is only ever set as text, not HTML.

const REACH = 5;
const SPENT_ON = ["Mostly CPU", "Mostly disk", "Mostly network", "Mostly unexplained waits"];

function pointedAt(view, x, y) {
  const { data } = view;
  const isNear = (began, ended) => x >= view.x(began) - REACH && x <= view.x(ended) + REACH;
  if (y >= view.bottom || y < 0) return { parts: [] };
  if (y < view.top) return x < view.left ? { parts: [] } : stageAt(view, x, y);
  const number = Math.floor(view.laneAt(y));
  const lane = data.lanes[number];
  if (x < view.left - REACH) return { parts: [aboutLane(data, lane)] };
  const time = view.timeAt(x);
  const row = data.rows.find((candidate) => {
    const [top, height] = candidate.lane === number ? view.track(candidate) : [];
    return y >= top && y <= top + height;
  });
  const nearest = row && nearestBar(data.bars, row, time);
  const bar = row && isNear(data.bars.began[nearest], data.bars.ended[nearest]) ? nearest : undefined;
  const parts = [
    ...(bar === undefined ? [] : [aboutBar(data, bar)]),
    ...lane.intervals
      .filter((interval) => time >= interval.began && time <= interval.ended)
      .map((interval) => aboutInterval(data, interval)),
    ...data.moves
      .filter(
        (move) => [move.lane, move.to].includes(number) && isNear(move.time, data.lanes[move.to].added ?? move.time),
      )
      .map((move) => [`${move.kind}: executor ${data.lanes[move.lane].id}`, move.text]),
  ];
  return { bar, parts: parts.length ? parts : [aboutLane(data, lane)] };
}

function stageAt(view, x, y) {
  const { stages } = view.data;
  const stage = stages.began.findLastIndex(
    (began, index) =>
      stages.row[index] === Math.floor(y / STAGE_HEIGHT) &&
      x >= view.x(began) - 1 &&
      x <= view.x(began + stages.took[index]) + 1,
  );
  if (stage < 0) return { parts: [] };
  const about = [
    `Stage ${stageLabel(stages.id[stage], stages.attempt[stage])}`,
    stages.names[stages.name[stage]],
    `${counted(stages.tasks[stage], "task")} in ${duration(stages.took[stage])}`,
    stages.critical[stage] ? "On the critical path" : "Not on the critical path",
  ];
  return { stage, parts: [about] };
}

const moment = (data, time) => `${duration(Math.max(time, 0))} (${clock(data.started + time)} UTC)`;

function aboutBar(data, bar) {
  const { bars } = data;
  const task = `${bars.id[bar]} of stage ${stageLabel(bars.stage[bar], bars.stageAttempt[bar])}`;
  const hasFailed = bars.kind[bar] === FAILED;
  const isMerged = bars.count[bar] > 1;
  const shares = [
    bars.cpu[bar] >= 0 && `JVM CPU ${bars.cpu[bar]}% of task time`,
    bars.gc[bar] && `GC ${bars.gc[bar]}%`,
  ];
  const sizes = [
    bars.read[bar] && `Read ${size(bars.read[bar])}`,
    bars.spilled[bar] && `Spilled ${size(bars.spilled[bar])}`,
  ];
  const isElsewhere = BAR_KINDS[bars.kind[bar]] === "cpu" && bars.cpu[bar] >= 0 && bars.cpu[bar] + bars.gc[bar] < 25;
  const spentOn = isElsewhere ? "Mostly launch overhead, or a process such as Python" : SPENT_ON[bars.kind[bar]];
  return [
    isMerged ? counted(bars.count[bar], "task") : `Task ${task}${hasFailed ? " failed" : ""}`,
    `${duration(bars.took[bar])} on executor ${data.lanes[bars.lane[bar]].id}, from ${moment(data, bars.began[bar])}`,
    isMerged && `${hasFailed ? "One that failed" : "The longest"} is task ${task}:`,
    [spentOn, ...shares].filter(Boolean).join(" \u00b7 "),
    sizes.filter(Boolean).join(" \u00b7 "),
    bars.errors[bars.error[bar]],
  ];
}

function aboutInterval(data, interval) {
  return [
    interval.cause ?? "Slowed, cause unknown",
    `${interval.slowdown.toFixed(1)}x slower for ${duration(interval.ended - interval.began)}, ` +
      `from ${moment(data, interval.began)}`,
    interval.neighbour && `Likely neighbour: ${interval.neighbour}`,
  ];
}

function aboutLane(data, lane) {
  return [
    `Executor ${lane.id}`,
    lane.cores ? [counted(lane.cores, "core"), lane.place].filter(Boolean).join(" on ") : "It never registered",
    lane.added !== null && `Added at ${moment(data, lane.added)}`,
    lane.removed !== null && `Removed at ${moment(data, lane.removed)}`,
    data.reasons[lane.reason],
  ];
}

function showDetails(box, parts, x, y) {
  const element = (tag, ...children) => {
    const made = document.createElement(tag);
    made.append(...children);
    return made;
  };
  box.replaceChildren(
    ...parts.map(([heading, ...lines]) =>
      element("div", element("b", heading), ...lines.filter(Boolean).map((text) => element("p", text))),
    ),
  );
  const { width, top } = box.parentElement.getBoundingClientRect();
  const fitsBelow = top + y + 18 + box.offsetHeight < innerHeight;
  box.style.left = `${clamp(x + 14, 0, width - box.offsetWidth)}px`;
  box.style.top = `${fitsBelow ? y + 18 : y - 14 - box.offsetHeight}px`;
}

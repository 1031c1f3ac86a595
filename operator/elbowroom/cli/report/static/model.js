// Unpacks what report/timeline.py wrote, and indexes it for drawing and pointing.

const BAR_KINDS = ["cpu", "disk", "network", "unexplained", "wasted", "failed"];
const FAILED = BAR_KINDS.indexOf("failed");
const MOST_STAGE_ROWS = 4;

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  data.bars ??= { began: [] };
  data.stages ??= { began: [] };
  indexBars(data);
  stackStages(data.stages);
  for (const lane of data.lanes) lane.intervals = [];
  for (const interval of data.intervals) data.lanes[interval.lane].intervals.push(interval);
  return data;
}

/** `rows` are the tracks that hold bars, from the top. Each has a range of the bars, in order of time. */
function indexBars(data) {
  const { bars } = data;
  data.rows = [];
  bars.ended = [];
  bars.row = [];
  for (let bar = 0; bar < bars.began.length; bar++) {
    if (bar) {
      bars.began[bar] += bars.began[bar - 1];
      bars.id[bar] += bars.id[bar - 1];
    }
    bars.ended[bar] = bars.began[bar] + bars.took[bar];
    const last = data.rows.at(-1);
    if (last?.lane === bars.lane[bar] && last.track === bars.track[bar]) last.end = bar + 1;
    else data.rows.push({ lane: bars.lane[bar], track: bars.track[bar], first: bar, end: bar + 1 });
    bars.row[bar] = data.rows.length - 1;
  }
}

function stackStages(stages) {
  const ends = [];
  stages.row = stages.began.map((began, stage) => {
    const free = ends.findIndex((ended) => ended <= began);
    const row = free >= 0 ? free : ends.length < MOST_STAGE_ROWS ? ends.length : ends.indexOf(Math.min(...ends));
    ends[row] = Math.max(ends[row] ?? 0, began + stages.took[stage]);
    return row;
  });
  stages.rows = ends.length;
}

/** Returns the row's last bar that starts by the given time, or else its first. */
function barAt(bars, row, time) {
  let [low, high] = [row.first, row.end - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (bars.began[middle] <= time) low = middle;
    else high = middle - 1;
  }
  return low;
}

function nearestBar(bars, row, time) {
  const bar = barAt(bars, row, time);
  return bar + 1 < row.end && bars.began[bar + 1] - time < time - bars.ended[bar] ? bar + 1 : bar;
}

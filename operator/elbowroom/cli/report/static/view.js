// Which times and lanes are shown, and where on the canvas they are.

const STAGE_HEIGHT = 18;
const AXIS_HEIGHT = 44;
const MOST_LANES_HEIGHT = 560;
const READABLE_LANE = 16;
const SHORTEST_SPAN = 20;

class View {
  constructor(data) {
    this.data = data;
    const tracks = Math.max(...data.lanes.map((lane) => lane.tracks));
    const wanted = clamp(22 + 14 * tracks, data.lanes.length > 4 ? 36 : 56, 200);
    this.top = data.stages.rows * STAGE_HEIGHT + 10;
    this.bottom = this.top + Math.min(wanted * data.lanes.length, MOST_LANES_HEIGHT);
    this.height = this.bottom + AXIS_HEIGHT;
    // Lanes are zoomed only until each has room for its name and tracks.
    const roomy = Math.floor(MOST_LANES_HEIGHT / clamp(6 * tracks, READABLE_LANE, 140));
    this.fewestLanes = Math.min(data.lanes.length, roomy);
    this.reset();
  }

  resize(width) {
    this.width = width;
    this.isNarrow = width < 560;
    this.left = this.isNarrow ? 56 : 112;
    this.right = width - 8;
  }

  reset() {
    this.show(0, this.data.span, 0, this.data.lanes.length);
  }

  show(began, span, firstLane = this.firstLane, lanes = this.lanes) {
    this.span = Math.min(Math.max(span, SHORTEST_SPAN), this.data.span);
    this.began = clamp(began, 0, this.data.span - this.span);
    this.lanes = clamp(Math.round(lanes), this.fewestLanes, this.data.lanes.length);
    this.firstLane = clamp(Math.round(firstLane), 0, this.data.lanes.length - this.lanes);
  }

  /** The given time and lane stay where they are. */
  zoom(factor, time = this.began + this.span / 2, lane = this.firstLane + this.lanes / 2) {
    const span = Math.max(this.span / factor, SHORTEST_SPAN);
    const lanes = clamp(this.lanes / factor, this.fewestLanes, this.data.lanes.length);
    const began = time - ((time - this.began) * span) / this.span;
    this.show(began, span, lane - ((lane - this.firstLane) * lanes) / this.lanes, lanes);
  }

  reveal(time, lane) {
    const began = time < this.began || time > this.ended ? time - this.span / 2 : this.began;
    this.show(began, this.span, clamp(this.firstLane, lane - this.lanes + 1, lane));
  }

  get ended() {
    return this.began + this.span;
  }
  get isWhole() {
    return this.span === this.data.span && this.lanes === this.data.lanes.length;
  }
  get laneHeight() {
    return (this.bottom - this.top) / this.lanes;
  }
  /** The margin above and below a lane's bars, in which a shaded interval is visible. */
  get margin() {
    return Math.min(this.laneHeight * 0.2, 12);
  }

  x(time) {
    return this.left + ((time - this.began) / this.span) * (this.right - this.left);
  }
  y(lane) {
    return this.top + (lane - this.firstLane) * this.laneHeight;
  }
  timeAt(x) {
    return this.began + ((x - this.left) / (this.right - this.left)) * this.span;
  }
  laneAt(y) {
    return this.firstLane + (y - this.top) / this.laneHeight;
  }
  showsLane(lane) {
    return lane >= this.firstLane && lane < this.firstLane + this.lanes;
  }

  /** Its top and height. */
  track({ lane, track }) {
    const height = (this.laneHeight - 2 * this.margin) / this.data.lanes[lane].tracks;
    return [this.y(lane) + this.margin + track * height, height];
  }

  /** The left and width of a stretch of time: at least a pixel, and not far outside the canvas. */
  stretch(began, ended) {
    const left = Math.max(this.x(began), this.left - 9);
    return [left, Math.max(Math.min(this.x(ended), this.right + 9) - left, 1)];
  }

  overlaps(began, ended) {
    return began <= this.ended && ended >= this.began;
  }
}

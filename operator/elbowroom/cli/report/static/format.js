// Formats numbers for display. Times are in milliseconds.

function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 59950) return `${(ms / 1000).toFixed(1)}s`;
  return tick(Math.round(ms / 1000) * 1000);
}

/** Formats an axis tick without rounding, so that two ticks never have the same label. */
function tick(ms) {
  const size = Math.abs(ms);
  const parts = [
    [Math.floor(size / 3600e3), "h"],
    [Math.floor(size / 60e3) % 60, "m"],
    [(size % 60e3) / 1000, "s"],
  ];
  return (
    (ms < 0 ? "-" : "") +
    (parts
      .filter(([count]) => count)
      .map((part) => part.join(""))
      .join("") || "0s")
  );
}

function clock(epochMs) {
  const date = new Date(epochMs);
  return Number.isNaN(date.getTime()) ? "" : date.toISOString().slice(-13, -5);
}

function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), 5);
  return power ? `${Number((bytes / 1024 ** power).toPrecision(3))} ${" KMGTP"[power]}iB` : `${bytes} B`;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const stageLabel = (id, attempt) => (attempt ? `${id}.${attempt}` : `${id}`);
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

// How states, figures and times are worded and colored.

const tones = {
  good: "serving ready decoding recovered stop length committed",
  work: "busy stepping planning prefilling prefill_chunk",
  move: "moving moved restoring load copying encode_images",
  wait: "starting loading stopping waiting paused preempted suspect queued refused slow degraded",
  bad: "recovering dead failed error halted unreachable stalled stall",
};

// stallSeconds is the silence of a process or a stream from which the page calls it stalled.
const stallSeconds = 2;

const toneOf = (state) => Object.keys(tones).find((tone) => tones[tone].split(" ").includes(state)) ?? "quiet";
const count = (value) => Math.round(value).toLocaleString("en-US");
const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function duration(seconds) {
  if (seconds >= 1) return `${seconds.toFixed(seconds >= 100 ? 0 : 2)} s`;
  return `${(seconds * 1000).toFixed(seconds >= 0.01 ? 0 : 1)} ms`;
}

const dateFormat = new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium" });

// dateAndTime is in the reader's time zone, as in 2026-03-01 17:04:05.
const dateAndTime = (time) => dateFormat.format(new Date(time));

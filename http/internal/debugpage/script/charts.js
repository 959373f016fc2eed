// The charts of the last five minutes. A sample reads as null if it measured nothing.

const charts = [
  { title: "Output tokens/s", tone: "good", read: (sample) => sample.output_tokens, format: count },
  { title: "Prompt tokens/s", tone: "work", read: (sample) => sample.prompt_tokens, format: count },
  { title: "Time to first token", tone: "move", read: (sample) => sample.first_token_seconds || null, format: duration },
  { title: "Time between tokens", tone: "move", read: (sample) => sample.token_gap_seconds || null, format: duration },
  { title: "Waiting requests", tone: "wait", read: (sample) => sample.waiting, format: count },
];

// recentSamples is how far back a chart looks for its present value.
const recentSamples = 3;

function chart({ title, tone, read, format }, samples, incidents) {
  const start = Date.parse(samples[0].time);
  const seconds = Math.max((Date.parse(samples.at(-1).time) - start) / 1000, 1);
  const x = (time) => (Date.parse(time) - start) / 10 / seconds;
  const measured = samples.filter((sample) => read(sample) !== null);
  const peak = Math.max(0, ...measured.map(read));
  const present = samples.slice(-recentSamples).map(read).findLast((value) => value !== null);
  const points = measured.map((sample) => `${x(sample.time)} ${97 - 92 * read(sample) / (peak || 1)}`);
  const restarts = incidents.map((incident) => `M${x(incident.time)} 0V100`).join("");
  return element("div", { tone },
    element("p", {}, title, element("b", {}, present === undefined ? "–" : format(present))),
    drawing("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title },
      drawing("path", { class: "restart", d: restarts }),
      drawing("path", { d: points.length > 0 ? `M${points.join("L")}h0` : "" })),
    element("p", { className: "quiet" }, quiet(`${count(seconds)} s ago`), `peak ${format(peak)}`));
}

function showCharts(activity, incidents) {
  const { samples } = activity;
  show("charts", samples.length > 0 ? charts.map((one) => chart(one, samples, incidents)) : [quiet("No samples yet.", "p")]);
}

"use strict";
// Data enters the document only through append(), which takes strings as text.

const pollEveryMs = 1000;
const keyItem = "troupe-api-key";
const groupNames = ["full", "window"];
const groupTones = ["work", "move"];
const tones = {
  good: "serving ready decoding recovered stop length committed",
  work: "busy stepping planning prefilling prefill_chunk",
  move: "restoring load copying encode_images",
  wait: "starting stopping waiting paused preempted suspect queued",
  bad: "recovering dead failed error halted unreachable",
};

let chosenRequest = null;

const byId = (id) => document.getElementById(id);
const toneOf = (state) => Object.keys(tones).find((tone) => tones[tone].split(" ").includes(state)) ?? "quiet";
const count = (value) => Math.round(value).toLocaleString("en-US");
const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

function duration(seconds) {
  if (seconds >= 1) return `${seconds.toFixed(seconds >= 100 ? 0 : 2)} s`;
  return `${(seconds * 1000).toFixed(seconds >= 0.01 ? 0 : 1)} ms`;
}

function element(tag, { tone, style, ...properties }, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  if (tone) made.dataset.tone = tone;
  Object.assign(made.style, style);
  made.append(...children.flat().filter(Boolean));
  return made;
}

function drawing(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const badge = (state, text = state) => element("span", { className: "state", tone: toneOf(state) }, text);
const quiet = (text, tag = "span") => element(tag, { className: "quiet" }, text);

// show replaces only the children that changed, so that an open fold, a
// selection or a click survives the next poll.
function show(id, children) {
  const parent = byId(id);
  const shown = new Map([...parent.children].map((child) => [child.drawn, child]));
  const next = children.map((child) => {
    child.drawn = child.outerHTML;
    const same = shown.get(child.drawn);
    shown.delete(child.drawn);
    return same ?? child;
  });
  if (next.length !== parent.children.length || next.some((child, i) => child !== parent.children[i])) {
    parent.replaceChildren(...next);
  }
}

// The summary and the supervision tree

function showStatus(state, notice) {
  byId("status").textContent = state;
  byId("status").dataset.tone = toneOf(state);
  byId("notice").textContent = notice;
}

function showFigures(state, activity, incidents) {
  const latest = activity.samples.at(-1) ?? { running: 0, waiting: 0, output_tokens: 0 };
  const restarts = incidents[0]?.id ?? 0;
  show("figures", [
    ["Running", latest.running], ["Waiting", latest.waiting, "wait"], ["Tokens/s", latest.output_tokens],
    ["Restarts", restarts, "wait"], ["Violations", state.violations, "bad"],
  ].map(([name, value, tone]) => element("div", { tone: value > 0 && tone },
    element("dt", {}, name), element("dd", {}, count(value)))));
}

function branch(name, parts, children = []) {
  return element("li", {}, element("div", {}, element("b", {}, name), parts),
    children.length > 0 && element("ul", {}, children));
}

function showTree(state, activity) {
  const processes = (kind, list) => (list ?? []).map((child) =>
    branch(`${kind} ${child.rank}`, [badge(child.state), child.pid > 0 && quiet(`pid ${child.pid}`)]));
  const groups = activity.pages_per_block.map((_, group) => branch(`${groupNames[group]} group`,
    [quiet(`${plural(state.tiers.reduce((sum, tier) => sum + tier.groups[group].held_blocks, 0), "block")} held`)]));
  const requests = Object.entries(Object.groupBy(state.requests ?? [], (request) => request.state)).sort()
    .map(([name, list]) => badge(name, `${count(list.length)} ${name}`));
  show("tree", [
    branch("supervisor", [badge(state.state), quiet(`epoch ${state.epoch}, generation ${state.generation}`)], [
      branch("scheduler", [badge(state.scheduler)]),
      branch("cache", [quiet(plural(state.transfers, "transfer"))], groups),
      ...processes("worker", state.workers), ...processes("keeper", state.keepers),
    ]),
    branch("requests", requests.length > 0 ? requests : [quiet("none")]),
  ]);
}

// The tiers

function showTiers(state, activity) {
  show("tiers", state.tiers.map((tier, index) => {
    const name = element("b", {}, ["Device", "Host"][index]);
    if (tier.pages === 0) return element("p", {}, name, quiet(index ? " off: see --kv-offloading-size" : " not ready"));
    const parts = activity.pages_per_block.flatMap((pagesPerBlock, group) => ["held", "cached"].map((use) => {
      const blocks = tier.groups[group][`${use}_blocks`];
      const fill = (style) => element("span", { className: `fill ${use}`, tone: groupTones[group], style });
      return {
        bar: fill({ width: `${100 * blocks * pagesPerBlock / tier.pages}%` }),
        legend: element("span", {}, fill(), `${groupNames[group]}, ${use} `, quiet(plural(blocks, "block"))),
      };
    }));
    return element("div", { className: "tier" },
      name, quiet(` ${count(tier.pages - tier.free_pages)} of ${plural(tier.pages, "page")} in use`),
      element("div", { className: "bar" }, parts.map((part) => part.bar)),
      element("div", { className: "legend" }, parts.map((part) => part.legend)));
  }));
}

// Incidents

function fold(title, ...content) {
  return element("details", {}, element("summary", {}, title), ...content);
}

function incidentCard(incident) {
  const lines = (title, list) => list?.length > 0 && fold(title, element("pre", {}, list.join("\n")));
  const took = duration(incident.recovery_seconds);
  return element("div", { className: "incident", tone: toneOf(incident.outcome) },
    element("b", {}, `${incident.scope} restart `), badge(incident.outcome, `${incident.outcome}, ${took}`),
    quiet(` at ${new Date(incident.time).toLocaleTimeString()}`),
    element("p", {}, incident.cause),
    incident.cache && quiet(`The cache kept ${plural(incident.cache.kept_blocks, "block")} and lost ${count(incident.cache.lost_blocks)}.`, "p"),
    fold(`${plural(incident.requests_touched, "request")} touched`, incident.requests.map((request) =>
      element("button", { value: request.number, onclick: () => choose(request.number) }, request.id))),
    fold("What to do", element("p", {}, incident.advice), quiet(`Trace ${incident.trace_id}`, "p")),
    lines(`History of invariant ${incident.invariant}`, incident.history),
    lines("Stack", incident.stack?.split("\n")),
    lines("Last transitions", incident.transitions));
}

function showIncidents(incidents) {
  show("incidents", incidents.length > 0 ? incidents.map(incidentCard) : [quiet("Nothing has restarted.", "p")]);
}

// Charts

const charts = [
  { title: "Output tokens/s", tone: "good", read: (sample) => sample.output_tokens, format: count },
  { title: "Prompt tokens/s", tone: "work", read: (sample) => sample.prompt_tokens, format: count },
  { title: "Time to first token", tone: "move", read: (sample) => sample.first_token_seconds || null, format: duration },
  { title: "Time between tokens", tone: "move", read: (sample) => sample.token_gap_seconds || null, format: duration },
  { title: "Waiting requests", tone: "wait", read: (sample) => sample.waiting, format: count },
];

function chart({ title, tone, read, format }, samples, incidents) {
  const start = Date.parse(samples[0].time);
  const seconds = Math.max((Date.parse(samples.at(-1).time) - start) / 1000, 1);
  const x = (time) => (Date.parse(time) - start) / 10 / seconds;
  const measured = samples.filter((sample) => read(sample) !== null);
  const peak = Math.max(0, ...measured.map(read));
  const points = measured.map((sample) => `${x(sample.time)} ${97 - 92 * read(sample) / (peak || 1)}`);
  const restarts = incidents.map((incident) => `M${x(incident.time)} 0V100`).join("");
  return element("div", { tone },
    element("p", {}, title, element("b", {}, measured.length > 0 ? format(read(measured.at(-1))) : "–")),
    drawing("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title },
      drawing("path", { class: "restart", d: restarts }),
      drawing("path", { d: points.length > 0 ? `M${points.join("L")}h0` : "" })),
    element("p", { className: "quiet" }, quiet(`${count(seconds)} s ago`), `peak ${format(peak)}`));
}

function showCharts(activity, incidents) {
  if (activity.samples.length > 0) show("charts", charts.map((one) => chart(one, activity.samples, incidents)));
}

// Requests and their timelines

function requestRow(request) {
  const cell = (...content) => element("td", {}, ...content);
  const row = element("tr", {
    className: request.number === chosenRequest ? "chosen" : "", title: request.id, tabIndex: 0,
    // A live row is redrawn each second, perhaps between a press and its release.
    onpointerdown: () => choose(request.number),
    onclick: () => choose(request.number),
    onkeydown: (event) => event.key === "Enter" && choose(request.number),
  },
  cell(request.id, request.choice > 0 && quiet(` #${request.choice}`)),
  cell(badge(request.reason || request.state),
    request.restarts > 0 && badge("recovering", "restarted"), request.preemptions > 0 && badge("preempted")),
  cell(count(request.prompt_tokens)), cell(count(request.cached_tokens)), cell(count(request.output_tokens)),
  cell(request.first_token_seconds > 0 ? duration(request.first_token_seconds) : "–"), cell(duration(request.seconds)));
  row.dataset.number = request.number;
  return row;
}

// facts words what an operator looks for first. The rest is in the row's tooltip.
function facts({ attributes: all = {} }) {
  const value = (key) => Number(all[`troupe.${key}`] ?? 0);
  const [device, host] = [value("hit.device_tokens"), value("hit.host_tokens")];
  return [
    all["troupe.wait.reason"] && `reason: ${all["troupe.wait.reason"]}`,
    all["troupe.scope"] && `${all["troupe.scope"]} restart: ${all["troupe.cause"]}`,
    "troupe.hit.device_tokens" in all &&
      (device + host > 0 ? `${plural(device, "token")} cached on the device, ${count(host)} on the host` : "no cache hit"),
    value("prefill_tokens") && `${plural(value("prefill_tokens"), "token")} read`,
    value("output_tokens") && `${plural(value("output_tokens"), "token")} written in ${plural(value("steps"), "step")}`,
    value("drafts.proposed") && `${count(100 * value("drafts.acceptance"))}% of drafts accepted`,
    value("bytes") && `${(value("bytes") / 2 ** 20).toFixed(1)} MiB`,
    value("images") && plural(value("images"), "image"),
    value("stays") && `${plural(value("stays"), "stay")} summed`,
  ].filter(Boolean);
}

function spanRows(span, root, depth) {
  const share = (seconds) => 100 * seconds / (root.seconds || 1);
  const left = Math.min(share((Date.parse(span.start) - Date.parse(root.start)) / 1000), 99.5);
  const said = [...new Set([...span.events ?? [], span].flatMap(facts))].join("; ");
  const title = Object.entries(span.attributes ?? {}).map((pair) => pair.join(" = ")).join("\n");
  const row = element("div", { className: "span", tone: span.error ? "bad" : toneOf(span.name), title },
    element("span", { style: { paddingLeft: `${14 * depth}px` } }, span.name),
    element("div", { className: "lane" }, element("div", {
      className: "fill", style: { left: `${left}%`, width: `${Math.min(share(span.seconds), 100 - left)}%` },
    })),
    element("span", {}, duration(span.seconds)),
    said && element("p", {}, said), span.error && element("p", { className: "error" }, span.error));
  // An only chunk says nothing that its stay does not.
  const children = (span.children ?? []).filter((child, _, all) =>
    all.length > 1 || child.name !== "prefill_chunk" || child.children);
  return [row, ...children.flatMap((child) => spanRows(child, root, depth + 1))];
}

async function showTimeline() {
  const number = chosenRequest;
  if (number === null) return;
  const root = await get(`requests/${number}`);
  if (number !== chosenRequest) return;
  if (root === null) return show("timeline", [quiet("This request is no longer kept.", "p")]);
  show("timeline", [
    element("p", {}, element("b", {}, root.attributes["gen_ai.request.id"]), " ",
      badge(root.attributes["troupe.finish_reason"] ?? root.attributes["troupe.state"]), ` ${duration(root.seconds)} `,
      quiet(`trace ${root.attributes.trace_id}`)),
    ...root.children.flatMap((stay) => spanRows(stay, root, 0)),
  ]);
}

function choose(number) {
  if (number === chosenRequest) return;
  chosenRequest = number;
  refresh();
}

// Polling

class KeyRefused extends Error {}

// get returns a route's JSON, or null for a 404.
async function get(path) {
  const key = sessionStorage.getItem(keyItem);
  const response = await fetch(path, {
    headers: key ? { Authorization: `Bearer ${key}` } : {}, signal: AbortSignal.timeout(10_000),
  });
  if (response.status === 401) throw new KeyRefused();
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(`${path} answered ${response.status}`);
  return response.json();
}

function askForKey() {
  if (sessionStorage.getItem(keyItem)) byId("login-hint").textContent = "That key was refused. Try another.";
  sessionStorage.removeItem(keyItem);
  showStatus("locked", "");
  byId("main").hidden = true;
  byId("login").hidden = false;
  byId("key").focus();
}

async function refresh() {
  try {
    const [state, activity, incidents, requests] = await Promise.all(
      ["state", "activity", "incidents", `requests?id=${encodeURIComponent(byId("search").value)}`].map(get));
    byId("main").hidden = false;
    showStatus(state.state, `${activity.model} · ${activity.version}`);
    showFigures(state, activity, incidents);
    showTree(state, activity);
    showTiers(state, activity);
    showIncidents(incidents);
    showCharts(activity, incidents);
    show("requests", requests.map(requestRow));
    await showTimeline();
  } catch (error) {
    if (error instanceof KeyRefused) askForKey();
    else showStatus("unreachable", `Showing the last answer. ${error.message}`);
  }
}

async function poll() {
  if (!document.hidden && byId("login").hidden) await refresh();
  setTimeout(poll, pollEveryMs);
}

byId("search").addEventListener("input", refresh);
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  // A header carries bytes, so a key that is not ASCII goes as its UTF-8.
  sessionStorage.setItem(keyItem, String.fromCharCode(...new TextEncoder().encode(byId("key").value.trim())));
  byId("key").value = "";
  byId("login").hidden = true;
  refresh();
});
poll();

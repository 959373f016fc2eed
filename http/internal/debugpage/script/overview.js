// The header, the supervision tree and the tiers.

const groupNames = ["full", "window"];
const groupTones = ["work", "move"];

// severalEngines is set by each poll. The page names an engine only if there is more than one.
let severalEngines = false;

const isSilent = (child) => child.silent_seconds >= stallSeconds;

// showStatus sets the badge in the header, and the line below it that says what is wrong.
function showStatus(state, notice = "") {
  show("status", [state]);
  show("notice", [notice]);
  byId("status").dataset.tone = toneOf(state);
  byId("notice").dataset.tone = toneOf(state);
}

function whyAbsent(engine) {
  if (engine.cause) return `Engine ${engine.engine} is down and will be tried again: ${engine.cause}.`;
  return `Engine ${engine.engine} is ${engine.state}.`;
}

function showEngineStatus(state, activity) {
  severalEngines = state.engines.length > 1;
  show("model", [`${activity.model} · ${activity.version}`]);
  const silences = (kind, children) => (children ?? []).filter(isSilent)
    .map((child) => `${kind} ${child.rank}${severalEngines ? ` of engine ${child.engine}` : ""} has not answered for ${count(child.silent_seconds)} s.`);
  const absent = state.engines.filter((engine) => !engine.takes_work);
  const silent = [...silences("Worker", state.workers), ...silences("Keeper", state.keepers)];
  if (state.state === "starting") {
    showStatus("loading", "The model is loading. Requests get 503 until it is ready.");
  } else if (state.state === "serving" && silent.length > 0) {
    showStatus("stalled", `${silent.join(" ")} A process that stays silent past --worker-timeout is replaced.`);
  } else if (absent.length > 0 && absent.length < state.engines.length) {
    showStatus("degraded", `${absent.map(whyAbsent).join(" ")} Requests go to the others meanwhile.`);
  } else {
    showStatus(state.state);
  }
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
  return element("li", { key: name }, element("div", {}, element("b", {}, name), parts),
    children.length > 0 && element("ul", {}, children));
}

function childBadge(child, loading) {
  if (loading && child.state === "dead") return badge("", "not started");
  if (!loading && isSilent(child)) return badge("stalled", `silent for ${count(child.silent_seconds)} s`);
  return badge(child.state);
}

// engineBranches returns one engine's supervisor and requests.
function engineBranches(engine, state, activity) {
  const own = (list) => (list ?? []).filter((entry) => entry.engine === engine.engine);
  const loading = engine.state === "starting";
  const processes = (kind, list) => own(list).map((child) =>
    branch(`${kind} ${child.rank}`, [childBadge(child, loading), child.pid > 0 && quiet(`pid ${child.pid}`)]));
  const groups = activity.pages_per_block.map((_, group) => branch(`${groupNames[group]} group`,
    [quiet(`${plural(engine.tiers.reduce((sum, tier) => sum + tier.groups[group].held_blocks, 0), "block")} held`)]));
  const hung = own(state.workers).some(isSilent);
  const condition = (request) => (hung && request.state === "decoding" ? "stalled" : request.state);
  const requests = Object.entries(Object.groupBy(own(state.requests), condition)).sort()
    .map(([name, list]) => badge(name, `${count(list.length)} ${name}`));
  return [
    branch("supervisor", [badge(engine.state), quiet(`epoch ${engine.epoch}, generation ${engine.generation}`)], [
      branch("scheduler", [loading ? badge("", "not started") : badge(engine.scheduler)]),
      branch("cache", [quiet(plural(engine.transfers, "transfer"))], loading ? [] : groups),
      ...processes("worker", state.workers), ...processes("keeper", state.keepers),
    ]),
    branch("requests", requests.length > 0 ? requests : [quiet("none")]),
  ];
}

// engineFold sums up one of several engines in a line that opens its tree.
function engineFold(engine, state, activity) {
  const summary = [element("b", {}, `engine ${engine.engine}`), " ", badge(engine.state), " ",
    quiet(engine.takes_work ? plural(engine.requests, "request") : "takes no work")];
  return element("li", { key: `engine ${engine.engine}` }, fold("tree", summary, element("ul", {}, engineBranches(engine, state, activity))));
}

function showTree(state, activity) {
  show("tree", severalEngines ? state.engines.map((engine) => engineFold(engine, state, activity))
    : engineBranches(state.engines[0], state, activity));
}

function tierCard(name, tier, pagesPerBlock) {
  const share = (group, use) => tier.groups[group][`${use}_blocks`] * pagesPerBlock[group] / tier.pages;
  const total = (use) => pagesPerBlock.reduce((sum, _, group) => sum + share(group, use), 0);
  const fill = (group, use, style) => element("span", { className: `fill ${use}`, tone: groupTones[group], style });
  const parts = ["held", "cached"].flatMap((use) => pagesPerBlock.map((_, group) => [group, use]));
  return element("div", { className: "tier" },
    element("b", {}, name), ` ${percent(total("held"))} held`,
    quiet(`, ${percent(total("cached"))} cached, of ${plural(tier.pages, "page")}`),
    tier.ready_pages < tier.pages && quiet(`; ${count(tier.ready_pages)} are ready so far`),
    element("div", { className: "bar" }, parts.map(([group, use]) => fill(group, use, { width: percent(share(group, use)) }))),
    element("div", { className: "legend" }, parts.map(([group, use]) => element("span", {},
      fill(group, use), `${groupNames[group]}, ${use} `, quiet(plural(tier.groups[group][`${use}_blocks`], "block"))))));
}

function tierCards([device, host], activity) {
  if (device.pages === 0) return [quiet("The tiers get their sizes once the model has loaded.", "p")];
  return [
    tierCard("Device", device, activity.pages_per_block),
    host.pages > 0 ? tierCard("Host", host, activity.pages_per_block)
      : element("div", { className: "tier" }, element("b", {}, "Host"), quiet(" off: see --kv-offloading-size")),
  ];
}

function showTiers(state, activity) {
  const ofEngine = (engine) => fold(`engine ${engine.engine}`, `Engine ${engine.engine} alone`, tierCards(engine.tiers, activity));
  show("tiers", [
    ...tierCards(state.tiers, activity),
    ...(severalEngines ? state.engines.map(ofEngine) : []),
    state.tiers[0].pages > 0 && quiet("Cached pages give way when a request needs room.", "p"),
  ]);
}

// The header, the supervision tree and the tiers.

const groupNames = ["full", "window"];
const groupTones = ["work", "move"];

const isSilent = (child) => child.silent_seconds >= stallSeconds;

// showStatus sets the badge in the header, and the line below it that says what is wrong.
function showStatus(state, notice = "") {
  show("status", [state]);
  show("notice", [notice]);
  byId("status").dataset.tone = toneOf(state);
  byId("notice").dataset.tone = toneOf(state);
}

function showEngineStatus(state, activity) {
  show("model", [`${activity.model} · ${activity.version}`]);
  const silences = (kind, children) => (children ?? []).filter(isSilent)
    .map((child) => `${kind} ${child.rank} has not answered for ${count(child.silent_seconds)} s.`);
  const silent = [...silences("Worker", state.workers), ...silences("Keeper", state.keepers)];
  if (state.state === "starting") {
    showStatus("loading", "The model is loading. Requests get 503 until it is ready.");
  } else if (state.state === "serving" && silent.length > 0) {
    showStatus("stalled", `${silent.join(" ")} A process that stays silent past --worker-timeout is replaced.`);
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

function showTree(state, activity) {
  const loading = state.state === "starting";
  const processes = (kind, list) => (list ?? []).map((child) =>
    branch(`${kind} ${child.rank}`, [childBadge(child, loading), child.pid > 0 && quiet(`pid ${child.pid}`)]));
  const groups = activity.pages_per_block.map((_, group) => branch(`${groupNames[group]} group`,
    [quiet(`${plural(state.tiers.reduce((sum, tier) => sum + tier.groups[group].held_blocks, 0), "block")} held`)]));
  const hung = (state.workers ?? []).some(isSilent);
  const condition = (request) => (hung && request.state === "decoding" ? "stalled" : request.state);
  const requests = Object.entries(Object.groupBy(state.requests ?? [], condition)).sort()
    .map(([name, list]) => badge(name, `${count(list.length)} ${name}`));
  show("tree", [
    branch("supervisor", [badge(state.state), quiet(`epoch ${state.epoch}, generation ${state.generation}`)], [
      branch("scheduler", [loading ? badge("", "not started") : badge(state.scheduler)]),
      branch("cache", [quiet(plural(state.transfers, "transfer"))], loading ? [] : groups),
      ...processes("worker", state.workers), ...processes("keeper", state.keepers),
    ]),
    branch("requests", requests.length > 0 ? requests : [quiet("none")]),
  ]);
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

function showTiers(state, activity) {
  const [device, host] = state.tiers;
  if (device.pages === 0) {
    show("tiers", [quiet("The tiers get their sizes once the model has loaded.", "p")]);
    return;
  }
  show("tiers", [
    tierCard("Device", device, activity.pages_per_block),
    host.pages > 0 ? tierCard("Host", host, activity.pages_per_block)
      : element("div", { className: "tier" }, element("b", {}, "Host"), quiet(" off: see --kv-offloading-size")),
    quiet("Cached pages give way when a request needs room.", "p"),
  ]);
}

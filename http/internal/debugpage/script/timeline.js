// The chosen request's timeline.

// chosen is the request that the address names, or null.
let chosen = null;
// namesakes counts the other requests that had the id when a link was resolved.
let namesakes = 0;

const stallCauses = {
  prompt: "another request's prompt",
  image: "another request's image",
  preemption: "it was preempted",
  "late-mask": "its grammar's mask was late",
  "slow-client": "its client was not reading",
  recovery: "a fault and the recovery from it",
  "slow-step": "a step was slow to return",
  scheduling: "the front was busy, or had no room for it",
};

const routeReasons = {
  pinned: "the client asked for it",
  reply: "it has another choice of this reply",
  prefix: "it had the longest prefix",
  load: "it had the least to do",
};

function stallFact(all) {
  const cause = stallCauses[all["troupe.stall.cause"]] ?? all["troupe.stall.cause"];
  return all["troupe.stall.open"] === "true" ? `still stalled; cause so far: ${cause}` : `cause: ${cause}`;
}

// facts words what an operator looks for first. The rest is in the row's fold.
function facts({ attributes: all = {} }) {
  const value = (key) => Number(all[`troupe.${key}`] ?? 0);
  const [device, host] = [value("hit.device_tokens"), value("hit.host_tokens")];
  return [
    "troupe.stall.cause" in all && stallFact(all),
    "troupe.move.from" in all && `moved from engine ${all["troupe.move.from"]} to engine ${all["troupe.move.to"]}`,
    all["troupe.route.reason"] && `engine ${all["troupe.engine"]} was chosen because ${routeReasons[all["troupe.route.reason"]]}`,
    all["troupe.wait.reason"] && `reason: ${all["troupe.wait.reason"]}`,
    value("queue.waiting") && `${count(value("queue.waiting"))} waiting and ${count(value("queue.running"))} running`,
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

// culpritLink leads to the request that caused a stall, if one did.
function culpritLink({ attributes: all = {}, links = [] }) {
  const culprit = { id: all["troupe.stall.request.id"], number: all["troupe.stall.request.number"], trace_id: links[0] };
  return culprit.number && culprit.trace_id && element("p", { className: "culprit" }, "because of ", requestLink(culprit));
}

function attributeList(span) {
  const ofEvents = (span.events ?? []).flatMap((event) =>
    Object.entries(event.attributes ?? {}).map(([name, value]) => [`${event.name}: ${name}`, value]));
  const pairs = [
    ["start", span.start], ...Object.entries(span.attributes ?? {}), ...ofEvents, ...(span.links ?? []).map((trace) => ["linked trace", trace]),
  ];
  return element("dl", { className: "attributes" }, pairs.map(([name, value]) =>
    element("div", { key: name }, element("dt", {}, name), element("dd", {}, value))));
}

const stallsOf = (stay) => (stay.children ?? []).filter((span) => span.name === "stall");

// bar places a span in the width of its request.
function bar(span, root, tone) {
  const share = (seconds) => 100 * seconds / (root.seconds || 1);
  const left = Math.min(share((Date.parse(span.start) - Date.parse(root.start)) / 1000), 99.5);
  return element("span", { className: "fill", tone, style: { left: `${left}%`, width: `${Math.min(share(span.seconds), 100 - left)}%` } });
}

function spanRows(span, root, depth) {
  const said = [...new Set([...span.events ?? [], span].flatMap(facts))].join("; ");
  const row = element("div", { key: `${span.name} ${span.start}`, className: "span", tone: span.error ? "bad" : toneOf(span.name) },
    fold("attributes", [
      element("span", { className: "label", style: { paddingLeft: `${12 * depth}px` } }, span.name),
      // A stay's stalls are drawn over it, so that a hang does not pass for decoding.
      element("span", { className: "lane" }, bar(span, root), stallsOf(span).map((stall) => bar(stall, root, "bad"))),
      element("span", { className: "length" }, duration(span.seconds)),
    ], attributeList(span)),
    said && element("p", { key: "facts" }, said), culpritLink(span),
    span.error && element("p", { key: "error", className: "error" }, span.error));
  // An only chunk says nothing that its stay does not.
  const children = (span.children ?? []).filter((child, _, all) =>
    all.length > 1 || child.name !== "prefill_chunk" || child.children);
  return [row, ...children.flatMap((child) => spanRows(child, root, depth + 1))];
}

function rootBadge(root) {
  const all = root.attributes;
  if (root.name === "refused_request") return badge("refused", `refused ${all["http.response.status_code"] ?? ""}`);
  const stalled = (root.children ?? []).flatMap(stallsOf).some((stall) => stall.attributes["troupe.stall.open"] === "true");
  return badge(all["troupe.finish_reason"] ?? (stalled ? "stalled" : all["troupe.state"]));
}

function longestStall(root) {
  const [longest] = (root.children ?? []).flatMap(stallsOf).sort((a, b) => b.seconds - a.seconds);
  return longest && element("p", { key: "longest" },
    element("b", {}, `Longest stall: ${duration(longest.seconds)}`), `; ${stallFact(longest.attributes)}`);
}

function timelineOf(root) {
  const all = root.attributes;
  const engine = severalEngines && "troupe.engine" in all ? `, engine ${all["troupe.engine"]}` : "";
  const choice = Number(all["troupe.request.choice"] ?? 0);
  return element("div", { key: keyOf(chosen) },
    element("p", {}, element("b", { className: "id" }, all["gen_ai.request.id"] || all.trace_id), " ", rootBadge(root), " ",
      element("span", {}, duration(root.seconds))),
    quiet(`Arrived ${dateAndTime(root.start)}${all["http.route"] ? ` at ${all["http.route"]}` : ""}${choice > 0 ? `, choice ${choice}` : ""}${engine}`, "p"),
    element("p", { className: "quiet" }, "Trace ", element("span", {}, all.trace_id)),
    namesakes > 0 && element("p", { key: "namesakes", className: "quiet" },
      `This is the latest of ${count(namesakes + 1)} with this id. Search for it to see the others.`),
    root.error && element("p", { key: "error", className: "error" }, root.error),
    longestStall(root),
    fold("attributes", "Attributes", attributeList(root)),
    (root.children ?? []).flatMap((stay) => spanRows(stay, root, 0)));
}

// resolve gives a bare id the number and trace of the latest request that has it, and keeps the
// address from meaning another one later.
async function resolve(named) {
  const found = await get(`requests?id=${encodeURIComponent(named.id)}`);
  const matches = found.filter((request) => request.id === named.id || request.trace_id === named.id);
  if (named !== chosen || matches.length === 0) return;
  // The choices of a reply arrive together, and the first of them stands for it.
  const [latest] = matches.sort((a, b) => Date.parse(b.arrived) - Date.parse(a.arrived) || a.number - b.number);
  Object.assign(named, { id: nameOf(latest), number: latest.number, trace_id: latest.trace_id });
  namesakes = matches.filter((request) => request.arrived !== latest.arrived).length;
  history.replaceState(null, "", addressOf(latest, matches));
  showRequests(answered);
}

async function showTimeline() {
  const named = chosen;
  if (named === null) {
    show("timeline", [quiet("Choose a request.", "p")]);
    return;
  }
  if (!named.number) await resolve(named);
  const root = named.number && await get(`requests/${named.number}`);
  if (named !== chosen) return;
  // After a restart of the server, the number is another request's.
  const all = root?.attributes ?? {};
  const same = all.trace_id === named.trace_id && [all["gen_ai.request.id"], all.trace_id].includes(named.id);
  show("timeline", [same ? timelineOf(root) : element("p", {}, element("b", { className: "id" }, named.id),
    " is not kept here. The server may have restarted, the request may be too old, or another server may have had it.")]);
  if (named.mustReveal) revealTimeline();
  named.mustReveal = false;
}

// revealTimeline scrolls to the timeline. Where it lies below the list, the focus follows.
function revealTimeline() {
  const card = byId("timeline-card");
  const stacked = byId("back").checkVisibility();
  byId("timeline").scrollTop = 0;
  card.scrollIntoView({ block: stacked ? "start" : "nearest" });
  if (stacked || !byId("list").contains(document.activeElement)) card.focus({ preventScroll: true });
}

function followAddress() {
  chosen = readAddress();
  namesakes = 0;
  if (chosen) {
    chosen.mustReveal = true;
    show("timeline", [quiet(`Looking for ${chosen.id}…`, "p")]);
  }
  refresh();
}

addEventListener("hashchange", followAddress);
// A link to the request that is already open changes no address.
addEventListener("click", (event) => {
  if (event.target.closest("a.id")?.hash === location.hash) revealTimeline();
});
byId("back").addEventListener("click", focusList);
byId("timeline-card").addEventListener("keydown", (event) => {
  if (event.key === "Escape") focusList();
});
